/* The parts of the kernel that a function can belong to, and a guess at the part from a function's name. */
#pragma once

typedef enum Category {
        CATEGORY_OTHER, /* nothing is known */
        CATEGORY_SCHEDULER,
        CATEGORY_MEMORY,
        CATEGORY_FILESYSTEM,
        CATEGORY_BLOCK,
        CATEGORY_NETWORK,
        CATEGORY_LOCKING,
        CATEGORY_INTERRUPT,
        CATEGORY_TIMER,
        CATEGORY_SYSCALL,
        CATEGORY_SECURITY,
        CATEGORY_CRYPTO,
        CATEGORY_VIRTUALIZATION,
        CATEGORY_IDLE,
        CATEGORY_PROCESS,
        CATEGORY_IPC,
        CATEGORY_TRACING,
        CATEGORY_DRIVER,
        CATEGORY_LIBRARY,
        CATEGORY_USER, /* not the kernel at all */
        CATEGORY_MAX,
} Category;

const char *category_name(Category category);
/* In any case. CATEGORY_OTHER for a name that is not known. */
Category category_from_name(const char *name);
/* By the prefixes that the kernel's subsystems give their functions. */
Category category_guess(const char *symbol);
