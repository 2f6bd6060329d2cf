/* Frames that a runtime names as it unwinds. The daemon keeps the names, so they outlive the process. */
#pragma once

#include "daemon/resolver/unwind/unwind.h"

typedef struct SourceFrame {
        const char *name;      /* NULL or "" if it could not be read */
        const char *qualified; /* with its class or package; NULL if that is the same */
        const char *file;      /* NULL if it is not known */
        uint32_t line, start_line;
        bool inlined; /* into the next frame */
} SourceFrame;

/* Copies the strings into the trace. */
StackFrame trace_make_frame(Trace *trace, const SourceFrame *frame);
/* Into a trace that is otherwise finished, if there is room. */
void trace_insert(Trace *trace, size_t at, StackFrame frame);
/* These append a frame if there is room: by its name; or by its address, for an ELF symbol or a perf map to name. */
void trace_add_source(Trace *trace, const Walk *walk, const SourceFrame *frame);
void trace_add_address(Trace *trace, const Walk *walk);

/* Whether all generated code in the process is that of a runtime which unwinds its own frames. */
bool walk_has_runtime_frames(const Walk *walk);
/* Offers the current frame to the process's runtime, if it has one. */
Step walk_offer_frame(Walk *walk, Trace *trace);

/* As UTF-8. What that cannot hold, such as a surrogate, becomes U+FFFD. */
void text_append_character(Bytes *text, uint32_t character);
