/* A program or library, with its debug files and all that has been worked out from them. Each part is loaded when it is
 * first needed. */
#pragma once

#include "daemon/resolver/cfi.h"
#include "daemon/resolver/golang.h"
#include "daemon/resolver/inlines.h"
#include "daemon/resolver/python-binary.h"
#include "daemon/resolver/symbols.h"
#include "proto/base/pool.h"
#include "proto/model/reason.h"

typedef struct Binary {
        FileId id;
        ChildStatus *status;
        AttachCommand attached;
        int fd;         /* until it is loaded */
        Reason failure; /* why it cannot be read */
        bool is_elf;    /* else it is a file in which a JIT keeps code */
        Image *image, *debug, *supplement;
        GoTable go;
        PythonBinary python;
        struct process_hint hint; /* for a process that runs it */
        uint64_t last_used, verified_ns;

        /* Caches. */
        Cfi *cfi;
        Table rules_by_offset;
        Pool rules;
        Image *embedded;
        Symbols *functions[2], *variables[2]; /* without and with the debug file's, which not every user may see */
        Inlines *inlines;
} Binary;

/* Takes the descriptor. */
Binary *binary_new(const AttachCommand *command, int fd, ChildStatus *status);
void binary_free(Binary *binary);
/* Takes the descriptor, and returns whether it is the file that this one links to. */
bool binary_attach(Binary *binary, Role role, int fd);

/* Whether there is an image to read. From here on, a crash is laid at this file's door. */
bool binary_load(Binary *binary);
/* As binary_load(), and fails from the moment that the file is found to have been rewritten. */
bool binary_verify(Binary *binary);
Cfi *binary_cfi(Binary *binary);
const Symbols *binary_symbols(Binary *binary, bool of_variables, bool use_debug);
Description binary_describe(Binary *binary);

/* Never NULL. It holds until the next call. For `exact`, see arch.h. */
const Rule *binary_find_rule(Binary *binary, uint64_t offset, bool exact);

void binary_drop_pages(const Binary *binary);
void binary_drop_caches(Binary *binary);
