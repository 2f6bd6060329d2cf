#include "daemon/broker/opener/find.h"

#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <linux/magic.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/vfs.h>

#include "proto/base/clock.h"
#include "proto/base/file.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

#define VDSO_MAX_BYTES (64 * KIB)
#define STATUS_MAX_BYTES MIB
/* File times come from a clock that lags by up to a tick. */
#define FILE_CLOCK_LAG_NS (20 * NS_PER_MSEC)

bool request_knows(const OpenRequest *request, FileIdentity identity) {
        for (size_t i = 0; i < request->n_known; i++)
                if (memcmp(&request->known[i], &identity, sizeof(identity)) == 0)
                        return true;
        return false;
}

static const Root *search_root(Search *search) {
        const Root *root = roots_of_origin(search->roots, &search->request->origin);

        if (root)
                search->result.root = root->id;
        return root;
}

static bool is_since_mapping(const Search *search, struct timespec time) {
        return timespec_ns(time) > search->request->origin.time_ns && timespec_ns(time) <= clock_now_ns(CLOCK_REALTIME);
}

/* overlayfs may put the number of the layer in an inode's high bits. */
static bool has_mapped_inode(const Search *search, const Found *found) {
        return (uint32_t) found->status.st_ino == (uint32_t) search->request->origin.inode;
}

/* On overlayfs and btrfs, stat() gives another device than a mapping does. The inode alone is weak proof, so there the
 * file must also be one that the user could read. */
static bool is_mapped_file(const Search *search, const Found *found) {
        const Origin *origin = &search->request->origin;
        struct statfs system;

        if (found->status.st_dev == origin->device)
                return found->status.st_ino == origin->inode;
        return has_mapped_inode(search, found) && fstatfs(found->fd, &system) == 0 &&
               (system.f_type == OVERLAYFS_SUPER_MAGIC || system.f_type == BTRFS_SUPER_MAGIC) &&
               (found->reader == READER_ANY || found->reader == origin->uid || origin->uid == 0);
}

/* While a mapping lasts, its file is what runs, whatever has been done to it. */
static bool try_link(Search *search, const char *path) {
        _cleanup_(found_deinit) Found found = FOUND_NONE;

        if (path_find_magic(path, &found) < 0 || !has_mapped_inode(search, &found) ||
            (search->request->origin.replaced && is_since_mapping(search, found.status.st_mtim)))
                return false;
        search->found = EXCHANGE(found, FOUND_NONE);
        return true;
}

static bool try_range(Search *search, pid_t pid, uint64_t start, uint64_t end) {
        _cleanup_free_ char *path = string_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, start, end);

        return try_link(search, path);
}

static bool try_executable(Search *search, pid_t pid) {
        _cleanup_free_ char *path = string_format("/proc/%d/exe", pid);

        if (!try_link(search, path))
                return false;
        if (is_mapped_file(search, &search->found))
                return true;
        found_deinit(&search->found);
        return false;
}

/* A mapping that mprotect() has split or joined goes by other addresses now. */
static bool try_other_ranges(Search *search, pid_t pid) {
        const Origin *origin = &search->request->origin;
        _cleanup_free_ char *path = string_format("/proc/%d/maps", pid), *line = NULL;
        _cleanup_fclose_ FILE *maps = fopen(path, "re");

        for (size_t size = 0; maps && getline(&line, &size, maps) > 0;) {
                char *dash;
                uint64_t start = strtoull(line, &dash, 16), end = strtoull(dash + 1, NULL, 16);

                if (start < origin->end && end > origin->start && try_range(search, pid, start, end))
                        return true;
        }
        return false;
}

/* Once the mapping is gone, a file that has changed since may be another with the same inode. */
static bool try_root(Search *search, const Root *root, Reason *reason) {
        _cleanup_(found_deinit) Found found = FOUND_NONE;

        if (!root || path_find(root->fd, search->text, true, &found) < 0 || !is_mapped_file(search, &found))
                return false;
        if (is_since_mapping(search, found.status.st_ctim)) {
                *reason = REASON_FILE_CHANGED;
                return false;
        }
        search->result.root = root->id;
        search->found = EXCHANGE(found, FOUND_NONE);
        return true;
}

/* The usual case, in one system call: another run of a program that has not changed. */
static bool is_known_and_unchanged(Search *search) {
        const OpenRequest *request = search->request;
        Found found = FOUND_NONE;

        if (request->n_known == 0 || fstatat(AT_FDCWD, search->text, &found.status, AT_SYMLINK_NOFOLLOW) < 0 ||
            found.status.st_dev != request->origin.device || !request_knows(request, found_identity(&found)) ||
            is_since_mapping(search, found.status.st_ctim))
                return false;
        search->found = found;
        return true;
}

Reason find_mapped_file(Search *search) {
        const Origin *origin = &search->request->origin;
        Reason reason = REASON_FILE_GONE;

        if (is_known_and_unchanged(search))
                return REASON_NONE;

        const Root *root = search_root(search);
        if (!origin->ended &&
            (try_range(search, origin->pid, origin->start, origin->end) ||
             try_range(search, origin->tid, origin->start, origin->end) || try_executable(search, origin->tid)))
                return REASON_NONE;
        if (try_root(search, root, &reason) || (!origin->ended && try_other_ranges(search, origin->tid)))
                return REASON_NONE;
        if (try_root(search, &search->roots->own, &reason) ||
            try_root(search, roots_of_process(search->roots, origin->ppid), &reason))
                return REASON_NONE;

        ARRAY_FOREACH(other, &search->roots->others)
                if (try_root(search, other, &reason))
                        return REASON_NONE;
        return reason;
}

/* Every 64-bit process has the same vDSO as this one. The 32-bit one is to be had only from a process that has it. */
static ssize_t vdso_read(const Origin *origin, char bytes[VDSO_MAX_BYTES]) {
        const ElfW(Ehdr) *own = (const void *) getauxval(AT_SYSINFO_EHDR);
        size_t size = MIN(origin->end - origin->start, VDSO_MAX_BYTES);
        char path[32];

        if (origin->start > UINT32_MAX) {
                size = own ? MIN(own->e_shoff + own->e_shnum * own->e_shentsize, VDSO_MAX_BYTES) : 0;
                return own ? (memcpy(bytes, own, size), (ssize_t) size) : -1;
        }

        snprintf(path, sizeof(path), "/proc/%d/mem", origin->tid);
        _cleanup_close_ int fd = origin->ended ? -1 : open(path, O_RDONLY | O_CLOEXEC);
        ssize_t n = pread(fd, bytes, size, (off_t) origin->start);
        return n >= SELFMAG && memcmp(bytes, ELFMAG, SELFMAG) == 0 ? n : -1;
}

Reason find_vdso(Search *search) {
        _cleanup_free_ char *bytes = memory_new(char, VDSO_MAX_BYTES);
        ssize_t size = vdso_read(&search->request->origin, bytes);
        Found *found = &search->found;

        if (size < 0)
                return REASON_FILE_GONE;

        found->fd = memfd_create("vdso", MFD_CLOEXEC);
        if (fd_write_all(found->fd, bytes, (size_t) size) < 0 || fstat(found->fd, &found->status) < 0)
                return REASON_FILE_UNREADABLE;

        found->status.st_dev = 0;
        found->status.st_ino = search->request->origin.inode;
        found->status.st_ctim = (struct timespec){};
        return REASON_NONE;
}

static bool candidate_is_users(const char *candidate) {
        return candidate[0] == CANDIDATE_NEARBY || candidate[0] == CANDIDATE_IN_CONTAINER;
}

/* A binary's names are shared by all who run it. So a debug file counts only if it belongs to root, or to the
 * binary's owner. */
static bool try_candidate(Search *search, const Root *root, const char *candidate) {
        _cleanup_(found_deinit) Found found = FOUND_NONE;

        if (!root || path_find(root->fd, candidate + 1, true, &found) < 0 || found.status.st_size == 0 ||
            request_knows(search->request, found_identity(&found)))
                return false;
        if (candidate_is_users(candidate) && found.status.st_uid != 0 && found.status.st_uid != search->request->owner)
                return false;
        if (candidate[0] == CANDIDATE_DOWNLOADED)
                found.reader = READER_ANY;

        search->found = EXCHANGE(found, FOUND_NONE);
        search->candidate = candidate;
        return true;
}

Reason find_debug_file(Search *search) {
        const Root *own = &search->roots->own, *root = search_root(search);

        for (const char *candidate = search->text; candidate < search->text + search->text_size;
             candidate += strlen(candidate) + 1)
                if ((candidate_is_users(candidate) && root != own && try_candidate(search, root, candidate)) ||
                    (candidate[0] != CANDIDATE_IN_CONTAINER && try_candidate(search, own, candidate)))
                        return REASON_NONE;
        return REASON_NO_SYMBOLS;
}

/* The last of a process's IDs is the one that it knows itself by. */
static pid_t process_inner_pid(pid_t pid) {
        _cleanup_free_ char *path = string_format("/proc/%d/status", pid), *status = NULL;
        char *line;

        if (file_read(AT_FDCWD, path, STATUS_MAX_BYTES, &status, NULL) < 0 || !(line = strstr(status, "\nNSpid:\t")))
                return 0;
        *strchrnul(line + 1, '\n') = '\0';
        return (pid_t) strtol(strrchr(line, '\t'), NULL, 10);
}

Reason find_perf_map(Search *search) {
        const Origin *origin = &search->request->origin;
        pid_t inner_pid = origin->inner_pid ?: origin->ended ? 0 : process_inner_pid(origin->pid);
        const Root *root = search_root(search);
        char path[32];

        search->result.inner_pid = inner_pid;
        if (!root && (inner_pid == 0 || inner_pid == origin->pid))
                root = &search->roots->own;

        snprintf(path, sizeof(path), "/tmp/perf-%d.map", inner_pid ?: origin->pid);
        int r = root ? path_find(root->fd, path, false, &search->found) : -ENOENT;
        if (r < 0)
                return r == -EINVAL ? REASON_PERF_MAP_REFUSED : REASON_NO_PERF_MAP;
        if (search->found.status.st_uid != origin->uid)
                return REASON_PERF_MAP_REFUSED;

        /* An earlier process with this ID has left it behind. */
        if (timespec_ns(search->found.status.st_mtim) + FILE_CLOCK_LAG_NS < origin->time_ns)
                return REASON_NO_PERF_MAP;
        return REASON_NONE;
}
