#include "daemon/resolver/runtimes/python.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/resolver/runtimes/frames.h"

typedef struct Call {
        struct python_frame frame;
        size_t holder; /* the native frame that it goes just inside; past the last if that was not reached */
} Call;

typedef struct Merge {
        Trace *trace;
        Cursor record;
        struct record_python header;
        ARRAY(Call) calls; /* innermost first */
        Table texts;       /* a position in the record and a line → uint32_t, its offset in the trace's text */
} Merge;

static void merge_deinit(Merge *merge) {
        array_deinit(&merge->calls);
        table_deinit(&merge->texts);
}

static bool merge_parse(Merge *merge) {
        Cursor rest = cursor_at(merge->record, sizeof(merge->header));
        Call call = {};

        while (rest.left > 0 && merge->calls.n < PYTHON_FRAMES_MAX) {
                if (!cursor_copy(rest, &call.frame, sizeof(call.frame)) || call.frame.n_words < sizeof(call.frame) / 8)
                        return false;
                array_push(&merge->calls, call);
                cursor_skip(&rest, (uint64_t) call.frame.n_words * 8);
        }
        return !rest.failed;
}

static Cursor merge_contents(const Merge *merge, uint64_t position, uint32_t *ret_width) {
        Cursor at = cursor_at(merge->record, position * 8);
        struct python_text text;

        if (position == 0 || !cursor_copy(at, &text, sizeof(text)) ||
            (text.width != 1 && text.width != 2 && text.width != 4))
                return CURSOR_FAILED;
        *ret_width = text.width;
        return cursor_slice(at, sizeof(text), text.size_bytes);
}

/* Returns the offset of a `str` in the trace's text, which starts with "" for one that could not be read. A
 * line other than 0 is added to it. */
static uint32_t merge_add_text(Merge *merge, uint32_t position, uint32_t line) {
        char suffix[sizeof(":4294967295")] = "";
        Bytes *text = &merge->trace->text;
        uint32_t width = 1, *offset = table_put(&merge->texts, &(uint64_t){ (uint64_t) line << 32 | position });
        Cursor characters = merge_contents(merge, position, &width);

        if (*offset || characters.failed || text->n > STACK_TEXT_MAX_BYTES - NAME_MAX_BYTES)
                return *offset;

        *offset = (uint32_t) text->n;
        while (characters.left >= width && text->n - *offset < NAME_MAX_BYTES - 4 - sizeof(suffix))
                text_append_character(text, (uint32_t) cursor_unsigned(&characters, width));
        if (line)
                snprintf(suffix, sizeof(suffix), ":%" PRIu32, line);
        array_append(text, suffix, strlen(suffix) + 1);
        return *offset;
}

static bool merge_text_is(const Merge *merge, uint32_t position, const char *text) {
        uint32_t width;
        Cursor characters = merge_contents(merge, position, &width);

        return characters.left == strlen(text) && cursor_starts_with(characters, text, strlen(text));
}

/* A function's first line is added where its name is likely to be another's too. Before 3.11 that includes methods and
 * nested functions, as their code does not know what encloses them. */
static uint32_t merge_add_qualified(Merge *merge, const struct python_frame *frame, const char *name) {
        bool is_anonymous = strcmp(name, "_") == 0 || (*name == '<' && strcmp(name, "<module>") != 0);

        if (PYTHON_MINOR(merge->header.version) >= 11)
                return merge_add_text(merge, frame->qualifier, is_anonymous ? frame->first_line : 0);
        if (is_anonymous || frame->flags & PYTHON_FRAME_NESTED || merge_text_is(merge, frame->qualifier, "self") ||
            merge_text_is(merge, frame->qualifier, "cls"))
                return merge_add_text(merge, frame->name, frame->first_line);
        return 0;
}

static StackFrame merge_name_frame(Merge *merge, const struct python_frame *frame) {
        uint32_t width, name = merge_add_text(merge, frame->name, 0), file = merge_add_text(merge, frame->file, 0);
        uint32_t qualified = merge_add_qualified(merge, frame, merge->trace->text.items + name);
        Cursor lines = merge_contents(merge, frame->lines, &width);

        return (StackFrame){
                .kind = FRAME_INTERPRETED,
                .unnamed = merge->trace->text.items[name] ? REASON_NONE : REASON_RUNTIME_UNREAD,
                .name = name,
                .qualified = qualified,
                .file = file,
                .start_line = frame->first_line,
                .line = frame->instruction < 0 ? frame->first_line
                                               : python_line(PYTHON_MINOR(merge->header.version), lines,
                                                             frame->first_line, (uint32_t) frame->instruction),
        };
}

/* From 3.13 on, a call of a class returns through a stub, which has its name for a file and no line. */
static bool frame_is_shown(const struct python_frame *frame) {
        return !(frame->flags & PYTHON_FRAME_HIDDEN) &&
               !(frame->first_line == 0 && frame->name && frame->name == frame->file);
}

static uint64_t frame_size_bytes(const Trace *trace, size_t index) {
        return index + 1 < trace->n_frames ? trace->stack_pointers[index + 1] - trace->stack_pointers[index] : 0;
}

static bool trace_is_in_python(const Trace *trace, size_t index) {
        return trace->runtime && trace->frames[index].kind == FRAME_NATIVE &&
               trace->frames[index].region == trace->interpreter.region;
}

/* The first native frame from `first` on whose data holds the address. */
static size_t trace_find_holder(const Trace *trace, size_t first, uint64_t address) {
        while (first < trace->n_frames && address - trace->stack_pointers[first] >= frame_size_bytes(trace, first))
                first++;
        return first;
}

/* The number of frames if there is none, even where `first` is beyond them. */
static size_t trace_find_eval(const Trace *trace, size_t first) {
        while (first < trace->n_frames && !trace->in_interpreter[first])
                first++;
        return MIN(first, trace->n_frames);
}

/* An address that no frame holds lies beyond a cut, or else is of a call that was just being set up. */
static void merge_place_by_address(Merge *merge) {
        Trace *trace = merge->trace;
        size_t holder = 0, n_placed = 0;

        for (size_t i = 0; i < merge->calls.n; i++) {
                const struct python_frame *frame = &merge->calls.items[i].frame;

                if (!(frame->flags & PYTHON_FRAME_ENTRY) && i + 1 < merge->calls.n)
                        continue;

                size_t found = trace_find_holder(trace, holder, frame->c_stack);
                if (found < trace->n_frames)
                        trace->in_interpreter[found] |= trace_is_in_python(trace, found);
                else if (!trace->answer.cut || !frame->c_stack)
                        found = trace_find_eval(trace, holder + (n_placed > 0));
                if (found < trace->n_frames || trace->answer.cut)
                        holder = found;
                for (; n_placed <= i; n_placed++)
                        merge->calls.items[n_placed].holder = holder;
        }
}

static size_t trace_count_evals(const Trace *trace) {
        size_t n = 0;

        for (size_t i = 0; i < trace->n_frames; i++)
                n += trace->in_interpreter[i];
        return n;
}

/* The compiler moves the interpreter's cold parts out of its symbol, but they run in a frame of the same size. Such
 * frames are taken for it if there are just as many as are missing. */
static void trace_add_cold_evals(Trace *trace, size_t n_missing) {
        _cleanup_(array_cleanup) ARRAY(size_t) alike = {};
        uint64_t size_bytes = frame_size_bytes(trace, trace_find_eval(trace, 1));

        for (size_t i = 0; i < trace->n_frames; i++)
                if (!trace->in_interpreter[i] && trace_is_in_python(trace, i) &&
                    frame_size_bytes(trace, i) == size_bytes)
                        array_push(&alike, i);
        for (size_t i = 0; alike.n == n_missing && i < alike.n; i++)
                trace->in_interpreter[alike.items[i]] = true;
}

/* Before 3.10 nothing points into the C stack, but each frame has a call of the interpreter to itself. If both stacks
 * are whole they are matched from the root, as the innermost call may not have its frame yet. */
static void merge_place_by_count(Merge *merge) {
        Trace *trace = merge->trace;
        bool is_whole = !trace->answer.cut && merge->header.outcome == PYTHON_COMPLETE;
        size_t next = 0;

        if (is_whole && trace_count_evals(trace) < merge->calls.n)
                trace_add_cold_evals(trace, merge->calls.n - trace_count_evals(trace));

        ssize_t n_spare = is_whole ? (ssize_t) trace_count_evals(trace) - (ssize_t) merge->calls.n : 0;
        for (; n_spare > 0; n_spare--)
                next = trace_find_eval(trace, next) + 1;
        ARRAY_FOREACH(call, &merge->calls) {
                call->holder = trace_find_eval(trace, next);
                if (n_spare++ >= 0)
                        next = call->holder + 1;
        }
}

static void merge_interleave(Merge *merge) {
        _cleanup_(array_cleanup) ARRAY(StackFrame) merged = {};
        Trace *trace = merge->trace;
        size_t n_native = 0;

        ARRAY_FOREACH(call, &merge->calls) {
                array_append(&merged, trace->frames + n_native, call->holder - n_native);
                n_native = call->holder;
                /* What is inlined at this point of the interpreter would seem to call the Python function. */
                if (n_native < trace->n_frames && trace->in_interpreter[n_native])
                        trace->frames[n_native] = trace->interpreter;
                if (frame_is_shown(&call->frame))
                        array_push(&merged, merge_name_frame(merge, &call->frame));
        }
        /* What lies outside the last Python frame that was copied would seem to have called it. */
        if (merge->header.outcome == PYTHON_COMPLETE)
                array_append(&merged, trace->frames + n_native, trace->n_frames - n_native);
        if (merge->header.outcome != PYTHON_COMPLETE || merged.n > STACK_FRAMES_MAX)
                trace->answer.cut = REASON_STACK_TOO_LARGE;

        trace->n_frames = MIN(merged.n, (size_t) STACK_FRAMES_MAX);
        for (size_t i = 0; i < trace->n_frames; i++)
                trace->frames[i] = merged.items[i];
}

/* That of an unsupported Python has the Python's name for a file, so that the warning gives it. */
static void trace_add_placeholder(Trace *trace) {
        const char *unsupported = trace->runtime ? trace->runtime->state : NULL;
        size_t at = trace->n_frames;

        while (at > 0 && !trace->in_interpreter[at - 1])
                at--;
        if (at == 0 || trace->n_frames == STACK_FRAMES_MAX)
                return;
        memmove(trace->frames + at + 1, trace->frames + at, (trace->n_frames++ - at) * sizeof(StackFrame));
        trace->frames[at] = trace_make_frame(trace, &(SourceFrame){ .file = unsupported });
        if (unsupported)
                trace->frames[at].unnamed = REASON_RUNTIME_UNSUPPORTED;
}

/* The frames of each call of the interpreter go just inside that call's native frame. If there are such calls and no
 * frames for them, one frame outside them tells why. */
static void python_merge(Cursor payload, Trace *trace) {
        _cleanup_(merge_deinit) Merge merge = { trace, payload, .texts = TABLE_INIT(uint64_t, uint32_t) };
        uint32_t version = trace->runtime ? trace->runtime->version : 0;

        cursor_copy(merge.record, &merge.header, sizeof(merge.header));
        /* A stack that is cut short of the interpreter's file cannot confirm the version; BPF's checks have to do. */
        if (!version && trace->answer.cut)
                version = merge.header.version;
        if (!version)
                return;

        strcpy(trace->answer.placeholder, "[python]");
        array_push(&trace->text, '\0');
        if (merge.header.version != version && version != PYTHON_UNSUPPORTED)
                trace->answer.hint.python_version = version;
        if (merge.header.version != version || merge.header.outcome >= PYTHON_UNREADABLE || !merge_parse(&merge)) {
                trace_add_placeholder(trace);
                return;
        }

        if (version >= 10)
                merge_place_by_address(&merge);
        else
                merge_place_by_count(&merge);
        merge_interleave(&merge);
}

const Runtime python_runtime = { .detect = python_detect, .free = free, .merge = python_merge };
