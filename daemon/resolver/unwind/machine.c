#include "daemon/resolver/unwind/machine.h"

#include "proto/base/macro.h"

#define PREFETCH_BYTES (4 * KIB)

bool machine_init(Machine *machine, const void *record, size_t size) {
        const struct record_user_stack *stack = record;
        Cursor rest = cursor_at(cursor_make(record, size), sizeof(*stack));

        if (rest.failed || stack->n_chain > RECORD_CHAIN_MAX || stack->runtime >= RUNTIME_COUNT)
                return false;

        *machine = (Machine){ .stack = stack, .word_size = stack->flags & USER_STACK_32_BIT ? 4 : 8 };
        for (size_t i = 0; i < REGISTER_COUNT; i++)
                machine->registers[i] = machine_word(machine, stack->registers[i]);

        for (size_t i = 0; i < ELEMENTSOF(stack->ranges); i++) {
                if (stack->ranges[i].size_bytes % 8 != 0)
                        return false;
                machine->ranges[i] = cursor_slice(rest, 0, stack->ranges[i].size_bytes);
                cursor_skip(&rest, stack->ranges[i].size_bytes);
        }
        /* Another CPU has written them, and a walk would wait for one frame after another. */
        for (size_t offset = 0; offset < MIN(machine->ranges[0].left, PREFETCH_BYTES); offset += CACHE_LINE_BYTES)
                __builtin_prefetch(machine->ranges[0].bytes + offset);
        machine->chain = (const void *) rest.bytes;
        machine->payload = cursor_slice(rest, stack->n_chain * sizeof(struct chain_link), stack->payload_bytes);
        return !machine->payload.failed;
}

/* Each link of the frame-pointer chain is two more words of memory, wherever its stack may be. */
static bool chain_read(const Machine *machine, uint64_t address, uint64_t *ret_value) {
        uint64_t fp = machine_word(machine, machine->stack->registers[REGISTER_FP]);

        for (size_t i = 0; i < machine->stack->n_chain; fp = machine->chain[i++].next_fp)
                if (address == fp || address == fp + machine->word_size) {
                        *ret_value = address == fp ? machine->chain[i].next_fp : machine->chain[i].return_address;
                        return true;
                }
        return false;
}

bool machine_read_anywhere(Machine *machine, uint64_t address, unsigned size, uint64_t *ret_value) {
        for (size_t i = 0; i < ELEMENTSOF(machine->ranges); i++) {
                Cursor bytes = cursor_at(machine->ranges[i], address - machine->stack->ranges[i].address);

                if (bytes.left >= size) {
                        *ret_value = cursor_unsigned(&bytes, size);
                        return true;
                }
        }
        if (size == machine->word_size && chain_read(machine, address, ret_value))
                return true;

        machine->missed = true;
        return false;
}
