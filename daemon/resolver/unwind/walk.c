#include "daemon/resolver/unwind/walk.h"

#include "daemon/resolver/arch.h"
#include "daemon/resolver/unwind/expression.h"
#include "proto/base/search.h"

Walk *trial_init(Trial *trial, const Walk *walk) {
        *trial = (Trial){ *walk, *walk->machine };
        trial->walk.machine = &trial->machine;
        return &trial->walk;
}

void trial_accept(const Trial *trial, Walk *walk) {
        Machine *machine = walk->machine;

        *machine = trial->machine;
        *walk = trial->walk;
        walk->machine = machine;
}

static const Region *region_find(const AddressSpace *space, uint64_t address) {
        size_t n = COUNT_WHILE(i, space->n_regions, space->regions[i].start <= address);

        return n > 0 && address < space->regions[n - 1].end ? &space->regions[n - 1] : NULL;
}

Binary *region_binary(const AddressSpace *space, const Region *region) {
        return region && region->file ? binaries_find(space->binaries, region->file) : NULL;
}

bool walk_locate(Walk *walk) {
        uint64_t address = walk_address(walk);
        bool in_archive = walk->binary && (!walk->binary->is_elf || walk->binary->file_offset);

        if (!walk->region || in_archive || address < walk->region->start || address >= walk->region->end) {
                walk->region = region_find(walk->space, address);
                walk->binary = walk->region ? binary_at(region_binary(walk->space, walk->region),
                                                        region_offset(walk->region, address))
                                            : NULL;
        }
        return walk->region;
}

const Rule *walk_find_rule(const Walk *walk) {
        static const Rule unknown = { .kind = RULE_UNKNOWN };

        return walk->binary
                       ? binary_find_rule(walk->binary, region_offset(walk->region, walk_address(walk)), walk->exact)
                       : &unknown;
}

bool walk_is_in_generated_code(const Walk *walk) {
        return walk->region && (walk->binary ? !walk->binary->is_elf : !walk->region->failure);
}

bool walk_code_address(const Walk *walk, uint64_t *ret_address) {
        if (!walk->binary || !binary_load(walk->binary) ||
            !image_code_address(walk->binary->image, region_offset(walk->region, walk_address(walk)), ret_address))
                return false;
        *ret_address += !walk->exact;
        return true;
}

static bool operand_evaluate(const Operand *operand, Machine *machine, uint64_t cfa, uint64_t *ret_value) {
        uint64_t value;

        if (operand->kind == OPERAND_EXPRESSION || operand->kind == OPERAND_AT_EXPRESSION) {
                if (!expression_evaluate(operand->ops, operand->n_ops, machine, cfa, &value))
                        return false;
        } else {
                bool is_indirect = operand->kind == OPERAND_INDIRECT;

                value = is_indirect || operand->kind == OPERAND_REGISTER ? machine->registers[operand->base] : cfa;
                if (is_indirect && !machine_read(machine, value + (uint64_t) operand->slot, machine->word_size, &value))
                        return false;
                value = machine_word(machine, value + (uint64_t) operand->offset);
        }

        if (operand->kind == OPERAND_AT_CFA || operand->kind == OPERAND_AT_EXPRESSION)
                return machine_read(machine, value, machine->word_size, ret_value);
        *ret_value = value;
        return true;
}

/* The same, with the usual case first: this runs several times for each frame. */
static inline bool operand_restore(const Operand *operand, Machine *machine, uint64_t cfa, uint64_t *ret_value) {
        return operand->kind == OPERAND_AT_CFA && machine->word_size == 8
                       ? machine_read(machine, cfa + (uint64_t) operand->offset, 8, ret_value)
                       : operand_evaluate(operand, machine, cfa, ret_value);
}

/* On arm64 a frame pointer gives no stack pointer, but it gives the CFA: the rule says how far apart they are. */
static bool walk_find_cfa(const Walk *walk, const Rule *rule, uint64_t *ret_cfa) {
        for (size_t i = 0; !ARCH_FRAME_RECORD_AT_TOP && walk->by_frame_pointer && i < rule->n_saved; i++)
                if (rule->saved[i].target == REGISTER_FP && rule->saved[i].kind == OPERAND_AT_CFA &&
                    !rule->interrupts) {
                        *ret_cfa = walk->machine->registers[REGISTER_FP] - (uint64_t) rule->saved[i].offset;
                        return true;
                }
        return operand_evaluate(&rule->cfa, walk->machine, 0, ret_cfa);
}

/* A register that cannot be read keeps its value. That is right in an epilogue, where its slot is already below the
 * stack pointer, and so outside the copy. */
bool walk_apply(Walk *walk, const Rule *rule) {
        Machine *machine = walk->machine;
        uint64_t caller[REGISTER_COUNT], cfa;

        if (!walk_find_cfa(walk, rule, &cfa))
                return false;

        memcpy(caller, machine->registers, sizeof(caller));
        caller[REGISTER_SP] = cfa;
        for (const Operand *operand = rule->saved; operand < rule->saved + rule->n_saved; operand++)
                if (!operand_restore(operand, machine, cfa, &caller[operand->target]) && operand->target == REGISTER_PC)
                        return false;

        caller[REGISTER_PC] &= ARCH_CODE_MASK;
        if (caller[REGISTER_SP] == machine->registers[REGISTER_SP] &&
            (!walk->exact || caller[REGISTER_PC] == machine->registers[REGISTER_PC]))
                return false;

        memcpy(machine->registers, caller, sizeof(caller));
        walk->exact = rule->interrupts;
        walk->by_frame_pointer = walk->inferred = false;
        return true;
}

/* In code without frame pointers the register holds anything, so the step must lead to code, and not back. */
bool walk_follow_frame_pointer(Walk *walk) {
        Machine *machine = walk->machine;
        uint64_t fp = machine->registers[REGISTER_FP], next_fp, pc;
        unsigned word_size = machine->word_size;
        bool behind = fp < machine->registers[REGISTER_SP] - word_size && fp >= machine->stack->ranges[0].address &&
                      machine->registers[REGISTER_SP] - machine->stack->ranges[0].address <= machine->ranges[0].left;

        if (behind || fp % word_size != 0 || !machine_read(machine, fp, word_size, &next_fp) || next_fp == fp ||
            !machine_read(machine, fp + word_size, word_size, &pc) ||
            !region_find(walk->space, (pc & ARCH_CODE_MASK) - 1))
                return false;

        machine->registers[REGISTER_FP] = next_fp;
        machine->registers[REGISTER_SP] = fp + 2 * word_size;
        machine->registers[REGISTER_PC] = pc & ARCH_CODE_MASK;
        walk->exact = walk->inferred = false;
        walk->by_frame_pointer = true;
        return true;
}
