/* Why a frame has no name, or a stack no root. Profiles hold the codes, so a code keeps its meaning for good. */
#pragma once

typedef enum Reason {
        REASON_NONE,
        REASON_NO_SYMBOLS,
        REASON_NO_KERNEL_SYMBOL,
        REASON_NO_MAPPING,
        REASON_NO_PERF_MAP,
        REASON_NOT_IN_PERF_MAP,
        REASON_PERF_MAP_REFUSED,
        REASON_FILE_GONE,
        REASON_FILE_CHANGED,
        REASON_FILE_UNREADABLE,
        REASON_FILE_CORRUPT,
        REASON_FILE_STALLED,
        REASON_NOT_YET_NAMED,
        REASON_RUNTIME_UNSUPPORTED,
        REASON_RUNTIME_UNREAD,
        REASON_TOO_MANY_NAMES,
        REASON_NO_UNWIND_TABLES,
        REASON_BAD_FRAME,
        REASON_STACK_NOT_COPIED,
        REASON_STACK_TOO_LARGE,
        REASON_OVERLOAD,
        REASON_MAX,
} Reason;

/* A code that starts with "-" follows the name of a runtime. */
typedef struct ReasonInfo {
        const char *code, *message, *fix;
} ReasonInfo;

const ReasonInfo *reason_info(Reason reason);
/* The whole code, to be freed. `placeholder` is "[RUNTIME]". */
char *reason_code(Reason reason, const char *placeholder);
/* NULL for a code from a later release. */
const ReasonInfo *reason_find(const char *code);
