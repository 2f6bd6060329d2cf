/* A process's arguments. The first is also taken for its path and its title. */
#include <stdint.h>
#include <string.h>

#include "daemon/collect/invocation.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        _cleanup_free_ char *first = memory_copy(data, size);
        Invocation found = invocation_read("file", first, (const char *) data, size);
        char title[RECORD_TITLE_MAX_BYTES];

        invocation_read("perl", "./script", (const char *) data, size);
        if (strchr(found.started, '/') || strchr(found.script, '/') ||
            strlen(invocation_title("program", false, first, title)) >= sizeof(title))
                abort();
        return 0;
}
