/* A program or library, with its debug files and all that has been worked out from them. Each part is loaded when it is
 * first needed. A perf map is one too, with only a runtime and no image. */
#pragma once

#include "daemon/resolver/elf/inlines.h"
#include "daemon/resolver/elf/symbols.h"
#include "daemon/resolver/runtimes/runtime.h"
#include "daemon/resolver/unwind/cfi.h"
#include "daemon/resolver/unwind/flow.h"
#include "proto/base/pool.h"
#include "proto/model/reason.h"

typedef enum CallKind {
        CALL_NONE,
        CALL_DIRECT,
        CALL_IMPORT,
        CALL_THROUGH_SLOT, /* a global variable */
        CALL_INDIRECT,
} CallKind;

/* What comes before a return address. */
typedef struct CallSite {
        CallKind kind;
        union {
                uint64_t target;  /* CALL_DIRECT */
                const char *name; /* CALL_IMPORT */
        };
} CallSite;

typedef struct Binary {
        FileId id;
        ChildStatus *status;
        AttachCommand attached;
        int fd;         /* until it is loaded */
        Reason failure; /* why it cannot be read */
        bool is_elf;    /* else it is a file in which a JIT keeps code */
        Image *image, *debug, *supplement;
        RuntimeFile runtime;
        uint64_t last_used, verified_ns;

        /* Caches. */
        Cfi *cfi;
        Table rules_by_offset;
        Pool rules;
        Table flows, call_sites;
        Image *embedded;
        Symbols *symbols[4]; /* functions, then variables; each without and with the debug file, which not all may read
                              */
        Inlines *inlines;
} Binary;

/* In a table from FileId to Binary *. It counts as used. */
Binary *binaries_find(const Table *binaries, FileId file);

/* Takes the descriptor. */
Binary *binary_new(const AttachCommand *command, int fd, ChildStatus *status);
void binary_free(Binary *binary);
/* Takes the descriptor, and returns whether it is the file that this one links to, or the perf map has changed. */
bool binary_attach(Binary *binary, Role role, int fd);

/* Whether there is an image to read. From here on, a crash is attributed to this file. */
bool binary_load(Binary *binary);
/* As binary_load(), and fails from the moment that the file is found to have been rewritten. */
bool binary_verify(Binary *binary);
Cfi *binary_cfi(Binary *binary);
const Symbols *binary_symbols(Binary *binary, bool of_variables, bool use_debug);
Description binary_describe(Binary *binary);

/* Never NULL. It holds until the next call. For `exact`, see arch.h. */
const Rule *binary_find_rule(Binary *binary, uint64_t offset, bool exact);

/* False if the code at `start` is known never to get to that instruction, or to the call that ends with that byte. */
bool binary_may_flow_to(Binary *binary, uint64_t start, uint64_t address);

/* From the best source that has a name. `naming` starts out blank; its strings hold until the binary is next used. */
void binary_name(Binary *binary, const NameCommand *command, Naming *naming);

void binary_drop_pages(const Binary *binary);
void binary_drop_caches(Binary *binary);
