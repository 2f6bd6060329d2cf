#include "daemon/instruments/heap/placement.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "bpf/heap/record.h"
#include "daemon/broker/procfs.h"
#include "daemon/broker/subprocess.h"
#include "daemon/channel/allocators.h"
#include "proto/base/clock.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"

#define MAPS_MAX_BYTES (16 * MIB)

typedef struct MappedFile {
        int fd; /* O_PATH */
        FileIdentity identity;
} MappedFile;

typedef ARRAY(MappedFile) MappedFiles;

static void mapped_files_deinit(MappedFiles *files) {
        ARRAY_FOREACH(file, files)
                close(file->fd);
        array_deinit(files);
}

static bool files_hold(const MappedFiles *files, const struct stat *status) {
        ARRAY_FOREACH(file, files)
                if (file->identity.device == status->st_dev && file->identity.inode == status->st_ino)
                        return true;
        return false;
}

static void files_add(MappedFiles *files, int proc_fd, const char *link) {
        _cleanup_close_ int fd = openat(proc_fd, link, O_PATH | O_CLOEXEC);
        struct stat status;

        if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && !files_hold(files, &status))
                array_push(files, (MappedFile){ TAKE_FD(fd),
                                                { status.st_dev, status.st_ino, (uint64_t) status.st_size,
                                                  (uint64_t) status.st_ctim.tv_sec * NS_PER_SEC +
                                                          (uint64_t) status.st_ctim.tv_nsec } });
}

/* The program comes first. */
static MappedFiles files_list(int proc_fd) {
        _cleanup_free_ char *maps = NULL;
        MappedFiles files = {};

        files_add(&files, proc_fd, "exe");
        if (file_read(proc_fd, "maps", MAPS_MAX_BYTES, &maps, NULL) < 0)
                return files;
        for (char *rest = maps; files.n < PLACEMENT_FILES_MAX;) {
                MapsLine line = procfs_take_mapping(&rest);
                char link[64];

                if (!line.event.size_bytes)
                        break;
                snprintf(link, sizeof(link), "map_files/%" PRIx64 "-%" PRIx64, line.event.start,
                         line.event.start + line.event.size_bytes);
                if (line.executable && line.is_private && line.event.inode)
                        files_add(&files, proc_fd, link);
        }
        return files;
}

static int sites_ask(int resolver_fd, int path_fd, AllocatorSites *ret_sites) {
        _cleanup_free_ char *path = string_format("/proc/self/fd/%d", path_fd);
        _cleanup_close_ int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
        int pair[2];

        if (fd < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
                return -errno;

        _cleanup_close_ int ours = pair[0];
        pid_t pid = subprocess_spawn((char *[]){ "cpuprof-resolver", ALLOCATORS_OPTION, NULL },
                                     (int[]){ pair[1], fd, resolver_fd }, 3);
        close(pair[1]);
        if (pid < 0)
                return pid;

        ssize_t size = TEMP_FAILURE_RETRY(recv(ours, ret_sites, sizeof(*ret_sites), 0));
        kill(pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
        return size != sizeof(*ret_sites) ? -EBADMSG : ret_sites->n > ALLOCATOR_SITES_MAX ? -E2BIG : 0;
}

/* Few files have an allocator, and a server's workers all map the same ones. */
static int sites_find(const PlacementShared *shared, const MappedFile *file, AllocatorSites *ret_sites) {
        const bool *has_runtime = table_get(shared->plain_files, &file->identity);

        *ret_sites = (AllocatorSites){ .has_runtime = has_runtime && *has_runtime };
        if (has_runtime)
                return 0;

        int r = sites_ask(shared->resolver_fd, file->fd, ret_sites);
        if (r >= 0 && ret_sites->n == 0 && shared->plain_files->n < PLACEMENT_PLAIN_FILES_MAX)
                *(bool *) table_put(shared->plain_files, &file->identity) = ret_sites->has_runtime;
        return r;
}

/* The folder does not pass to the next process with this number. */
static bool placement_is_allowed(const Placement *placement, int proc_fd) {
        struct heap_member member;

        return bpf_map_lookup_elem(placement->shared.members_fd, &placement->pid, &member) == 0 &&
               member.stream == placement->shared.stream &&
               access_allows(&placement->shared.access, procfs_owner(proc_fd)) &&
               faccessat(proc_fd, "status", F_OK, 0) == 0;
}

/* The kernel reads the file while it keeps every process from forking, so a user's file system must not serve it. */
static int file_probe(Placement *placement, int proc_fd, const MappedFile *file) {
        uint64_t cookies[ALLOCATOR_SITES_MAX];
        AllocatorSites sites;
        struct statfs system;
        int r;

        if (fstatfs(file->fd, &system) < 0 ||
            (system.f_type == FUSE_SUPER_MAGIC && placement->shared.access.owner != OWNER_ANY))
                return -EREMOTE;
        if ((r = sites_find(&placement->shared, file, &sites)) < 0)
                return r;
        placement->has_runtime |= sites.has_runtime != 0;
        if (placement->n_sites + sites.n > placement->max_sites)
                return -E2BIG;
        if (sites.n == 0 || !placement_is_allowed(placement, proc_fd))
                return 0;
        placement->n_sites += sites.n;
        for (size_t i = 0; i < sites.n; i++)
                cookies[i] = HEAP_COOKIE(placement->shared.stream, sites.kinds[i] % SITE_MARKER);
        return uprobes_place(&placement->uprobes, placement->shared.program, file->fd, (pid_t) placement->pid,
                             sites.offsets, cookies, sites.n);
}

/* The library stands in for every allocator but those of the program itself, whose symbols come before its own. */
void placement_run(Placement *placement) {
        _cleanup_close_ int proc_fd = procfs_open(placement->pid);
        struct stat library;

        if (proc_fd < 0 || !placement_is_allowed(placement, proc_fd))
                return;

        _cleanup_(mapped_files_deinit) MappedFiles files = files_list(proc_fd);
        placement->n_files = files.n;
        placement->has_library = (placement->expects_library && files.n > 1) ||
                                 (fstat(placement->shared.library_fd, &library) == 0 && files_hold(&files, &library));
        if (placement->lacks_marker && (placement->expects_library || placement->has_library))
                placement->error = uprobes_place(&placement->marker, placement->shared.program,
                                                 placement->shared.library_fd, 0, &placement->shared.marker_offset,
                                                 &(uint64_t){ HEAP_COOKIE(placement->shared.stream, SITE_MARKER) }, 1);
        for (size_t i = 0; i < files.n && (i == 0 || !placement->has_library); i++)
                placement->error = file_probe(placement, proc_fd, &files.items[i]) ?: placement->error;
        if (!placement_is_allowed(placement, proc_fd))
                uprobes_remove(&placement->uprobes);
}
