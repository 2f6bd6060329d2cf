/* The frames that BPF copies out of a Python process, which chooses their texts and addresses. The first byte shapes
 * the native stack that they are merged with. */
#include <assert.h>

#include "daemon/resolver/unwind/unwind.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
        static Trace trace;
        Cursor input = cursor_make(bytes, size);
        uint64_t shape = cursor_unsigned(&input, 1);
        RuntimeFile python = { runtimes[RUNTIME_PYTHON], (uint32_t) cursor_peek(input, 0, 1) };

        trace.answer = (StackAnswer){ .cut = shape & 0x80 ? REASON_BAD_FRAME : REASON_NONE };
        trace.runtime = python.version ? &python : NULL;
        trace.n_frames = shape & 0x40 ? STACK_FRAMES_MAX : shape & 7;
        trace.interpreter = (StackFrame){ .value = UINT64_MAX };
        trace.text.n = 0;
        for (size_t i = 0; i < trace.n_frames; i++) {
                trace.frames[i] = (StackFrame){ .value = i };
                trace.stack_pointers[i] = 16 * i;
                trace.in_interpreter[i] = shape >> (3 + i % 3) & 1;
        }

        python.row->merge(input, &trace);

        assert(trace.n_frames <= STACK_FRAMES_MAX && trace.text.n <= STACK_TEXT_MAX_BYTES);
        for (size_t i = 0, n_native = 0; i < trace.n_frames; i++) {
                const StackFrame *frame = &trace.frames[i];
                Cursor text = cursor_make(trace.text.items, trace.text.n);

                if (frame->kind == FRAME_INTERPRETED)
                        assert(cursor_string_at(text, frame->name) && cursor_string_at(text, frame->file) &&
                               cursor_string_at(text, frame->qualified));
                else if (frame->kind == FRAME_NATIVE) {
                        assert(frame->value == n_native || frame->value == trace.interpreter.value);
                        n_native++;
                }
        }
        return 0;
}
