/* What Ruby, PHP and Perl have in common: BPF copies their frames into the same kind of payload. */
#pragma once

#include "daemon/resolver/runtimes/frames.h"
#include "daemon/resolver/runtimes/merge.h"
#include "daemon/resolver/runtimes/process.h"

typedef struct Payload {
        Cursor bytes;
        Process *process;
} Payload;

/* A frame of the payload. Texts are "" where there are none. */
typedef struct CopiedFrame {
        const Payload *payload;
        const char *name, *file;
        uint32_t scope; /* a position */
        bool is_script, is_outermost;
        uint32_t line, start_line;
} CopiedFrame;

/* Fills the call's frame. */
typedef void CallNamer(Trace *trace, const CopiedFrame *copied, Call *call);

/* Fills a merge that has only its trace. If the payload is of no use, adds a placeholder to the trace and fails. */
bool interpreter_read_calls(Merge *merge, Cursor payload, CallNamer *name_call);
Cursor payload_item(const Payload *payload, uint32_t position);
/* It lies in the payload or in `buffer`. */
const char *payload_text(const Payload *payload, uint32_t position, char buffer[static INTERPRETER_TEXT_MAX_BYTES]);
/* A frame whose qualified name is "SCOPE::NAME", or "SCOPE::NAME:LINE" if it is anonymous. One outside any function
 * takes `script_name`. */
StackFrame interpreter_make_frame(Trace *trace, const CopiedFrame *copied, const char *script_name, bool is_anonymous);

/* Whether the address follows a call in the runtime's file. */
bool process_returns_to_runtime(const Process *process, uint64_t address);

/* For `detect`. From "MAJOR.MINOR", or 0. */
uint32_t version_parse(Cursor text);
/* `oddity` follows the name and the file's version. */
void runtime_set_unsupported(RuntimeFile *file, const char *name, const char *oddity);
/* These give a size of 0 where there is no such function. */
Extent function_find_exported(const Image *image, const char *name);
/* The largest other one that it jumps to: always, as in a tail call; or on a condition, as into its cold part. */
Extent function_find_jumped_to(const Image *image, Extent function, bool on_condition);

static inline bool frame_is_in_function(const Process *process, const StackFrame *frame, Extent function) {
        return frame->kind == FRAME_NATIVE && frame->value - process->bias - function.address < function.size;
}
