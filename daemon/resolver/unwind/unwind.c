#include "daemon/resolver/unwind/unwind.h"

#include "daemon/resolver/arch.h"
#include "daemon/resolver/unwind/expression.h"
#include "proto/base/search.h"

static const Region *region_find(const AddressSpace *space, uint64_t address) {
        size_t n = COUNT_WHILE(i, space->n_regions, space->regions[i].start <= address);

        return n > 0 && address < space->regions[n - 1].end ? &space->regions[n - 1] : NULL;
}

static Binary *region_binary(const AddressSpace *space, const Region *region) {
        return region && region->file ? binaries_find(space->binaries, region->file) : NULL;
}

static uint64_t region_offset(const Region *region, uint64_t address) {
        return address - region->start + region->offset;
}

static bool operand_evaluate(const Operand *operand, Machine *machine, uint64_t cfa, uint64_t *ret_value) {
        uint64_t value;

        if (operand->kind == OPERAND_EXPRESSION || operand->kind == OPERAND_AT_EXPRESSION) {
                if (!expression_evaluate(operand->ops, operand->n_ops, machine, cfa, &value))
                        return false;
        } else {
                value = operand->kind == OPERAND_REGISTER ? machine->registers[operand->base] : cfa;
                value = machine_word(machine, value + (uint64_t) operand->offset);
        }

        if (operand->kind == OPERAND_AT_CFA || operand->kind == OPERAND_AT_EXPRESSION)
                return machine_read(machine, value, machine->word_size, ret_value);
        *ret_value = value;
        return true;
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
                if (!operand_evaluate(operand, machine, cfa, &caller[operand->target]) &&
                    operand->target == REGISTER_PC)
                        return false;

        caller[REGISTER_PC] &= ARCH_CODE_MASK;
        if (caller[REGISTER_SP] == machine->registers[REGISTER_SP] &&
            (!walk->exact || caller[REGISTER_PC] == machine->registers[REGISTER_PC]))
                return false;

        memcpy(machine->registers, caller, sizeof(caller));
        walk->exact = rule->interrupts;
        walk->by_frame_pointer = false;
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
        walk->exact = false;
        walk->by_frame_pointer = true;
        return true;
}

/* Tries whether the innermost function has no frame at all, as small ones in assembly do not. */
static bool walk_leave_leaf(Walk *walk) {
        Machine machine = *walk->machine;
        Walk trial = *walk;
        Rule rule = {};
        uint64_t address;

        trial.machine = &machine;
        arch_rule_for_frame(machine.word_size, 0, &rule);
        if (!walk->exact || !walk_apply(&trial, &rule))
                return false;

        const Region *region = region_find(walk->space, machine.registers[REGISTER_PC]);
        Binary *binary = region_binary(walk->space, region);
        return binary && binary_verify(binary) &&
               image_code_address(binary->image, region_offset(region, machine.registers[REGISTER_PC]), &address) &&
               arch_follows_call(binary->image, address) && walk_apply(walk, &rule);
}

static Reason walk_failure(const Walk *walk, const Rule *rule) {
        const Machine *machine = walk->machine;

        if (machine->stack->flags & USER_STACK_SKIPPED)
                return REASON_OVERLOAD;
        if (machine->missed && machine->stack->flags & USER_STACK_TRUNCATED)
                return REASON_STACK_TOO_LARGE;
        if (rule->kind != RULE_UNKNOWN && rule->kind != RULE_LEAF)
                return machine->missed ? REASON_STACK_NOT_COPIED : REASON_BAD_FRAME;
        if (!walk->region)
                return REASON_NO_MAPPING;
        return walk->region->failure ?: (walk->binary ? walk->binary->failure : 0) ?: REASON_NO_UNWIND_TABLES;
}

static Step walk_step(Walk *walk, const Rule *rule) {
        switch (rule->kind) {
        case RULE_ROOT:
                return STEP_AT_ROOT;
        case RULE_OPERANDS:
                return walk_apply(walk, rule) ? STEP_TAKEN : STEP_FAILED;
        case RULE_LEAF:
                return walk_leave_leaf(walk) || walk_follow_frame_pointer(walk) ? STEP_TAKEN : STEP_FAILED;
        case RULE_RUNTIME:
                return walk->binary->runtime.row->step(walk, rule);
        default:
                if (walk->by_frame_pointer && walk->machine->registers[REGISTER_FP] == 0)
                        return STEP_AT_ROOT;
                return walk_follow_frame_pointer(walk) || walk_leave_leaf(walk) ? STEP_TAKEN : STEP_FAILED;
        }
}

static void trace_add(Trace *trace, const Walk *walk, uint64_t address) {
        const Region *region = walk->region;
        StackFrame frame = { .value = address, .kind = FRAME_UNMAPPED };

        if (region) {
                frame.region = (uint32_t) (region - walk->space->regions);
                frame.kind = (walk->binary ? walk->binary->is_elf : region->failure) ? FRAME_NATIVE : FRAME_GENERATED;
        }
        trace->in_interpreter[trace->n_frames] = false;
        if (region && walk->binary && walk->binary->runtime.row->merge) {
                const RuntimeFile *runtime = trace->runtime = &walk->binary->runtime;

                trace->interpreter = frame;
                trace->interpreter.value = region->start - region->offset + runtime->interpreter.offset;
                trace->in_interpreter[trace->n_frames] =
                        region_offset(region, address) - runtime->interpreter.offset < runtime->interpreter.size;
        }
        trace->stack_pointers[trace->n_frames] = walk->machine->registers[REGISTER_SP];
        trace->frames[trace->n_frames++] = frame;
}

static Reason walk_run(Walk *walk, Trace *trace) {
        static const Rule unknown = { .kind = RULE_UNKNOWN };
        Machine *machine = walk->machine;

        while (trace->n_frames < STACK_FRAMES_MAX) {
                /* A call that never returns may be its function's last instruction, so a caller is looked up within
                 * the call. */
                uint64_t pc = machine->registers[REGISTER_PC], address = walk->exact ? pc : pc - 1;
                const Rule *rule = &unknown;

                if (!walk->region || address < walk->region->start || address >= walk->region->end) {
                        walk->region = region_find(walk->space, address);
                        walk->binary = region_binary(walk->space, walk->region);
                }
                if (!walk->region && trace->n_frames > 0)
                        return machine->stack->flags & USER_STACK_SKIPPED ? REASON_OVERLOAD : REASON_BAD_FRAME;
                if (walk->region && walk->binary)
                        rule = binary_find_rule(walk->binary, region_offset(walk->region, address), walk->exact);

                trace_add(trace, walk, rule->is_trampoline ? pc : address);

                machine->missed = false;
                Step step = walk_step(walk, rule);
                if (step == STEP_FAILED)
                        return walk_failure(walk, rule);
                if (step == STEP_AT_ROOT || machine->registers[REGISTER_PC] == 0)
                        return REASON_NONE;
        }
        return REASON_STACK_TOO_LARGE;
}

/* The program comes first in memory. It is asked even if the stack is not in it, as a new process is in the loader. */
static void space_configure(const AddressSpace *space, struct process_hint *hint) {
        Binary *program = space->n_regions > 0 ? region_binary(space, &space->regions[0]) : NULL;

        if (program && program->fd >= 0)
                binary_load(program);
        if (program && program->runtime.row->configure)
                program->runtime.row->configure(&program->runtime, hint);
}

void unwind(const AddressSpace *space, Machine *machine, Trace *trace) {
        Walk walk = { .space = space, .machine = machine, .exact = true };

        trace->answer = (StackAnswer){};
        trace->n_frames = 0;
        trace->runtime = NULL;
        space_configure(space, &trace->answer.hint);
        trace->answer.cut = walk_run(&walk, trace);

        const Runtime *tagged = runtimes[machine->stack->runtime], *row = trace->runtime ? trace->runtime->row : tagged;
        if (row->merge && !(machine->stack->flags & USER_STACK_SKIPPED))
                row->merge(row == tagged ? machine->payload : CURSOR_FAILED, trace);
}

/* Data follows code, so the file is that of the last code before the address. */
void locate_variable(const AddressSpace *space, uint64_t address, Trace *trace) {
        size_t n = COUNT_WHILE(i, space->n_regions, space->regions[i].start <= address);
        const Region *region = n > 0 ? &space->regions[n - 1] : NULL;
        Binary *binary = region_binary(space, region);

        trace->answer = (StackAnswer){};
        trace->n_frames = 0;
        if (!region || !binary || !binary_load(binary))
                return;

        ARRAY_FOREACH(code, &binary->image->segments) {
                if (code->p_type != PT_LOAD || !(code->p_flags & PF_X) ||
                    code->p_offset >= region_offset(region, region->end) ||
                    code->p_offset + code->p_filesz <= region->offset)
                        continue;

                uint64_t linked = region_offset(region, address) - code->p_offset + code->p_vaddr;
                if (image_segment_at(binary->image, linked))
                        trace->frames[trace->n_frames++] =
                                (StackFrame){ .value = linked, .region = (uint32_t) n - 1, .kind = FRAME_VARIABLE };
                return;
        }
}
