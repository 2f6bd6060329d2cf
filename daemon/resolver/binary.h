/* A program or library, with its debug files and all that has been worked out from them. Each part is loaded when it is
 * first needed. A perf map is one too, with only a runtime and no image. */
#pragma once

#include "daemon/resolver/elf/namesakes.h"
#include "daemon/resolver/runtimes/runtime.h"
#include "daemon/resolver/unwind/cfi.h"
#include "daemon/resolver/unwind/flow.h"
#include "proto/base/pool.h"
#include "proto/model/reason.h"

typedef enum CallKind {
        CALL_NONE,
        CALL_DIRECT,
        CALL_IMPORT,
        CALL_THROUGH_SLOT, /* that the loader has filled */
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
        bool is_elf;    /* else it is an archive, or a file in which a JIT keeps code */
        int archive_fd; /* while such a file may have more members */
        ARRAY(struct Binary *) members;
        uint64_t file_offset; /* of a member */
        Image *image, *debug, *supplement;
        SplitFiles split_files;
        bool may_fold; /* its linker is able to */
        RuntimeFile runtime;
        uint64_t last_used, verified_ns;

        /* Caches. */
        Cfi *cfi;
        Index rules_by_offset; /* of `rules` */
        Pool rules;
        FlowCache flows;
        Table call_sites;
        Image *embedded;
        Symbols *symbols[4]; /* functions, then variables; each without and with the debug file, which not all may read
                              */
        Units *units;
        Definitions *definitions;
        Namesakes *namesakes[3]; /* likewise for functions, and then with the definitions */
} Binary;

/* In a table from FileId to Binary *. It counts as used. */
Binary *binaries_find(const Table *binaries, FileId file);

/* Takes the descriptor. */
Binary *binary_new(const AttachCommand *command, int fd, ChildStatus *status);
void binary_free(Binary *binary);
/* Takes the descriptor, and returns whether it is the file that this one links to, or the perf map has changed. */
bool binary_attach(Binary *binary, Role role, int fd);

/* The member of an archive that holds this offset; else the binary itself, which may be NULL. */
Binary *binary_at(Binary *binary, uint64_t offset);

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

Units *binary_units(Binary *binary);
/* Returns false to be called again. */
bool binary_read_definitions(Binary *binary);
/* As Rule.is_folded. */
bool binary_is_folded(Binary *binary, uint64_t address);
/* Adds qualified names to the frames. `symbol` is the outermost one's, or blank. `caller` may be NULL. */
void binary_qualify(Binary *binary, Binary *caller, const NameCommand *command, const ElfSymbol *symbol,
                    Naming *naming);

/* From the best source that has a name. `naming` starts out blank; its strings hold until the binary is next used. */
void binary_name(Binary *binary, Binary *caller, const NameCommand *command, Naming *naming);

void binary_drop_pages(const Binary *binary);
void binary_drop_caches(Binary *binary);
