/* Which of an interpreter's arguments names what it runs. History keeps that name where it keeps no command lines, so
 * program text and the values of options must never be taken for it. */
#pragma once

#include <stddef.h>

/* The script, module, jar or main class, within one of the `n` arguments that follow the program's own name. NULL if
 * the program is no interpreter, if it runs none, or if that is in doubt. */
const char *script_find(const char *program, const char *const *arguments, size_t n);
