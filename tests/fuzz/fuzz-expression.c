/* DWARF expressions. After a byte for the word size, each operation is its code and a signed operand of 16 bits. */
#include "daemon/resolver/unwind/expression.h"
#include "proto/base/array.h"
#include "proto/base/macro.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
        struct {
                struct record_user_stack head;
                uint64_t words[8];
        } stack = { .head.ranges[0] = { 0, sizeof(stack.words) }, .words = { 8, UINT64_MAX, INT64_MIN, 1 } };
        _cleanup_(array_cleanup) ARRAY(Dwarf_Op) ops = {};
        Cursor input = cursor_make(bytes, size);
        Machine machine;
        uint64_t value;

        stack.head.flags = cursor_unsigned(&input, 1) & USER_STACK_32_BIT;
        while (input.left > 0) {
                Dwarf_Op op = { .atom = cursor_unsigned(&input, 1), .offset = 3 * ops.n };

                op.number = op.number2 = (uint64_t) cursor_signed(&input, 2);
                array_push(&ops, op);
        }
        if (!machine_init(&machine, &stack, sizeof(stack)))
                abort();
        expression_evaluate(ops.items, ops.n, &machine, 16, &value);
        return 0;
}
