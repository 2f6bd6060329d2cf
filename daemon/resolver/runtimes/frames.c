#include "daemon/resolver/runtimes/frames.h"

#include "daemon/resolver/runtimes/process.h"

/* Returns the offset in the trace's text, which starts with "" for what is missing or does not fit. */
static uint32_t trace_add_text(Trace *trace, const char *string) {
        size_t length = string ? strnlen(string, NAME_MAX_BYTES - 1) : 0;
        Bytes *text = &trace->text;

        if (text->n == 0)
                array_push(text, '\0');
        if (length == 0)
                return 0;

        uint32_t *recent = &trace->recent_texts[hash_bytes(string, length) % ELEMENTSOF(trace->recent_texts)];
        if (*recent + length < text->n && memcmp(text->items + *recent, string, length) == 0 &&
            text->items[*recent + length] == '\0')
                return *recent;
        if (text->n + length >= STACK_TEXT_MAX_BYTES)
                return 0;

        *recent = (uint32_t) text->n;
        array_append(text, string, length);
        array_push(text, '\0');
        return *recent;
}

StackFrame trace_make_frame(Trace *trace, const SourceFrame *frame) {
        uint32_t name = trace_add_text(trace, frame->name);

        return (StackFrame){
                .kind = FRAME_INTERPRETED,
                .unnamed = name ? REASON_NONE : REASON_RUNTIME_UNREAD,
                .inlined = frame->inlined,
                .name = name,
                .qualified = trace_add_text(trace, frame->qualified),
                .file = trace_add_text(trace, frame->file),
                .line = frame->line,
                .start_line = frame->start_line,
        };
}

void trace_insert(Trace *trace, size_t at, StackFrame frame) {
        if (trace->n_frames == STACK_FRAMES_MAX)
                return;
        memmove(trace->frames + at + 1, trace->frames + at, (trace->n_frames++ - at) * sizeof(frame));
        trace->frames[at] = frame;
}

void trace_add_source(Trace *trace, const Walk *walk, const SourceFrame *frame) {
        if (trace->n_frames == STACK_FRAMES_MAX)
                return;
        trace->in_interpreter[trace->n_frames] = false;
        trace->stack_pointers[trace->n_frames] = walk->machine->registers[REGISTER_SP];
        trace->frames[trace->n_frames++] = trace_make_frame(trace, frame);
}

void trace_add_address(Trace *trace, const Walk *walk) {
        if (trace->n_frames < STACK_FRAMES_MAX)
                trace_add(trace, walk, &(Rule){});
}

bool walk_has_runtime_frames(const Walk *walk) {
        return walk->space->process && walk->space->process->file->row->unwind_frame &&
               !walk->space->process->file->row->shares_generated_code;
}

/* A step that adds no frame must go up the stack, or a walk might never end. */
Step walk_offer_frame(Walk *walk, Trace *trace) {
        Process *process = walk->space->process;
        Machine *machine = walk->machine;
        uint64_t sp = machine->registers[REGISTER_SP];
        size_t n_frames = trace->n_frames;

        if (!process || !process->file->row->unwind_frame)
                return STEP_DECLINED;

        machine->missed = false;
        Step step = process->file->row->unwind_frame(process, walk, trace);
        if (step != STEP_TAKEN)
                return step;

        walk->exact = walk->by_frame_pointer = walk->inferred = false;
        return machine->registers[REGISTER_SP] > sp || trace->n_frames > n_frames ? STEP_TAKEN : STEP_FAILED;
}

void text_append_character(Bytes *text, uint32_t character) {
        static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };

        if (character == 0 || character > 0x10ffff || (character >= 0xd800 && character <= 0xdfff))
                character = 0xfffd;

        unsigned n_more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
        array_push(text, (char) (leads[n_more] | character >> 6 * n_more));
        while (n_more-- > 0)
                array_push(text, (char) (0x80 | (character >> 6 * n_more & 0x3f)));
}
