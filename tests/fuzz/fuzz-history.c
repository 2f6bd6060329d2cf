/* A slice's file, through a query and a sum. An input that does not start as a file does is taken for the msgpack
 * inside one, as no mutation would get past the checksum. */
#include <fcntl.h>
#include <zstd.h>

#include "daemon/keep/history/coarsen.h"
#include "daemon/keep/history/history-query.h"
#include "daemon/keep/history/thin.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define START_NS (1772359200 * NS_PER_SEC)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void wrap(const uint8_t *data, size_t size, Bytes *file) {
        _cleanup_free_ char *packed = memory_new(char, ZSTD_compressBound(size));
        uint32_t n = (uint32_t) ZSTD_compress(packed, ZSTD_compressBound(size), data, size, 1);
        uint32_t fields[] = { SLICE_VERSION, 0, n };

        array_append(file, "CPUPHIST", 8);
        array_append(file, fields, sizeof(fields));
        array_append(file, packed, n);
}

static void use(HistoryDir *dir) {
        _cleanup_(profile_freep) Profile *answer = NULL, *full = NULL;
        Error error;

        history_query_run(&(HistoryQuery){ &(Query){ .step_ns = 7 * NS_PER_SEC }, 1, 2 * START_NS }, dir, &answer,
                          &error);
        if (slice_read(dir->dir_fd, dir->catalog.levels[0].items, PART_FULL, &full) < 0)
                return;

        uint64_t user = profile_totals(full, 0).user;
        profile_coarsen(full, 1, false);

        _cleanup_(profile_freep) Profile *thin = profile_thin(full, 2), *summary = profile_summarize(thin);
        if (profile_totals(summary, 0).user != user)
                abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        SliceFile slice = { .first = 1, .last = 1, .start_ns = START_NS, .end_ns = START_NS + 10 * NS_PER_SEC };
        char folder[] = "/dev/shm/cpuprof-XXXXXX", name[SLICE_NAME_MAX_BYTES];
        _cleanup_(history_dir_close) HistoryDir dir = { mkdtemp(folder) ? open(folder, O_RDONLY | O_CLOEXEC) : -1 };
        _cleanup_free_ char *text = memory_copy(data, size);
        _cleanup_(array_cleanup) Bytes file = {};

        slice_from_name(text, &(SliceFile){});
        if (text[0] == 'C')
                array_append(&file, data, size);
        else
                wrap(data, size, &file);
        if (slice_write(dir.dir_fd, &slice, &file) < 0)
                abort();
        catalog_add(&dir.catalog, &slice);
        use(&dir);

        unlinkat(dir.dir_fd, slice_name(&slice, name), 0);
        rmdir(folder);
        return 0;
}
