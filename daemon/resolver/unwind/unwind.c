#include "daemon/resolver/unwind/unwind.h"

#include "daemon/resolver/runtimes/frames.h"
#include "daemon/resolver/unwind/infer.h"
#include "daemon/resolver/unwind/search.h"
#include "proto/base/search.h"

/* For one walk of a stack. Only the first samples of a program come near it, as what is read of its code is cached. */
#define WORK_MAX 250000

static Reason walk_failure(const Walk *walk, RuleKind kind) {
        const Machine *machine = walk->machine;

        if (machine->stack->flags & USER_STACK_SKIPPED)
                return REASON_OVERLOAD;
        if (machine->missed && machine->stack->flags & USER_STACK_TRUNCATED)
                return REASON_STACK_TOO_LARGE;
        if (kind != RULE_UNKNOWN && kind != RULE_LEAF)
                return machine->missed ? REASON_STACK_NOT_COPIED : REASON_BAD_FRAME;
        if (!walk->region)
                return REASON_NO_MAPPING;
        return walk->region->failure ?: (walk->binary ? walk->binary->failure : 0) ?: REASON_NO_UNWIND_TABLES;
}

/* The ABI ends a chain of frame pointers with 0. But code that keeps none may hold 0 there too, so this is believed
 * only on a stack whose root cannot be known otherwise. */
static bool walk_ends_chain(const Walk *walk) {
        uint8_t flags = walk->machine->stack->flags;

        return walk->by_frame_pointer && walk->machine->registers[REGISTER_FP] == 0 &&
               (walk_can_infer(walk) ? flags & USER_STACK_UNBOUNDED : !(flags & USER_STACK_MAIN));
}

static Step walk_step_without_tables(Walk *walk, const Rule *rule) {
        bool taken;

        if (walk_ends_chain(walk))
                return STEP_AT_ROOT;
        if (!walk_can_infer(walk))
                taken = (rule->kind == RULE_LEAF && infer_frameless_leaf(walk)) || walk_follow_frame_pointer(walk) ||
                        infer_frameless_leaf(walk);
        else if (walk->binary && walk->binary->runtime.row->step) /* its code switches stacks */
                taken = walk_follow_frame_pointer(walk) || infer_frameless_leaf(walk);
        else if (infer_is_root(walk))
                return STEP_AT_ROOT;
        else
                taken = infer_by_instructions(walk) || search_caller(walk);
        return taken ? STEP_TAKEN : STEP_FAILED;
}

/* Tables that lead out of the copy are not taken to be wrong: the stack may go on elsewhere. */
static Step walk_step_in_doubt(Walk *walk, const Rule *rule) {
        return infer_by_rule(walk, rule) ||
                               (!walk->machine->missed && (infer_by_instructions(walk) || search_caller(walk)))
                       ? STEP_TAKEN
                       : STEP_FAILED;
}

static Step walk_step(Walk *walk, const Rule *rule) {
        switch (rule->kind) {
        case RULE_ROOT:
                return !rule->is_trampoline || walk_is_aligned(walk) ? STEP_AT_ROOT : STEP_FAILED;
        case RULE_OPERANDS:
                return walk->doubts_tables      ? walk_step_in_doubt(walk, rule)
                       : walk_apply(walk, rule) ? STEP_TAKEN
                                                : STEP_FAILED;
        case RULE_RUNTIME:
                return walk->binary->runtime.row->step(walk, rule);
        default:
                return walk_step_without_tables(walk, rule);
        }
}

void trace_add(Trace *trace, const Walk *walk, const Rule *rule) {
        uint64_t address = rule->is_trampoline ? walk->machine->registers[REGISTER_PC] : walk_address(walk);
        const Region *region = walk->region;
        StackFrame *frame = &trace->frames[trace->n_frames];

        *frame = (StackFrame){
                .value = address,
                .region = region ? (uint32_t) (region - walk->space->regions) : 0,
                .kind = !region                           ? FRAME_UNMAPPED
                        : walk_is_in_generated_code(walk) ? FRAME_GENERATED
                                                          : FRAME_NATIVE,
                .inferred = walk->inferred,
                .needs_caller = rule->is_folded,
        };
        trace->in_interpreter[trace->n_frames] = false;
        if (region && walk->binary && walk->binary->runtime.row->merge) {
                const RuntimeFile *runtime = trace->runtime = &walk->binary->runtime;

                trace->interpreter = *frame;
                trace->interpreter.value = region->start - region->offset + runtime->interpreter.offset;
                trace->in_interpreter[trace->n_frames] =
                        region_offset(region, address) - runtime->interpreter.offset < runtime->interpreter.size ||
                        region_offset(region, address) - runtime->interpreter_cold.offset <
                                runtime->interpreter_cold.size;
        }
        trace->stack_pointers[trace->n_frames++] = walk->machine->registers[REGISTER_SP];
}

/* Counts the frames that stand even if no root is reached. */
static Reason walk_run(Walk *walk, Trace *trace, size_t *ret_n_sure) {
        Machine *machine = walk->machine;

        while (trace->n_frames < STACK_FRAMES_MAX) {
                bool is_mapped = walk_locate(walk);
                Step step = walk_offer_frame(walk, trace);

                if (step == STEP_TAKEN || trace->n_frames == STACK_FRAMES_MAX)
                        continue;
                if (step != STEP_DECLINED)
                        return step == STEP_AT_ROOT ? REASON_NONE : walk_failure(walk, RULE_RUNTIME);
                if (!is_mapped && trace->n_frames > 0)
                        return machine->stack->flags & USER_STACK_SKIPPED ? REASON_OVERLOAD : REASON_BAD_FRAME;

                const Rule *rule = walk_find_rule(walk);
                RuleKind kind = rule->kind;
                trace_add(trace, walk, rule);

                machine->missed = false;
                if (!walk->needs_root)
                        *ret_n_sure = trace->n_frames;
                step = walk_step(walk, rule);
                if (step == STEP_FAILED)
                        return walk_failure(walk, kind);
                if (step == STEP_AT_ROOT || walk_has_left_fiber(walk))
                        return REASON_NONE;
        }
        return REASON_STACK_TOO_LARGE;
}

static Reason walk_once(Walk start, Trace *trace) {
        int64_t work_left = WORK_MAX;
        size_t n_sure = 0;
        Trial trial;

        start.work_left = &work_left;
        trace->n_frames = 0;
        trace->runtime = NULL;
        trace->process = start.space->process;

        Reason cut = walk_run(trial_init(&trial, &start), trace, &n_sure);
        if (!cut || !trial.walk.needs_root)
                return cut;

        trace->n_frames = n_sure;
        return cut == REASON_STACK_TOO_LARGE ? cut : REASON_NO_UNWIND_TABLES;
}

/* Tables can be wrong, as in assembly that calls a subroutine of its own, and that may show only some steps later. So
 * such a stack is walked again with every step checked; if that fails too, the first answer stands. */
static Reason walk_stack(const AddressSpace *space, Machine *machine, Trace *trace) {
        Walk start = { .space = space, .machine = machine, .exact = true }, doubting = start;
        Reason cut = walk_once(start, trace);

        if (cut != REASON_BAD_FRAME || !walk_can_infer(&start) || walk_has_runtime_frames(&start))
                return cut;
        doubting.doubts_tables = true;
        return walk_once(doubting, trace) ? walk_once(start, trace) : REASON_NONE;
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
        trace->answer = (StackAnswer){};
        space_configure(space, &trace->answer.hint);
        trace->answer.cut = walk_stack(space, machine, trace);

        const Runtime *tagged = runtimes[machine->stack->runtime], *row = trace->runtime ? trace->runtime->row : tagged;
        if (row->merge && (!row->attach || trace->process) && !(machine->stack->flags & USER_STACK_SKIPPED))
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
