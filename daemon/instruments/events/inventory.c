#include "daemon/instruments/events/inventory.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <sys/syscall.h>

#include "proto/base/file.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

#define TRACEPOINT_LIST_MAX_BYTES (4 * MIB)

void inventory_deinit(Inventory *inventory) {
        if (EXCHANGE(inventory->has_tracefs, false))
                closep(&inventory->tracefs_fd);
}

void names_deinit(Names *names) {
        ARRAY_FOREACH(name, names)
                free(*name);
        array_deinit(names);
}

bool name_is_plain(const char *name) {
        return *name && *name != '.' &&
               !name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.")];
}

static int compare_names(const void *a, const void *b) {
        return strcmp(*(char *const *) a, *(char *const *) b);
}

/* A name with a dot, such as "energy-pkg.unit", describes another. */
static Names list_folder(const char *path) {
        DIR *folder = opendir(path);
        Names names = {};

        if (!folder)
                return names;
        for (const struct dirent *entry; (entry = readdir(folder));)
                if (!strchr(entry->d_name, '.'))
                        array_push(&names, string_copy(entry->d_name));
        closedir(folder);
        array_sort(&names, compare_names);
        return names;
}

Names inventory_pmus(const Inventory *inventory) {
        return list_folder(inventory->pmus_path);
}

Names inventory_pmu_events(const Inventory *inventory, const char *pmu) {
        _cleanup_free_ char *path = string_format("%s/%s/events", inventory->pmus_path, pmu);

        return list_folder(path);
}

char *inventory_read_pmu(const Inventory *inventory, const char *pmu, const char *folder, const char *name) {
        _cleanup_free_ char *path = string_format("%s/%s/%s/%s", inventory->pmus_path, pmu, folder, name);
        char *line;

        return name_is_plain(pmu) && name_is_plain(name) && file_read_line(path, &line) == 0 ? line : NULL;
}

Names inventory_core_pmus(const Inventory *inventory) {
        _cleanup_(names_deinit) Names pmus = inventory_pmus(inventory);
        Names cores = {};

        ARRAY_FOREACH(pmu, &pmus) {
                _cleanup_free_ char *cpus = inventory_read_pmu(inventory, *pmu, ".", "cpus");

                if (cpus || strcmp(*pmu, "cpu") == 0)
                        array_push(&cores, TAKE_PTR(*pmu));
        }
        return cores;
}

/* A mount that is attached nowhere: only its descriptor reaches it, and it goes when that is closed. */
static int tracefs_mount_privately(void) {
        _cleanup_close_ int context_fd = (int) syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);

        if (context_fd < 0 || syscall(SYS_fsconfig, context_fd, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
                return -1;
        return (int) syscall(SYS_fsmount, context_fd, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
}

static int tracefs_open(const char *path) {
        _cleanup_close_ int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

        return fd >= 0 && faccessat(fd, "events", F_OK, AT_EACCESS) == 0 ? TAKE_FD(fd) : -1;
}

static bool inventory_open_tracefs(Inventory *inventory) {
        if (inventory->has_tracefs)
                return true;

        int fd = tracefs_open(inventory->tracefs_path ?: "/sys/kernel/tracing");
        inventory->tracefs_fd = fd < 0 && !inventory->tracefs_path ? tracefs_mount_privately() : fd;
        return inventory->has_tracefs = inventory->tracefs_fd >= 0;
}

Names inventory_tracepoints(Inventory *inventory) {
        _cleanup_free_ char *text = NULL;
        Names names = {};

        if (!inventory_open_tracefs(inventory) ||
            file_read(inventory->tracefs_fd, "available_events", TRACEPOINT_LIST_MAX_BYTES, &text, NULL) < 0)
                return names;
        for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line;)
                array_push(&names, string_copy(line));
        array_sort(&names, compare_names);
        return names;
}

int inventory_find_tracepoint(Inventory *inventory, const char *system, const char *name) {
        _cleanup_free_ char *path = string_format("events/%s/%s/id", system, name), *text = NULL;

        /* Those of "ftrace" are the tracer's own records, and one of them hooks every function of the kernel. */
        if (!name_is_plain(system) || !name_is_plain(name) || strcmp(system, "ftrace") == 0)
                return -ENOENT;
        if (!inventory_open_tracefs(inventory))
                return -ENODEV;
        if (file_read(inventory->tracefs_fd, path, KIB, &text, NULL) < 0)
                return -ENOENT;
        return (int) (strtoul(text, NULL, 10) & INT32_MAX);
}
