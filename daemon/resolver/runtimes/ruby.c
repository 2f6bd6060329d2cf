#include <stdio.h>

#include "daemon/resolver/arch.h"
#include "daemon/resolver/runtimes/interpreter.h"
#include "daemon/resolver/runtimes/ruby-names.h"

/* Compiled code on x86-64: where it keeps the fiber's state, and what it pushes on entry, from the last. */
#define JIT_REGISTER_CONTEXT 12
static const uint8_t jit_saved_registers[] = { 3, 12, 13 };
#define JIT_FRAME_MAX_WORDS 64

/* How far into a method in C a native frame is looked for. */
#define C_METHOD_MAX_BYTES 2048

static bool ruby_detect(const Image *image, RuntimeFile *file) {
        Extent eval = function_find_exported(image, "rb_iseq_eval");
        ElfSymbol version;

        if (!symbol_find_exported(image, "ruby_version", &version))
                return false;

        /* From 3.3 on the interpreter is not exported, but is what this function ends with. */
        file->version = version_parse(image_at(image, version.address));
        file->interpreter = function_find_exported(image, "rb_vm_exec");
        if (file->interpreter.size == 0)
                file->interpreter = function_find_jumped_to(image, eval, false);
        file->interpreter_cold = function_find_jumped_to(image, file->interpreter, true);

        if (image_word_size(image) != 8)
                runtime_set_unsupported(file, "Ruby", " for 32 bits");
        else if (!ruby_layout_find(file->version))
                runtime_set_unsupported(file, "Ruby", "");
        else if (file->interpreter.size == 0)
                runtime_set_unsupported(file, "Ruby", " without tail calls");
        return true;
}

static bool ruby_attach(Process *process) {
        const struct ruby_layout *layout = ruby_layout_find(process->file->version);

        process->hint.interpreter =
                (struct interpreter_hint){ RUNTIME_RUBY, ruby_walk_version(process->file->version) };
        process->state = layout ? ruby_names_new(process, layout) : NULL;
        return layout;
}

/* All of YJIT's methods run in one native frame. It holds the saved
 * registers, and a few more words around some calls. On arm64 it has a frame pointer. */
static Step ruby_unwind_frame(Process *process, Walk *walk, Trace *trace) {
        Machine *machine = walk->machine;
        uint64_t *registers = machine->registers, address;

        if (!ARCH_HAS_DECODER || !walk_is_in_generated_code(walk) || machine->stack->runtime != RUNTIME_RUBY)
                return STEP_DECLINED;
        if (registers[JIT_REGISTER_CONTEXT] !=
            cursor_peek(machine->payload, offsetof(struct record_interpreter, thread), 8))
                return STEP_DECLINED;

        for (uint64_t n_words = 0; n_words < JIT_FRAME_MAX_WORDS; n_words++) {
                uint64_t slot = registers[REGISTER_SP] + n_words * 8;

                if (slot % 16 == 0 || !machine_read(machine, slot, 8, &address) ||
                    !process_returns_to_runtime(process, address))
                        continue;
                trace_add_address(trace, walk);
                for (size_t i = 0; i < ELEMENTSOF(jit_saved_registers); i++)
                        machine_read(machine, slot - (ELEMENTSOF(jit_saved_registers) - i) * 8, 8,
                                     &registers[jit_saved_registers[i]]);
                registers[REGISTER_PC] = address;
                registers[REGISTER_SP] = slot + 8;
                return STEP_TAKEN;
        }
        return STEP_DECLINED;
}

/* As in Ruby's own backtraces, the class goes before the last word of a label such as "block in total". A class with no
 * name may have been given one that starts with its address. */
static void ruby_name_call(Trace *trace, const CopiedFrame *copied, Call *call) {
        SourceFrame frame = { copied->name, NULL, copied->file, copied->line, copied->start_line };
        char buffer[INTERPRETER_TEXT_MAX_BYTES], qualified[NAME_MAX_BYTES];
        RubyNames *names = copied->payload->process->state;
        struct ruby_method method = {};

        cursor_copy(payload_item(copied->payload, copied->scope), &method, sizeof(method));
        if (method.function && !*frame.name)
                frame.name = ruby_name_id(names, method.id);

        const char *class = payload_text(copied->payload, method.class_name, buffer), *space = strrchr(frame.name, ' ');
        int n_before = space ? (int) (space + 1 - frame.name) : 0;
        if (*frame.name && *class && *class != '#' && ruby_is_class_name(names, method.variable)) {
                snprintf(qualified, sizeof(qualified), "%.*s%s%c%s", n_before, frame.name, class,
                         method.is_singleton ? '.' : '#', frame.name + n_before);
                frame.qualified = qualified;
        }
        call->function = method.function;
        call->frame = trace_make_frame(trace, &frame);
}

/* What counts as the interpreter only sets up the handling of exceptions: bytecode runs in its callee. And a method in
 * C goes just outside its function, if that has a frame. */
static void merge_move_inwards(Merge *merge) {
        const Trace *trace = merge->trace;
        size_t first = 0;

        ARRAY_FOREACH(call, &merge->calls) {
                if (call->holder > first && call->holder < trace->n_frames &&
                    trace_is_in_runtime(trace, call->holder - 1))
                        call->holder--;
                for (size_t i = call->holder; call->function && i > first; i--)
                        if (trace->frames[i - 1].value - call->function < C_METHOD_MAX_BYTES) {
                                call->holder = i;
                                break;
                        }
                if (!call->is_hidden || call->is_entry)
                        first = call->holder;
                else
                        call->holder = first;
        }
}

/* The frames of compiled code, which the interpreted ones now stand for. */
static void trace_remove_compiled(Trace *trace) {
        size_t n_kept = 0;

        for (size_t i = 0; i < trace->n_frames; i++)
                if (trace->frames[i].kind != FRAME_GENERATED || i + 1 == trace->n_frames ||
                    (trace->frames[i + 1].kind != FRAME_INTERPRETED && !trace_is_in_runtime(trace, i + 1)))
                        trace->frames[n_kept++] = trace->frames[i];
        trace->n_frames = n_kept;
}

static void ruby_merge(Cursor payload, Trace *trace) {
        _cleanup_(merge_deinit) Merge merge = { trace };

        if (!interpreter_read_calls(&merge, payload, ruby_name_call))
                return;
        merge_place_by_count(&merge);
        merge_move_inwards(&merge);
        merge_interleave(&merge);
        trace_remove_compiled(trace);
}

const Runtime ruby_runtime = {
        .placeholder = "[ruby]",
        .detect = ruby_detect,
        .attach = ruby_attach,
        .detach = ruby_names_free,
        .unwind_frame = ruby_unwind_frame,
        .shares_generated_code = true,
        .merge = ruby_merge,
};
