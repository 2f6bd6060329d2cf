#include "daemon/resolver/runtimes/interpreter.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/resolver/arch.h"
#include "daemon/resolver/unwind/instruction.h"

#define FUNCTION_SCAN_MAX_BYTES MIB
#define FUNCTION_JUMPS_MAX 256

Cursor payload_item(const Payload *payload, uint32_t position) {
        return position > 0 ? cursor_at(payload->bytes, (uint64_t) position * 8) : CURSOR_FAILED;
}

/* BPF cannot fault a page in, and a forked worker may not have touched all that it shares with its parent. */
const char *payload_text(const Payload *payload, uint32_t position, char buffer[static INTERPRETER_TEXT_MAX_BYTES]) {
        Cursor item = payload_item(payload, position);
        uint64_t address = cursor_unsigned(&item, sizeof(address));
        const char *text = cursor_string(&item) ?: "";

        if (*text || item.failed)
                return text;
        process_string(payload->process, address, buffer, INTERPRETER_TEXT_MAX_BYTES);
        return buffer;
}

StackFrame interpreter_make_frame(Trace *trace, const CopiedFrame *copied, const char *script_name, bool is_anonymous) {
        char buffer[INTERPRETER_TEXT_MAX_BYTES], qualified[NAME_MAX_BYTES];
        const char *scope = payload_text(copied->payload, copied->scope, buffer);
        SourceFrame frame = { copied->is_script ? script_name : copied->name, NULL, copied->file, copied->line,
                              copied->start_line };

        if (*copied->name && (*scope || is_anonymous)) {
                snprintf(qualified, sizeof(qualified), "%s%s%s%s%.0" PRIu32, scope, *scope ? "::" : "", copied->name,
                         is_anonymous ? ":" : "", is_anonymous ? copied->start_line : 0);
                frame.qualified = qualified;
        }
        return trace_make_frame(trace, &frame);
}

static bool merge_add_calls(Merge *merge, const Payload *payload, CallNamer *name_call) {
        char name[INTERPRETER_TEXT_MAX_BYTES], file[INTERPRETER_TEXT_MAX_BYTES];
        Cursor rest = cursor_at(payload->bytes, sizeof(struct record_interpreter));
        struct interpreter_frame frame;

        while (rest.left > 0 && merge->calls.n < INTERPRETER_FRAMES_MAX) {
                if (!cursor_copy(rest, &frame, sizeof(frame)) || frame.n_words < sizeof(frame) / 8)
                        return false;
                cursor_skip(&rest, (uint64_t) frame.n_words * 8);

                Call call = {
                        .is_entry = frame.flags & INTERPRETER_FRAME_ENTRY,
                        .is_hidden = frame.flags & INTERPRETER_FRAME_HIDDEN,
                        .is_switch = frame.flags & INTERPRETER_FRAME_SWITCH,
                };
                CopiedFrame copied = {
                        .payload = payload,
                        .name = payload_text(payload, frame.name, name),
                        .file = payload_text(payload, frame.file, file),
                        .scope = frame.scope,
                        .is_script = frame.flags & INTERPRETER_FRAME_SCRIPT,
                        .is_outermost = rest.left == 0,
                        .line = frame.line,
                        .start_line = frame.start_line,
                };
                if (!call.is_hidden)
                        name_call(merge->trace, &copied, &call);
                array_push(&merge->calls, call);
        }
        return !rest.failed;
}

/* A walk that has run on without finding a function was in state that is being made or freed. */
static bool merge_makes_sense(const Merge *merge) {
        ARRAY_FOREACH(call, &merge->calls)
                if (!call->is_hidden)
                        return true;
        return merge->is_complete;
}

bool interpreter_read_calls(Merge *merge, Cursor payload, CallNamer *name_call) {
        Trace *trace = merge->trace;
        struct record_interpreter header;

        if (cursor_copy(payload, &header, sizeof(header)) && header.outcome < INTERPRETER_UNREADABLE &&
            memcmp(&header.hint, &trace->process->hint.interpreter, sizeof(header.hint)) == 0 &&
            merge_add_calls(merge, &(Payload){ payload, trace->process }, name_call)) {
                merge->is_complete = header.outcome == INTERPRETER_COMPLETE;
                if (merge_makes_sense(merge))
                        return true;
        }
        trace_add_placeholder(trace, trace_make_frame(trace, &(SourceFrame){}));
        return false;
}

bool process_returns_to_runtime(const Process *process, uint64_t address) {
        const GElf_Phdr *segment = image_segment_at(process->image, address - process->bias);

        return segment && segment->p_flags & PF_X && arch_follows_call(process->image, address - process->bias);
}

static uint32_t cursor_decimal(Cursor *text) {
        uint32_t number = 0;

        for (uint64_t digit; (digit = cursor_unsigned(text, 1) - '0') <= 9 && number < 10;)
                number = number * 10 + (uint32_t) digit;
        return number;
}

uint32_t version_parse(Cursor text) {
        uint32_t major = cursor_decimal(&text);

        return INTERPRETER_VERSION(major, cursor_decimal(&text));
}

void runtime_set_unsupported(RuntimeFile *file, const char *name, const char *oddity) {
        snprintf(file->unsupported, sizeof(file->unsupported), "%s %u.%u%s", name, file->version / 100,
                 file->version % 100, oddity);
}

Extent function_find_exported(const Image *image, const char *name) {
        ElfSymbol symbol;

        if (!symbol_find_exported(image, name, &symbol))
                return (Extent){};
        return (Extent){ image_offset(image, symbol.address), symbol.address, symbol.size };
}

/* Moves past an instruction. Returns where it leads if it is a direct jump of that kind, or else 0. */
static uint64_t code_next_jump(const Image *image, uint64_t *address, bool on_condition) {
        if (!ARCH_HAS_DECODER) {
                *address += 4;
                return on_condition ? 0 : arch_jump_target(image, *address - 4);
        }

        Instruction instruction = instruction_decode(image_at(image, *address));
        *address += instruction.size ?: 1;
        return instruction.operation == (on_condition ? OPERATION_BRANCH : OPERATION_JUMP) && !instruction.is_indirect
                       ? *address + (uint64_t) instruction.offset
                       : 0;
}

Extent function_find_jumped_to(const Image *image, Extent function, bool on_condition) {
        Cfi *cfi = cfi_new(image, NULL);
        Extent largest = {}, found;
        unsigned n_jumps = 0;

        for (uint64_t address = function.address;
             address - function.address < MIN(function.size, FUNCTION_SCAN_MAX_BYTES) &&
             n_jumps < FUNCTION_JUMPS_MAX;) {
                uint64_t target = code_next_jump(image, &address, on_condition);

                if (!target || target - function.address < function.size)
                        continue;
                n_jumps++;
                if (cfi_find_function(cfi, target, &found) && target - found.address < found.size &&
                    (on_condition || target == found.address) && found.size > largest.size)
                        largest = found;
        }
        cfi_free(cfi);
        largest.offset = image_offset(image, largest.address);
        return largest;
}
