#include "proto/reason.h"

#include <string.h>

static const ReasonInfo reasons[REASON_MAX] = {
        [REASON_NONE] = { "", "", "" },
        [REASON_NO_SYMBOLS] = { "no-symbols", "the file has no symbol for this code",
                                "install its debug package, or keep the symbols when building it" },
        [REASON_NO_MAPPING] = { "no-mapping", "the address is in no known mapping", "" },
        [REASON_STACK_TOO_LARGE] = { "stack-too-large", "the stack is larger than a sample can hold", "" },
        [REASON_OVERLOAD] = { "overload", "the daemon fell behind, so the stack was not copied",
                              "lower the frequency" },
};

const ReasonInfo *reason_info(Reason reason) {
        return &reasons[reason];
}

const ReasonInfo *reason_find(const char *code) {
        for (Reason reason = REASON_NONE + 1; reason < REASON_MAX; reason++)
                if (strcmp(reasons[reason].code, code) == 0)
                        return &reasons[reason];
        return NULL;
}
