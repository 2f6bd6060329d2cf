/* What tells a function from others of its name. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The strings are borrowed. All but the first may be NULL. */
typedef struct Function {
        const char *symbol; /* as the linker has it; for want of that, as the source has it, with its scopes */
        const char *file;
        bool is_local;

        /* From DWARF. */
        const char *source_name; /* without scopes, but with a template's arguments */
        uint32_t line, column;
} Function;
