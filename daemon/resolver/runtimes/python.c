#include "daemon/resolver/runtimes/python.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/resolver/runtimes/frames.h"
#include "daemon/resolver/runtimes/merge.h"

typedef struct Payload {
        Trace *trace;
        Cursor record;
        struct record_python header;
        Table texts; /* a position in the record and a line → uint32_t, its offset in the trace's text */
} Payload;

static void payload_deinit(Payload *payload) {
        table_deinit(&payload->texts);
}

static Cursor payload_contents(const Payload *payload, uint64_t position, uint32_t *ret_width) {
        Cursor at = cursor_at(payload->record, position * 8);
        struct python_text text;

        if (position == 0 || !cursor_copy(at, &text, sizeof(text)) ||
            (text.width != 1 && text.width != 2 && text.width != 4))
                return CURSOR_FAILED;
        *ret_width = text.width;
        return cursor_slice(at, sizeof(text), text.size_bytes);
}

/* Returns the offset of a `str` in the trace's text, which starts with "" for one that could not be read. A
 * line other than 0 is added to it. */
static uint32_t payload_add_text(Payload *payload, uint32_t position, uint32_t line) {
        char suffix[sizeof(":4294967295")] = "";
        Bytes *text = &payload->trace->text;
        uint32_t width = 1, *offset = table_put(&payload->texts, &(uint64_t){ (uint64_t) line << 32 | position });
        Cursor characters = payload_contents(payload, position, &width);

        if (*offset || characters.failed || text->n > STACK_TEXT_MAX_BYTES - NAME_MAX_BYTES)
                return *offset;

        *offset = (uint32_t) text->n;
        if (width == 1) { /* nearly always ASCII, which is copied as it is */
                size_t n = 0;

                while (n < MIN(characters.left, NAME_MAX_BYTES - 4 - sizeof(suffix)) &&
                       (int8_t) characters.bytes[n] > 0)
                        n++;
                array_append(text, characters.bytes, n);
                cursor_skip(&characters, n);
        }
        while (characters.left >= width && text->n - *offset < NAME_MAX_BYTES - 4 - sizeof(suffix))
                text_append_character(text, (uint32_t) cursor_unsigned(&characters, width));
        if (line)
                snprintf(suffix, sizeof(suffix), ":%" PRIu32, line);
        array_append(text, suffix, strlen(suffix) + 1);
        return *offset;
}

static bool payload_text_is(const Payload *payload, uint32_t position, const char *text) {
        uint32_t width;
        Cursor characters = payload_contents(payload, position, &width);

        return characters.left == strlen(text) && cursor_starts_with(characters, text, strlen(text));
}

/* A function's first line is added where its name is likely to be another's too. Before 3.11 that includes methods and
 * nested functions, as their code does not know what encloses them. */
static uint32_t payload_add_qualified(Payload *payload, const struct python_frame *frame, const char *name) {
        bool is_anonymous = strcmp(name, "_") == 0 || (*name == '<' && strcmp(name, "<module>") != 0);

        if (PYTHON_MINOR(payload->header.version) >= 11)
                return payload_add_text(payload, frame->qualifier, is_anonymous ? frame->first_line : 0);
        if (is_anonymous || frame->flags & PYTHON_FRAME_NESTED || payload_text_is(payload, frame->qualifier, "self") ||
            payload_text_is(payload, frame->qualifier, "cls"))
                return payload_add_text(payload, frame->name, frame->first_line);
        return 0;
}

/* A table is read from its start, and a module's is long. */
static uint32_t payload_find_line(Payload *payload, const struct python_frame *frame) {
        uint32_t width, minor = PYTHON_MINOR(payload->header.version);
        Cursor table = payload_contents(payload, frame->lines, &width);

        if (frame->instruction < 0 || table.failed)
                return frame->instruction < 0 ? frame->first_line : 0;

        uint64_t key[] = { hash_bytes(table.bytes, table.left), minor, frame->first_line,
                           (uint64_t) frame->instruction };
        uint64_t hash = hash_bytes(key, sizeof(key));
        __auto_type recent = &payload->trace->recent_lines[hash % ELEMENTSOF(payload->trace->recent_lines)];
        if (EXCHANGE(recent->hash, hash) != hash)
                recent->line = python_line(minor, table, frame->first_line, (uint32_t) frame->instruction);
        return recent->line;
}

static StackFrame payload_name_frame(Payload *payload, const struct python_frame *frame) {
        uint32_t name = payload_add_text(payload, frame->name, 0), file = payload_add_text(payload, frame->file, 0);
        uint32_t qualified = payload_add_qualified(payload, frame, payload->trace->text.items + name);

        return (StackFrame){
                .kind = FRAME_INTERPRETED,
                .unnamed = payload->trace->text.items[name] ? REASON_NONE : REASON_RUNTIME_UNREAD,
                .name = name,
                .qualified = qualified,
                .file = file,
                .start_line = frame->first_line,
                .line = payload_find_line(payload, frame),
        };
}

/* From 3.13 on, a call of a class returns through a stub, which has its name for a file and no line. */
static bool frame_is_shown(const struct python_frame *frame) {
        return !(frame->flags & PYTHON_FRAME_HIDDEN) &&
               !(frame->first_line == 0 && frame->name && frame->name == frame->file);
}

static bool merge_add_calls(Merge *merge, Payload *payload) {
        Cursor rest = cursor_at(payload->record, sizeof(payload->header));
        struct python_frame frame;

        while (rest.left > 0 && merge->calls.n < PYTHON_FRAMES_MAX) {
                if (!cursor_copy(rest, &frame, sizeof(frame)) || frame.n_words < sizeof(frame) / 8)
                        return false;

                Call call = { .c_stack = frame.c_stack,
                              .is_entry = frame.flags & PYTHON_FRAME_ENTRY,
                              .is_hidden = !frame_is_shown(&frame) };
                if (!call.is_hidden)
                        call.frame = payload_name_frame(payload, &frame);
                array_push(&merge->calls, call);
                cursor_skip(&rest, (uint64_t) frame.n_words * 8);
        }
        merge->is_complete = payload->header.outcome == PYTHON_COMPLETE;
        return !rest.failed;
}

/* That of an unsupported Python has the Python's name for a file, so that the warning gives it. */
static StackFrame trace_make_placeholder(Trace *trace) {
        const char *unsupported = trace->runtime ? trace->runtime->state : NULL;
        StackFrame frame = trace_make_frame(trace, &(SourceFrame){ .file = unsupported });

        if (unsupported)
                frame.unnamed = REASON_RUNTIME_UNSUPPORTED;
        return frame;
}

static void python_merge(Cursor record, Trace *trace) {
        _cleanup_(payload_deinit) Payload payload = { trace, record, .texts = TABLE_INIT(uint64_t, uint32_t) };
        _cleanup_(merge_deinit) Merge merge = { trace };
        uint32_t version = trace->runtime ? trace->runtime->version : 0;

        cursor_copy(record, &payload.header, sizeof(payload.header));
        /* A stack that is cut short of the interpreter's file cannot confirm the version; BPF's checks have to do. */
        if (!version && trace->answer.cut)
                version = payload.header.version;
        if (!version)
                return;

        strcpy(trace->answer.placeholder, "[python]");
        array_push(&trace->text, '\0');
        if (payload.header.version != version && version != PYTHON_UNSUPPORTED)
                trace->answer.hint.python_version = version;
        if (payload.header.version != version || payload.header.outcome >= PYTHON_UNREADABLE ||
            !merge_add_calls(&merge, &payload)) {
                trace_add_placeholder(trace, trace_make_placeholder(trace));
                return;
        }

        /* Before 3.10 nothing points into the C stack, but each frame has a call of the interpreter to itself. */
        if (version >= 10)
                merge_place_by_address(&merge);
        else
                merge_place_by_count(&merge);
        merge_interleave(&merge);
}

const Runtime python_runtime = { .detect = python_detect, .free = free, .merge = python_merge };
