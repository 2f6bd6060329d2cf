/* Unwinds the frames of V8's code. All of it keeps frame pointers, but for an instruction or a builtin at the top of
 * the stack. The builtins are in Node's file, without unwind tables; the interpreter is among them. */
#include "daemon/resolver/runtimes/v8/code.h"
#include "proto/base/memory.h"
#include "proto/base/search.h"

/* Below the frame pointer. */
#define FRAME_MARKER 8
#define FRAME_BYTECODE 32
#define FRAME_BYTECODE_OFFSET 40

/* The interpreter's, by their DWARF numbers. */
#define REGISTER_BYTECODE_OFFSET 9
#define REGISTER_BYTECODE 12

/* How far up its return address may be: for code that is being entered or left, and for a builtin without a frame. */
#define ENTRY_WORDS_MAX 2
#define BUILTIN_WORDS_MAX 4

typedef struct V8 {
        V8Codes codes;
        struct record_v8 record;     /* of the sample at hand */
        ARRAY(struct v8_call) calls; /* likewise, by frame */
} V8;

/* What the frame pointer points at. */
typedef struct Frame {
        V8 *v8;
        Process *process;
        Walk *walk;
        Trace *trace;
        bool is_whole; /* it is not being built or taken down */
        bool is_javascript;
        bool is_script;       /* and no builtin, such as Array.prototype.map */
        V8Function *function; /* NULL if that cannot be told */
        size_t first_call;
} Frame;

extern const Runtime v8_runtime;

static bool v8_attach(Process *process) {
        V8 *v8 = process->state = memory_new(V8, 1);

        v8_functions_init(&v8->codes.functions, process);
        process->hint.v8_offsets = v8_layout_offsets(v8_layout(process));
        return true;
}

static void v8_detach(void *state) {
        V8 *v8 = state;

        v8_codes_deinit(&v8->codes);
        array_deinit(&v8->calls);
        free(v8);
}

static int call_compare(const void *a, const void *b) {
        return COMPARE(((const struct v8_call *) a)->frame, ((const struct v8_call *) b)->frame);
}

static void v8_begin_sample(V8 *v8, const Process *process, const Machine *machine) {
        Cursor payload = machine->stack->runtime == RUNTIME_V8 ? machine->payload : CURSOR_FAILED;
        Cursor calls = cursor_at(payload, sizeof(struct record_v8));

        v8->record = (struct record_v8){};
        v8->calls.n = 0;
        if (!calls.failed && cursor_peek(payload, offsetof(struct record_v8, offsets), 8) == process->hint.v8_offsets) {
                memcpy(&v8->record, payload.bytes, sizeof(v8->record));
                array_append(&v8->calls, calls.bytes, calls.left / sizeof(struct v8_call));
        }
        array_sort(&v8->calls, call_compare);
        v8->codes.functions.thread = v8->record.thread;
}

static uint64_t frame_word(const Frame *frame, uint64_t depth_bytes) {
        return machine_peek(frame->walk->machine, frame->walk->machine->registers[REGISTER_FP] - depth_bytes);
}

static bool walk_is_in_builtin(const Walk *walk) {
        if (!walk->binary || !binary_load(walk->binary) || walk->binary->runtime.row != &v8_runtime)
                return false;

        RuleKind kind = walk_find_rule(walk)->kind;
        return kind == RULE_UNKNOWN || kind == RULE_LEAF;
}

static void frame_identify(Frame *frame) {
        const uint64_t *registers = frame->walk->machine->registers, fp = registers[REGISTER_FP];
        struct v8_frame words = { frame_word(frame, 24), frame_word(frame, 16), frame_word(frame, 8) };
        V8 *v8 = frame->v8;

        frame->is_whole = fp - registers[REGISTER_SP] >= sizeof(words);
        frame->is_script = frame->is_javascript = frame->is_whole && v8_frame_is_javascript(&words);
        frame->first_call = COUNT_WHILE(i, v8->calls.n, v8->calls.items[i].frame < fp);
        if (!frame->is_script || frame->first_call == v8->calls.n || v8->calls.items[frame->first_call].frame != fp)
                return;

        struct v8_identity identity = v8->calls.items[frame->first_call].function;
        frame->is_script = identity.literal_id >= 0;
        if (frame->is_script)
                frame->function = v8_functions_find(&v8->codes.functions, identity);
}

static V8Place frame_place(const Frame *frame, uint64_t address) {
        const V8 *v8 = frame->v8;

        for (size_t i = frame->first_call;
             i < v8->calls.n && v8->calls.items[i].frame == frame->walk->machine->registers[REGISTER_FP]; i++)
                if (v8->calls.items[i].pc == (uint32_t) address)
                        return (V8Place){ address, v8->calls.items[i].chunk_hash };
        return (V8Place){ address };
}

static const V8Code *frame_find_code(const Frame *frame, uint64_t address, V8Function *function) {
        return function ? v8_codes_find(&frame->v8->codes, frame_place(frame, address), function) : NULL;
}

/* Code that is being entered or left is not yet, or no longer, that of the frame. */
static const V8Code *frame_find_interrupted_code(const Frame *frame) {
        uint64_t address = walk_address(frame->walk);
        V8 *v8 = frame->v8;

        return frame_find_code(frame, address, frame->function) ?: v8_codes_recall(&v8->codes, frame_place(frame, address))
                       ?: frame_find_code(frame, address, v8_functions_find(&v8->codes.functions, v8->record.callee));
}

static bool frame_runs(const Frame *frame, const V8Code *code) {
        return code && code->function && frame->function &&
               v8_identity_equal(code->function->identity, frame->function->identity);
}

static void frame_add(const Frame *frame, const V8Function *function, int32_t position, bool inlined) {
        SourceFrame source = v8_function_frame(function, position);

        source.inlined = inlined;
        trace_add_source(frame->trace, frame->walk, &source);
}

/* A call is always inlined into an earlier one. */
static void frame_add_compiled(const Frame *frame, const V8Code *code) {
        V8Position at = v8_positions_find(&code->positions, (int64_t) (walk_address(frame->walk) - code->start));

        for (; at.inlining >= 0 && code->inlinings.n > 0; at = code->inlinings.items[at.inlining].call)
                frame_add(frame, code->inlinings.items[at.inlining].function, at.character, true);
        frame_add(frame, code->function, at.character, false);
}

/* The interpreter stores its offset, which is from the tagged pointer, only before it calls. */
static void frame_add_interpreted(const Frame *frame) {
        const uint64_t *registers = frame->walk->machine->registers;
        uint64_t stored = frame_word(frame, FRAME_BYTECODE_OFFSET),
                 first = v8_layout(frame->process)->bytecode_data - V8_TAG;
        uint64_t offset = (uint32_t) stored == 0 ? stored >> 32 : UINT64_MAX;
        V8Position at = V8_NO_POSITION;

        if (frame->trace->n_frames == 1 && registers[REGISTER_BYTECODE] == frame_word(frame, FRAME_BYTECODE) &&
            registers[REGISTER_BYTECODE_OFFSET] - first < MIB)
                offset = registers[REGISTER_BYTECODE_OFFSET];
        if (frame->function && offset < INT32_MAX)
                at = v8_positions_find(v8_function_positions(frame->process, frame->function),
                                       (int64_t) (offset - first));
        frame_add(frame, frame->function, at.character, false);
}

static Step frame_leave(const Frame *frame) {
        return walk_follow_frame_pointer(frame->walk) ? STEP_TAKEN : STEP_FAILED;
}

/* From a function that has no frame, into that of the frame pointer. Returns false if the address to return to is not
 * on the stack, as while arguments are moved. */
static bool frame_return_into(const Frame *frame, size_t n_words) {
        uint64_t *registers = frame->walk->machine->registers, sp = registers[REGISTER_SP];

        for (size_t i = 0; i < n_words && sp < registers[REGISTER_FP]; i++) {
                Trial trial;
                Walk *caller = trial_init(&trial, frame->walk);

                trial.machine.registers[REGISTER_PC] = machine_peek(caller->machine, sp);
                trial.machine.registers[REGISTER_SP] = sp += 8;
                caller->exact = false;
                if (walk_locate(caller) &&
                    (walk_is_in_builtin(caller) || (walk_is_in_generated_code(caller) &&
                                                    frame_find_code(frame, walk_address(caller), frame->function)))) {
                        trial_accept(&trial, frame->walk);
                        return true;
                }
        }
        return false;
}

/* Without its code, nothing tells what was inlined: a frame without a name stands for that. */
static Step frame_leave_unknown(const Frame *frame) {
        if (frame->function)
                frame_add(frame, NULL, -1, true);
        frame_add(frame, frame->function, -1, false);
        return frame_leave(frame);
}

static Step frame_unwind_builtin(const Frame *frame) {
        if (frame->is_script && !frame->walk->exact) {
                frame_add_interpreted(frame);
                return frame_leave(frame);
        }

        trace_add_address(frame->trace, frame->walk);
        if (frame->is_script && frame_return_into(frame, BUILTIN_WORDS_MAX))
                return STEP_TAKEN;
        if (frame->is_script)
                frame_add_interpreted(frame);
        return frame_leave(frame);
}

static Step frame_unwind_generated(const Frame *frame) {
        Walk *walk = frame->walk;
        uint32_t regexp = v8_layout(frame->process)->frame_regexp;

        if (regexp && frame_word(frame, FRAME_MARKER) == regexp << 1) {
                trace_add_source(frame->trace, walk, &(SourceFrame){ "(regular expression)" });
                return frame_leave(frame);
        }

        const V8Code *code = walk->exact ? frame_find_interrupted_code(frame)
                                         : frame_find_code(frame, walk_address(walk), frame->function);
        if (code && !code->function)
                return frame_unwind_builtin(frame);
        if (!code && !frame->is_javascript)
                return STEP_DECLINED;
        if (!code || (frame->is_script && !frame->function))
                return frame_leave_unknown(frame);

        size_t n_frames = frame->trace->n_frames;
        frame_add_compiled(frame, code);
        if (frame_runs(frame, code) || !frame->is_whole)
                return frame_leave(frame);
        if (frame_return_into(frame, ENTRY_WORDS_MAX))
                return STEP_TAKEN;
        if (!frame->is_script)
                return frame_leave(frame);

        /* Nothing bears out that this code was called from the frame. */
        frame->trace->n_frames = n_frames;
        return frame_leave_unknown(frame);
}

static Step v8_unwind_frame(Process *process, Walk *walk, Trace *trace) {
        const uint64_t *registers = walk->machine->registers;
        Frame frame = { process->state, process, walk, trace };
        bool is_generated = walk_is_in_generated_code(walk);

        if (trace->n_frames == 0)
                v8_begin_sample(frame.v8, process, walk->machine);
        if ((!is_generated && !walk_is_in_builtin(walk)) || registers[REGISTER_FP] < registers[REGISTER_SP] ||
            !frame_word(&frame, 0))
                return STEP_DECLINED;

        frame_identify(&frame);
        return is_generated ? frame_unwind_generated(&frame) : frame_unwind_builtin(&frame);
}

const Runtime v8_runtime = {
        .placeholder = "[javascript]",
        .detect = v8_detect,
        .free = free,
        .attach = v8_attach,
        .detach = v8_detach,
        .reuses_memory = true,
        .unwind_frame = v8_unwind_frame,
};
