/* The files of container runtimes. */
#include <stdint.h>
#include <string.h>

#include "daemon/resolver/container.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        _cleanup_free_ char *text = memory_copy(data, size);
        ContainerNames names = {};

        container_names_parse(&names, "ab", text);
        for (ContainerField field = 0; field < CONTAINER_FIELDS; field++)
                if (!memchr(names.of[field], 0, sizeof(names.of[field])))
                        abort();
        return 0;
}
