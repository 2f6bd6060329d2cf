/* Why a frame has no name, or a stack no root. Profiles hold the codes, so a code keeps its meaning for good. */
#pragma once

typedef enum Reason {
        REASON_NONE,
        REASON_NO_SYMBOLS,
        REASON_NO_MAPPING,
        REASON_STACK_TOO_LARGE,
        REASON_OVERLOAD,
        REASON_MAX,
} Reason;

typedef struct ReasonInfo {
        const char *code, *message, *fix;
} ReasonInfo;

const ReasonInfo *reason_info(Reason reason);
/* NULL for a code from a later release. */
const ReasonInfo *reason_find(const char *code);
