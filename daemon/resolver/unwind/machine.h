/* A thread as it was sampled: its registers, and such of its memory as was copied. */
#pragma once

#include "bpf/record.h"
#include "daemon/channel/cursor.h"

typedef struct Machine {
        uint64_t registers[REGISTER_COUNT];
        unsigned word_size;
        const struct record_user_stack *stack;
        Cursor ranges[2];
        const struct chain_link *chain;
        Cursor payload; /* of the runtime that the stack names */
        bool missed;    /* a read has failed */
} Machine;

/* Fails if the record's sizes do not add up. It must be aligned to 8. */
bool machine_init(Machine *machine, const void *record, size_t size);
bool machine_read_anywhere(Machine *machine, uint64_t address, unsigned size, uint64_t *ret_value);

/* Nearly every read is of a word in the first range. */
static inline bool machine_read(Machine *machine, uint64_t address, unsigned size, uint64_t *ret_value) {
        return (size == 8 && cursor_copy(cursor_at(machine->ranges[0], address - machine->stack->ranges[0].address),
                                         ret_value, 8)) ||
               machine_read_anywhere(machine, address, size, ret_value);
}

/* Arithmetic wraps at the word size. */
static inline uint64_t machine_word(const Machine *machine, uint64_t value) {
        return machine->word_size == 4 ? (uint32_t) value : value;
}

/* Eight bytes, or 0 if they were not copied. */
static inline uint64_t machine_peek(Machine *machine, uint64_t address) {
        uint64_t value;

        return machine_read(machine, address, sizeof(value), &value) ? value : 0;
}
