#include "daemon/resolver/runtimes/v8/positions.h"

#include "proto/base/search.h"

#define POSITIONS_MAX 100000

/* The opcodes that widen the operands of the next. */
enum {
        BYTECODE_WIDE,
        BYTECODE_EXTRA_WIDE
};

V8Position v8_position_unpack(uint64_t packed) {
        if (packed & 1) /* in V8's own source */
                return V8_NO_POSITION;
        return (V8Position){ (int32_t) (packed >> 1 & 0x3fffffff) - 1, (int32_t) (packed >> 31 & 0xffff) - 1 };
}

void v8_positions_add(V8Positions *positions, uint64_t offset, V8Position position) {
        const V8PositionEntry *last = array_last(positions);

        if (!last || memcmp(&last->position, &position, sizeof(position)) != 0)
                array_push(positions, (V8PositionEntry){ (int32_t) offset, position });
}

/* Half a table would give its last position to all that follows. */
static void positions_finish(V8Positions *positions, bool is_whole) {
        if (!is_whole || positions->n > POSITIONS_MAX)
                array_deinit(positions);
}

/* Each entry is the differences from the last, as two varints. The sign of the second is its lowest bit. */
void v8_positions_decode(V8Positions *positions, const V8Layout *layout, Cursor table) {
        uint64_t offset = UINT64_MAX, packed = 0; /* a function's entry comes before its first bytecode */

        while (table.left > 0) {
                offset += cursor_varint(&table) >> layout->position_flag_bits;

                uint64_t step = cursor_varint(&table);
                packed += step >> 1 ^ -(step & 1);
                v8_positions_add(positions, offset, v8_position_unpack(packed));
        }
        positions_finish(positions, !table.failed);
}

static size_t bytecode_size(const V8Layout *layout, Cursor bytecode) {
        uint8_t opcode = cursor_peek(bytecode, 0, 1);

        if (opcode > BYTECODE_EXTRA_WIDE)
                return layout->bytecode_sizes[0][opcode];
        return 1 + layout->bytecode_sizes[1 + opcode][cursor_peek(bytecode, 1, 1)];
}

/* The first size is of the prologue. */
void v8_positions_decode_baseline(V8Positions *positions, const V8Layout *layout, Cursor sizes, Cursor bytecode,
                                  const V8Positions *of_bytecode) {
        uint64_t offset = cursor_varint(&sizes);
        size_t n_bytes = bytecode.left;

        v8_positions_add(positions, 0, v8_positions_find(of_bytecode, -1));
        for (; sizes.left > 0 && bytecode.left > 0; offset += cursor_varint(&sizes)) {
                v8_positions_add(positions, offset,
                                 v8_positions_find(of_bytecode, (int64_t) (n_bytes - bytecode.left)));
                cursor_skip(&bytecode, bytecode_size(layout, bytecode));
        }
        positions_finish(positions, !sizes.failed && !bytecode.failed && sizes.left == 0 && bytecode.left == 0);
}

V8Position v8_positions_find(const V8Positions *positions, int64_t offset) {
        size_t n = COUNT_WHILE(i, positions->n, positions->items[i].offset <= offset);

        return n > 0 ? positions->items[n - 1].position : V8_NO_POSITION;
}
