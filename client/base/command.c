#include "client/base/command.h"

#include <string.h>

#include "proto/base/log.h"
#include "proto/base/macro.h"

int command_fail(const Error *error) {
        static const char *const usage_codes[] = { "usage", "bad-time", "ambiguous-time", "empty-range",
                                                   "reversed-range" };

        log_error("%s", error->message);
        for (size_t i = 0; i < ELEMENTSOF(usage_codes); i++)
                if (strcmp(error->code, usage_codes[i]) == 0)
                        return EXIT_USAGE;
        return EXIT_FAILURE;
}

void command_exit(int status) {
        if (fflush(stdout) != 0 && errno != EPIPE) {
                log_error("cannot write the output: %m");
                status = status ?: EXIT_FAILURE;
        }
        exit(status);
}
