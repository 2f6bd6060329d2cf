#include "client/commands/doctor/packages.h"

#include <fcntl.h>
#include <glob.h>

#include "proto/base/file.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#define DPKG_LISTS "/var/lib/dpkg/info/*.list"
#define LIST_MAX_BYTES (64 * MIB)

void packages_deinit(Packages *packages) {
        table_deinit(&packages->by_path);
        pool_deinit(&packages->names);
}

/* Packages still list as /bin and /lib what has moved into /usr. */
static uint64_t path_hash(const char *path) {
        path = text_after(path, "/usr") ?: path;
        return hash_bytes(path, strlen(path));
}

static void packages_read_list(Packages *packages, const char *list) {
        _cleanup_free_ char *text = NULL;
        const char *name = strrchr(list, '/') + 1;

        if (file_read(AT_FDCWD, list, LIST_MAX_BYTES, &text, NULL) < 0)
                return;

        uint32_t id = pool_add(&packages->names, name, strlen(name) - strlen(".list"));
        for (char *rest = text, *path; (path = strsep(&rest, "\n"));)
                if (!text_after(path, "/usr/share/") && !text_after(path, "/usr/include/"))
                        *(uint32_t *) table_put(&packages->by_path, &(uint64_t){ path_hash(path) }) = id;
}

static void packages_load(Packages *packages) {
        glob_t lists = {};

        packages->loaded = true;
        packages->by_path = TABLE_INIT(uint64_t, uint32_t);
        glob(DPKG_LISTS, GLOB_NOSORT, NULL, &lists);
        for (size_t i = 0; i < lists.gl_pathc; i++)
                packages_read_list(packages, lists.gl_pathv[i]);
        globfree(&lists);
}

/* `package` may end in ":ARCHITECTURE". */
static char *debian_fix(const char *package) {
        /* Packages whose symbols are in the main archive, in one NAME-dbg for each version. */
        static const char *const versioned[] = { "python3." };
        _cleanup_free_ char *name = memory_copy(package, strcspn(package, ":"));

        if (strcmp(name, "libc6") == 0)
                return string_format("apt install libc6-dbg%s", package + strlen(name));
        for (size_t i = 0; i < ELEMENTSOF(versioned); i++) {
                const char *version = text_after(text_after(name, "lib") ?: name, versioned[i]);

                if (version)
                        return string_format("apt install %s%.*s-dbg", versioned[i],
                                             (int) strspn(version, "0123456789"), version);
        }
        return string_format("apt install %s-dbgsym, from the debug archive (debian-debug, or Ubuntu's ddebs); or set "
                             "debuginfod-urls in cpuprofd.conf",
                             name);
}

char *packages_debug_fix(Packages *packages, const char *path, const char *build_id) {
        if (!packages->loaded)
                packages_load(packages);

        const uint32_t *id = table_get(&packages->by_path, &(uint64_t){ path_hash(path) });
        if (id)
                return debian_fix(pool_get(&packages->names, *id));
        if (strlen(build_id) <= 2 || build_id[strspn(build_id, "0123456789abcdef")])
                return string_copy(
                        "do not strip it: without a build ID, only its .gnu_debuglink can name a debug file");

        _cleanup_free_ char *debug = string_format("/usr/lib/debug/.build-id/%.2s/%s.debug", build_id, build_id + 2);
        if (packages->by_path.n == 0 && access("/usr/bin/dnf", X_OK) == 0)
                return string_format("dnf --enablerepo='*debug*' install %s", debug);
        return string_format("do not strip it; or, given the same build unstripped: install -D -m 644 UNSTRIPPED %s",
                             debug);
}
