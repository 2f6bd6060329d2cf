#include "daemon/broker/target.h"

#include <fcntl.h>
#include <inttypes.h>

#include "daemon/broker/opener/path.h"
#include "proto/base/clock.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

#define SIGNATURE_MAX_BYTES 64

void target_deinit(Target *target) {
        closep(&target->memory_fd);
        closep(&target->dir_fd);
}

static bool target_finds_signature(const Target *target, int fd, uint64_t offset) {
        size_t size = strlen(target->signature) + 1;
        char found[SIGNATURE_MAX_BYTES];

        return pread(fd, found, MIN(size, sizeof(found)), (off_t) offset) == (ssize_t) size &&
               memcmp(found, target->signature, size) == 0;
}

/* It must be in the file itself: whoever can send a process text can put it in its memory, or in a log that it shares.
 */
static bool target_maps_signature(const Target *target, pid_t tid, const MapsLine *line) {
        const MapEvent *mapping = &line->event;
        uint64_t offset = target->signature_address - mapping->start;
        _cleanup_(found_deinit) Found found = FOUND_NONE;

        if (offset >= mapping->size_bytes || !line->is_private)
                return false;

        _cleanup_free_ char *path = string_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, mapping->start,
                                                  mapping->start + mapping->size_bytes);
        _cleanup_close_ int fd = path_find_magic(path, &found) < 0 ? -1 : found_open(&found);
        return target_finds_signature(target, fd, mapping->offset + offset);
}

/* The vDSO tells this exec from a later one of the same program. */
static bool target_has_mappings(const Target *target, const ProcfsProcess *process) {
        bool has_runtime = false, has_vdso = !target->vdso_address;
        char *rest = process->maps;

        for (MapsLine line; (line = procfs_take_mapping(&rest)).event.path;) {
                has_runtime |= target_maps_signature(target, process->tid, &line);
                has_vdso |= line.event.start == target->vdso_address && strcmp(line.event.path, "[vdso]") == 0;
        }
        return has_runtime && has_vdso;
}

/* A process that had the ID at the sample, and has it after the opening, had it in between. */
static bool target_check(const Target *target, uint32_t owner) {
        _cleanup_(procfs_process_deinit) ProcfsProcess process = {};

        return procfs_read(target->task.pid, 0, &process) == 0 &&
               target->task.start_ns - process.start_ns < NS_PER_SEC / (uint64_t) sysconf(_SC_CLK_TCK) &&
               (owner == 0 || process.owner == owner) && target_has_mappings(target, &process) &&
               target_finds_signature(target, target->memory_fd, target->signature_address);
}

static bool target_open(Target *target, uint32_t tid, uint32_t owner) {
        _cleanup_free_ char *path = string_format("/proc/%u/task/%u", target->task.pid, tid);

        target->dir_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        target->memory_fd = openat(target->dir_fd, "mem", O_RDONLY | O_CLOEXEC);
        if (target->memory_fd < 0 || !target_check(target, owner))
                target_deinit(target);
        return target->memory_fd >= 0;
}

/* The files of a process that has made itself undumpable belong to root. */
static bool target_belongs_to(const Target *target, uint32_t owner) {
        struct stat status;

        return owner == 0 || (fstatat(target->dir_fd, "mem", &status, 0) == 0 && status.st_uid == owner);
}

/* How many blocks from the first on can be read at once, as they follow each other in one page. */
static size_t blocks_count_adjacent(const uint64_t *blocks, size_t n_blocks) {
        size_t n = 1;

        while (n < n_blocks && blocks[n] == blocks[n - 1] + MEMORY_BLOCK_BYTES && blocks[n] % (4 * KIB) != 0)
                n++;
        return n;
}

/* The main thread may have exited. The kernel gives an error for an address that is not mapped, and no bytes at all for
 * memory that has gone. */
void target_read(Target *target, const MemoryRequest *request, MemoryAnswer *answer) {
        answer->outcome = MEMORY_GONE;
        if (target->memory_fd < 0 && !target_open(target, target->task.pid, request->owner) &&
            !target_open(target, target->task.tid, request->owner))
                return;

        for (size_t i = 0, n; i < request->n_blocks; i += n) {
                n = blocks_count_adjacent(request->blocks + i, request->n_blocks - i);

                ssize_t size =
                        pread(target->memory_fd, answer->blocks[i], n * MEMORY_BLOCK_BYTES, (off_t) request->blocks[i]);
                if (size == 0)
                        return;
                if (size == (ssize_t) (n * MEMORY_BLOCK_BYTES))
                        answer->readable |= ((UINT64_C(1) << n) - 1) << i;
        }
        if (target_belongs_to(target, request->owner))
                answer->outcome = MEMORY_GRANTED;
}
