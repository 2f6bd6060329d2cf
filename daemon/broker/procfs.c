#include "daemon/broker/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "proto/base/clock.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"
#include "proto/base/parse.h"
#include "proto/base/text.h"

#define MAPS_MAX_BYTES (32 * MIB)
#define SMALL_FILE_MAX_BYTES (1 * MIB)
#define PF_KTHREAD 0x200000

/* Fields of /proc/PID/stat, numbered as in proc(5). */
enum {
        STAT_STATE = 3,
        STAT_PPID = 4,
        STAT_FLAGS = 9,
        STAT_START_TIME = 22,
        STAT_ENV_END = 51,
};

int procfs_check(Error *error) {
        char link[32] = "";

        if (readlink("/proc/self", link, sizeof(link) - 1) < 0 || strtol(link, NULL, 10) != getpid())
                return error_set(error, ENOENT, "unsupported",
                                 "/proc is not that of this PID namespace: mount a new one (unshare --mount-proc), or "
                                 "run cpuprofd in the host's PID namespace");
        return 0;
}

static void list_numbers(const char *path, PidList *numbers) {
        DIR *folder = opendir(path);
        uint64_t number;

        if (!folder)
                return;
        for (const struct dirent *entry; (entry = readdir(folder));)
                if (parse_number(entry->d_name, 1, UINT32_MAX, &number) == 0)
                        array_push(numbers, (uint32_t) number);
        closedir(folder);
}

void procfs_list(PidList *pids) {
        list_numbers("/proc", pids);
}

void procfs_list_threads(uint32_t pid, PidList *tids) {
        _cleanup_free_ char *path = string_format("/proc/%u/task", pid);

        list_numbers(path, tids);
}

/* The file's text, or "". */
static char *read_text(int dir_fd, const char *name, size_t max_bytes) {
        char *text;

        return file_read(dir_fd, name, max_bytes, &text, NULL) == 0 ? text : string_copy("");
}

uint32_t procfs_cgroup_hierarchy(void) {
        _cleanup_free_ char *text = read_text(AT_FDCWD, "/proc/self/cgroup", SMALL_FILE_MAX_BYTES);
        uint32_t systemd = 0, cpu = 0;

        for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;) {
                uint32_t number = (uint32_t) strtoul(line, &line, 10);

                /* A version 2 hierarchy that is mounted but not used leaves every process in its root. */
                if (number == 0 && (strcmp(line, "::/") != 0 || access("/sys/fs/cgroup/unified", F_OK) == 0))
                        return 0;
                if (text_after(line, ":name=systemd:"))
                        systemd = number;
                if (text_after(line, ":cpu:") || text_after(line, ":cpu,"))
                        cpu = number;
        }
        return systemd ?: cpu;
}

static char *read_cgroup(int dir_fd, uint32_t hierarchy) {
        _cleanup_free_ char *text = read_text(dir_fd, "cgroup", SMALL_FILE_MAX_BYTES);

        for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;)
                if (strtoul(line, &line, 10) == hierarchy && *line && (line = strchr(line + 1, ':')))
                        return string_copy(line + 1);
        return string_copy("/");
}

static int read_stat(int dir_fd, ProcfsProcess *process, bool *ret_zombie, uint64_t *ret_env_end) {
        _cleanup_free_ char *text = read_text(dir_fd, "stat", SMALL_FILE_MAX_BYTES);
        char *open = strchr(text, '('), *rest = strrchr(text, ')');

        if (!open || !rest || !rest[1])
                return -ESRCH;
        process->comm = memory_copy(open + 1, (size_t) (rest - open - 1));
        rest += 2;
        for (int number = STAT_STATE; rest && number <= STAT_ENV_END; number++) {
                const char *field = strsep(&rest, " ");
                uint64_t value = strtoull(field, NULL, 10);

                if (number == STAT_STATE)
                        *ret_zombie = *field == 'Z';
                else if (number == STAT_PPID)
                        process->ppid = (uint32_t) value;
                else if (number == STAT_FLAGS)
                        process->kernel_thread = value & PF_KTHREAD;
                else if (number == STAT_START_TIME)
                        process->start_ns = value * (NS_PER_SEC / (uint64_t) sysconf(_SC_CLK_TCK));
                else if (number == STAT_ENV_END)
                        *ret_env_end = value;
        }
        return 0;
}

/* Reads the real, effective and saved IDs after `label`. Returns whether they agree. */
static bool status_ids(const char *status, const char *label, uint32_t *ret_effective) {
        const char *found = strstr(status, label);
        unsigned long ids[3];

        if (!found)
                return false;

        char *rest = (char *) found + strlen(label);
        for (size_t i = 0; i < ELEMENTSOF(ids); i++)
                ids[i] = strtoul(rest, &rest, 10);
        *ret_effective = (uint32_t) ids[1];
        return ids[0] == ids[1] && ids[1] == ids[2];
}

/* By the same rule as the BPF program. The files of a process that is not dumpable belong to root. */
static void read_owner(int dir_fd, ProcfsProcess *process) {
        _cleanup_free_ char *status = read_text(dir_fd, "status", SMALL_FILE_MAX_BYTES);
        struct stat file;
        uint32_t gid;

        if (status_ids(status, "\nUid:", &process->uid) && status_ids(status, "\nGid:", &gid) &&
            strstr(status, "\nCapPrm:\t0000000000000000\n") && fstatat(dir_fd, "status", &file, 0) == 0 &&
            file.st_uid == process->uid)
                process->owner = process->uid;
}

uint32_t procfs_owner(int dir_fd) {
        ProcfsProcess process = {};

        read_owner(dir_fd, &process);
        return process.owner;
}

char *cmdline_join(const char *arguments, size_t size, bool truncated) {
        while (size > 0 && arguments[size - 1] == 0)
                size--;

        char *line = memcpy(memory_resize(NULL, size + sizeof("..."), 1), arguments, size);
        for (char *gap = line; (gap = memchr(gap, 0, (size_t) (line + size - gap)));)
                *gap = ' ';
        strcpy(line + size, truncated ? "..." : "");
        return line;
}

static void read_arguments(int dir_fd, ProcfsProcess *process) {
        _cleanup_close_ int fd = openat(dir_fd, "cmdline", O_RDONLY | O_CLOEXEC);
        char arguments[RECORD_CMDLINE_MAX_BYTES + 1];
        size_t size = fd < 0 ? 0 : (size_t) MAX(read(fd, arguments, sizeof(arguments)), 0);

        process->arguments_bytes = MIN(size, sizeof(arguments) - 1);
        process->arguments = memory_copy(arguments, process->arguments_bytes);
        process->cmdline = cmdline_join(arguments, process->arguments_bytes, size == sizeof(arguments));
}

/* The kernel has put it right after the environment, where no title reaches. */
static char *read_exec_path(int dir_fd, uint64_t env_end) {
        _cleanup_close_ int fd = env_end ? openat(dir_fd, "mem", O_RDONLY | O_CLOEXEC) : -1;
        char path[PATH_MAX];
        ssize_t size = fd < 0 ? 0 : pread(fd, path, sizeof(path), (off_t) env_end);

        return string_copy(size > 0 && memchr(path, 0, (size_t) size) ? path : "");
}

static char *read_executable(int dir_fd) {
        char path[PATH_MAX];

        return memory_copy(path, (size_t) MAX(readlinkat(dir_fd, "exe", path, sizeof(path)), 0));
}

/* A process whose main thread has exited shows its memory only through the others. */
static uint32_t find_living_thread(uint32_t pid) {
        _cleanup_(array_cleanup) PidList tids = {};

        procfs_list_threads(pid, &tids);
        ARRAY_FOREACH(tid, &tids)
                if (*tid != pid)
                        return *tid;
        return pid;
}

int procfs_open(uint32_t pid) {
        char path[32];

        snprintf(path, sizeof(path), "/proc/%u", pid);
        return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int procfs_read(uint32_t pid, uint32_t cgroup_hierarchy, ProcfsProcess *ret) {
        _cleanup_close_ int dir_fd = procfs_open(pid);
        uint64_t env_end = 0;
        bool zombie = false;

        *ret = (ProcfsProcess){ .tid = (pid_t) pid };
        if (dir_fd < 0 || read_stat(dir_fd, ret, &zombie, &env_end) < 0)
                return -ESRCH;
        if (zombie) {
                ret->tid = (pid_t) find_living_thread(pid);
                close(EXCHANGE(dir_fd, procfs_open((uint32_t) ret->tid)));
        }
        if (ret->kernel_thread)
                closep(&dir_fd);

        read_owner(dir_fd, ret);
        ret->executable = read_executable(dir_fd);
        read_arguments(dir_fd, ret);
        ret->exec_path = read_exec_path(dir_fd, env_end);
        ret->cgroup = read_cgroup(dir_fd, cgroup_hierarchy);
        ret->maps = read_text(dir_fd, "maps", MAPS_MAX_BYTES);
        return 0;
}

void procfs_process_deinit(ProcfsProcess *process) {
        free(process->comm);
        free(process->executable);
        free(process->cmdline);
        free(process->arguments);
        free(process->exec_path);
        free(process->cgroup);
        free(process->maps);
}

/* A line is "START-END rwxp OFFSET MAJOR:MINOR INODE   PATH". */
MapsLine procfs_take_mapping(char **rest) {
        char *line = strsep(rest, "\n") ?: "";
        uint64_t start = strtoull(line, &line, 16), end = *line ? strtoull(line + 1, &line, 16) : 0;

        if (strnlen(line, 6) < 6)
                return (MapsLine){};

        MapsLine taken = { .executable = line[3] == 'x', .event = { .start = start, .size_bytes = end - start } };
        taken.is_private = line[4] == 'p';
        taken.event.offset = strtoull(line + 6, &line, 16);

        unsigned major = (unsigned) strtoul(line, &line, 16);
        taken.event.device = makedev(major, *line ? (unsigned) strtoul(line + 1, &line, 16) : 0);
        taken.event.inode = strtoull(line, &line, 10);
        taken.event.path = line + strspn(line, " ");
        return taken;
}

static bool maps_line_is_anonymous(const MapsLine *line) {
        return line->event.path && (!*line->event.path || text_after(line->event.path, "/anon_hugepage"));
}

/* Code that was moved onto huge pages is an anonymous hole in its file's mappings. Returns the neighbour that tells
 * which part of the file it is, or NULL. */
static const MapEvent *maps_hole_neighbour(const MapsLine *before, const MapEvent *hole, const MapsLine *after) {
        const MapEvent *low = &before->event, *high = &after->event;
        bool within =
                low->inode && low->inode == high->inode && low->device == high->device && high->offset > low->offset;

        if (after->executable && high->inode && high->start == hole->start + hole->size_bytes &&
            high->offset >= hole->size_bytes && (within || high->offset == hole->size_bytes))
                return high;
        if (within && ((before->executable && low->start + low->size_bytes == hole->start) ||
                       high->start - high->offset == low->start - low->offset))
                return low;
        return NULL;
}

bool procfs_next_mapping(MapsCursor *cursor, MapEvent *ret) {
        while (cursor->rest || cursor->next.event.path) {
                MapsLine before = EXCHANGE(cursor->current, cursor->next);
                const MapEvent *neighbour;

                cursor->next = procfs_take_mapping(&cursor->rest);
                if (!cursor->current.executable)
                        continue;

                *ret = cursor->current.event;
                if (maps_line_is_anonymous(&cursor->current) && !maps_line_is_anonymous(&cursor->next) &&
                    (neighbour = maps_hole_neighbour(&before, ret, &cursor->next))) {
                        ret->offset = neighbour->offset + (ret->start - neighbour->start);
                        ret->device = neighbour->device;
                        ret->inode = neighbour->inode;
                        ret->path = neighbour->path;
                }
                return true;
        }
        return false;
}
