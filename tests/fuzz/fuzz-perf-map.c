/* A perf map that grows in two steps must give the same names as one that is read whole. */
#include <string.h>

#include "daemon/resolver/runtimes/perf-map.h"
#include "tests/fuzz/memory-file.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
        int fd = memory_file(bytes, size / 2);
        PerfMap *grown = perf_map_new(fd), *whole = perf_map_new(memory_file(bytes, size));

        perf_map_update(grown);
        if (pwrite(fd, bytes, size, 0) != (ssize_t) size)
                abort();
        perf_map_update(grown);
        perf_map_update(whole);

        for (uint64_t address = 0; address < 0x100; address += 0xf) {
                char one[NAME_MAX_BYTES], other[NAME_MAX_BYTES];

                if (perf_map_find(grown, address, one) != perf_map_find(whole, address, other) ||
                    strcmp(one, other) != 0)
                        abort();
        }
        perf_map_free(grown);
        perf_map_free(whole);
        return 0;
}
