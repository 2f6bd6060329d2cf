#include "daemon/resolver/runtimes/v8/maglev.h"

#define EXIT_BYTES 4
#define SAFEPOINTS_HEADER_BYTES 16

/* Relocations are written backwards, so those of the last exit come first. Each exit has four: the character, the
 * inlining, a reason and an index, each behind a mode and an offset. */
#define RELOCATIONS_BYTES 21
#define RELOCATION_CHARACTER 15
#define RELOCATION_INLINING 9
#define RELOCATION_INDEX 0

typedef struct Point {
        uint32_t end; /* of the instruction that calls or jumps */
        V8Position position;
} Point;

typedef ARRAY(Point) Points;

static int32_t relocation_value(Cursor relocations, size_t offset) {
        return (int32_t) __builtin_bswap32(cursor_peek(relocations, offset, 4));
}

static void points_add(Points *points, const V8Code *code, const V8MaglevParts *parts, uint64_t end, uint64_t exit) {
        Cursor at =
                cursor_slice(parts->relocations, (parts->n_exits - 1 - exit) * RELOCATIONS_BYTES, RELOCATIONS_BYTES);
        V8Position position = { relocation_value(at, RELOCATION_CHARACTER), relocation_value(at, RELOCATION_INLINING) };

        if (exit < parts->n_exits && !at.failed && relocation_value(at, RELOCATION_INDEX) == (int64_t) exit &&
            position.inlining < (int64_t) code->inlinings.n && end <= code->size)
                array_push(points, (Point){ (uint32_t) end, position });
}

/* An entry starts with the offset that a call returns to, and its exit plus 1. The header gives the widths. */
static void points_add_calls(Points *points, const V8Code *code, const V8Layout *layout, const V8MaglevParts *parts) {
        uint32_t n = cursor_peek(parts->safepoints, layout->safepoints_length, 4);
        uint32_t format = cursor_peek(parts->safepoints, layout->safepoints_length + 4, 4);
        size_t registers_bytes = format >> 1 & 7, offset_bytes = format >> 4 & 7, exit_bytes = format >> 7 & 7;
        Cursor entries = cursor_at(parts->safepoints, SAFEPOINTS_HEADER_BYTES);

        for (; format & 1 && n > 0 && entries.left > 0; n--) {
                uint64_t end = cursor_unsigned(&entries, offset_bytes);

                points_add(points, code, parts, end, cursor_unsigned(&entries, exit_bytes) - 1);
                cursor_skip(&entries, offset_bytes + 1 + registers_bytes);
        }
}

/* A check ends with a conditional jump to its exit. */
static void points_add_checks(Points *points, const V8Code *code, const V8MaglevParts *parts) {
        const size_t jump_bytes = 6;

        for (size_t end = jump_bytes; end <= parts->instructions.left; end++) {
                uint64_t jump = cursor_peek(parts->instructions, end - jump_bytes, jump_bytes);
                uint32_t target = (uint32_t) (end + (jump >> 16) - parts->first_exit);

                if ((jump & 0xf0ff) == 0x800f && target % EXIT_BYTES == 0)
                        points_add(points, code, parts, end, target / EXIT_BYTES);
        }
}

static int point_compare(const void *a, const void *b) {
        return COMPARE(((const Point *) a)->end, ((const Point *) b)->end);
}

/* Where the innermost function that holds both is on its way to the second. */
static V8Position code_common_position(const V8Code *code, V8Position first, V8Position second) {
        while (first.inlining != second.inlining && (first.inlining >= 0 || second.inlining >= 0)) {
                V8Position *deeper = first.inlining > second.inlining ? &first : &second;

                *deeper = code->inlinings.items[deeper->inlining].call;
        }
        return second;
}

/* What lies between two points leads up to the second. If they are in different functions, it may be either's. */
void v8_maglev_find_positions(V8Code *code, const V8Layout *layout, const V8MaglevParts *parts) {
        _cleanup_(array_cleanup) Points points = {};
        Point last = { 0, V8_NO_POSITION };

        points_add_calls(&points, code, layout, parts);
        points_add_checks(&points, code, parts);
        array_sort(&points, point_compare);
        ARRAY_FOREACH(point, &points) {
                if (point->end == last.end)
                        continue;
                if (point->end - 1 > last.end)
                        v8_positions_add(&code->positions, last.end,
                                         code_common_position(code, last.position, point->position));
                v8_positions_add(&code->positions, point->end - 1, point->position);
                last = *point;
        }
        v8_positions_add(&code->positions, last.end, V8_NO_POSITION);
}
