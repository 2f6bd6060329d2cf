/* What a process is called, from the path that was given to exec and from its arguments. Its first argument is only
 * believed where the kernel wrote it: a process can put anything there, secrets too. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

#include "bpf/record.h"

typedef struct Invocation {
        char started[NAME_MAX + 1], script[NAME_MAX + 1]; /* as in a Process; "" if not known */
        bool is_retitled;                                 /* the arguments look as if a title is written over them */
} Invocation;

/* `file` is the name of the program's file. Each argument ends in NUL, and one that does not is ignored. */
Invocation invocation_read(const char *file, const char *path, const char *arguments, size_t size);

/* The title of a process whose first argument is now `first`; or "", if that is still the one in its `cmdline`. */
const char *invocation_title(const char *cmdline, bool is_retitled, const char *first,
                             char buffer[static RECORD_TITLE_MAX_BYTES]);
