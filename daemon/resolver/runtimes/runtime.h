/* What the resolver knows of a language's runtime, beyond ELF and DWARF: a row of `runtimes`. Any function of a row may
 * be NULL. */
#pragma once

#include "daemon/resolver/elf/image.h"
#include "daemon/resolver/elf/naming.h"
#include "daemon/resolver/unwind/rule.h"

#define RUNTIME_VERSION_BYTES 48

typedef struct Process Process;
typedef struct Runtime Runtime;
typedef struct Trace Trace;
typedef struct Walk Walk;

typedef enum Step {
        STEP_TAKEN,
        STEP_AT_ROOT,
        STEP_FAILED,
        STEP_DECLINED, /* the frame is not this runtime's */
} Step;

/* What a runtime has found in one file. */
typedef struct RuntimeFile {
        const Runtime *row; /* that of RUNTIME_NONE if the file is no runtime's */
        uint32_t version;
        Extent interpreter;      /* the function that runs bytecode, if there is one */
        Extent interpreter_cold; /* what the compiler has moved out of it */
        void *state;
        char unsupported[RUNTIME_VERSION_BYTES]; /* a version that is not known, as "Ruby 2.7"; else "" */
} RuntimeFile;

struct Runtime {
        const char *placeholder; /* as in StackAnswer */

        /* Detect: whether a mapped file is this runtime's. If so, it fills what it needs of `file`. */
        bool (*detect)(const Image *image, RuntimeFile *file);
        /* For a text file of names instead. Takes the descriptor, or with -1 reads on. Returns whether it changed. */
        bool (*read)(RuntimeFile *file, int fd);
        /* Frees what can be read again; and all of the state. */
        void (*trim)(void *state);
        void (*free)(void *state);

        /* Configure: what BPF must know of a process whose program this file is. */
        void (*configure)(const RuntimeFile *file, struct process_hint *hint);

        /* Attach, for a runtime that needs the memory of a process: makes its `state` and `hint`. If this fails it is
         * tried again at the next sample, unless it has set `unsupported`. Whatever state it leaves is detached. */
        bool (*attach)(Process *process);
        void (*detach)(void *state);
        bool reuses_memory; /* so fast that nothing read before a sample holds for it, even if that is all there is */

        /* Unwind: the rule for an address as linked, ahead of call-frame tables. `step` applies a RULE_RUNTIME. */
        bool (*find_rule)(const RuntimeFile *file, uint64_t address, Rule *rule);
        Step (*step)(Walk *walk, const Rule *rule);
        /* Is offered every frame of an attached process first. Unless it declines, it adds what the frame stands for to
         * the trace, and moves the registers to the caller's. */
        Step (*unwind_frame)(Process *process, Walk *walk, Trace *trace);
        bool shares_generated_code; /* what that declines may be a library's, and is unwound as in any process */
        /* Adds interpreted frames to a native stack that goes through the interpreter's file, or whose sample has this
         * runtime's payload. The payload is untrusted, or empty. If it needs a hint to be copied, this gives one. */
        void (*merge)(Cursor payload, Trace *trace);

        /* Name: ahead of symbol tables. It fills one frame or more, and the extent if it knows it. */
        bool (*name)(const RuntimeFile *file, uint64_t address, NameLevel level, Naming *naming);
};

/* By runtime_tag. */
extern const Runtime *const runtimes[RUNTIME_COUNT];

RuntimeFile runtimes_detect(const Image *image);
