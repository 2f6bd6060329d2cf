#include <setjmp.h>

#include "bpf/runtimes/perl-layout.h"
#include "daemon/resolver/runtimes/interpreter.h"
#include "proto/base/memory.h"

/* An operation, the function that catches for it, and the loop: a tail call may leave out the first. */
#define CATCH_FRAMES_MAX 3

/* Those that start the interpreter's loop. */
typedef struct PerlFunctions {
        Extent run, call, eval;
} PerlFunctions;

static uint32_t perl_read_byte(const Image *image, const char *name) {
        ElfSymbol symbol;

        return symbol_find_exported(image, name, &symbol)
                       ? (uint32_t) cursor_peek(image_at(image, symbol.address), 0, 1)
                       : 0;
}

static bool perl_detect(const Image *image, RuntimeFile *file) {
        ElfSymbol symbol;

        file->interpreter = function_find_exported(image, "Perl_runops_standard");
        if (file->interpreter.size == 0)
                return false;

        uint32_t major = perl_read_byte(image, "PL_revision"), minor = perl_read_byte(image, "PL_version");
        const char *oddity = image_word_size(image) != 8                           ? " for 32 bits"
                             : !symbol_find_exported(image, "PL_thr_key", &symbol) ? " without threads"
                             : symbol_find_exported(image, "Perl_pad_sv", &symbol) ? " for debugging"
                                                                                   : "";
        file->version = INTERPRETER_VERSION(major, minor);
        if (*oddity || !perl_is_known(file->version))
                runtime_set_unsupported(file, "Perl", oddity);

        PerlFunctions *functions = file->state = memory_new(PerlFunctions, 1);
        functions->run = function_find_exported(image, "perl_run");
        functions->call = function_find_exported(image, "Perl_call_sv");
        functions->eval = function_find_exported(image, "Perl_eval_sv");
        return true;
}

static bool perl_attach(Process *process) {
        process->hint.interpreter = (struct interpreter_hint){ RUNTIME_PERL };
        return true;
}

static bool trace_runs_program(const Trace *trace) {
        const PerlFunctions *functions = trace->process->file->state;

        for (size_t i = trace->n_frames; i-- > 0;)
                if (frame_is_in_function(trace->process, &trace->frames[i], functions->run))
                        return true;
        return trace->answer.cut;
}

/* The outermost frame is always there, but stands for nothing in BEGIN, in END, and in a thread. */
static void perl_name_call(Trace *trace, const CopiedFrame *copied, Call *call) {
        call->frame = interpreter_make_frame(trace, copied, copied->is_outermost ? "(main)" : "(eval)", false);
        if (copied->is_script && copied->is_outermost && !trace_runs_program(trace))
                *call = (Call){ .is_hidden = true };
}

/* In a call from C, the first `eval` starts a second loop, under a setjmp(), which does the rest of the first's work.
 */
static void trace_skip_replaced_loops(Trace *trace) {
        const PerlFunctions *functions = trace->process->file->state;

        for (size_t inner = trace_find_interpreter(trace, 0), outer; inner < trace->n_frames; inner = outer) {
                outer = trace_find_interpreter(trace, inner + 1);
                if (outer < trace->n_frames && outer - inner <= CATCH_FRAMES_MAX &&
                    trace_is_in_runtime(trace, inner + 1) &&
                    trace_frame_size_bytes(trace, inner + 1) > sizeof(jmp_buf) &&
                    !frame_is_in_function(trace->process, &trace->frames[inner + 1], functions->call) &&
                    !frame_is_in_function(trace->process, &trace->frames[inner + 1], functions->eval))
                        trace->in_interpreter[outer] = false;
        }
}

/* Until its first statement, a subroutine has its caller's line. */
static void merge_drop_inherited_line(Merge *merge) {
        Call *inner = NULL;

        ARRAY_FOREACH(call, &merge->calls) {
                if (call->is_hidden)
                        continue;
                if (inner && inner->frame.line == call->frame.line && inner->frame.name != call->frame.name)
                        inner->frame.line = 0;
                if (inner)
                        return;
                inner = call;
        }
}

static void perl_merge(Cursor payload, Trace *trace) {
        _cleanup_(merge_deinit) Merge merge = { trace };

        if (!interpreter_read_calls(&merge, payload, perl_name_call))
                return;
        trace_skip_replaced_loops(trace);
        merge_drop_inherited_line(&merge);
        merge_place_by_count(&merge);
        merge_interleave(&merge);
}

const Runtime perl_runtime = {
        .placeholder = "[perl]",
        .detect = perl_detect,
        .free = free,
        .attach = perl_attach,
        .merge = perl_merge,
};
