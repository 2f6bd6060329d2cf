#include "daemon/resolver/fetch.h"

#include <dirent.h>
#include <elfutils/debuginfod.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "daemon/resolver/sandbox.h"
#include "proto/base/array.h"
#include "proto/base/library.h"
#include "proto/base/macro.h"

#define CACHE_MAX_BYTES (2048 * MIB)
#define DOWNLOAD_MAX_BYTES (1024 * MIB)
#define DOWNLOAD_MAX_SECONDS 600
/* Charged for each folder, as the library also makes one for a file that the server lacks. */
#define FOLDER_BYTES (64 * KIB)

DEFINE_CLEANUP(DIR *, closedir)

/* The library keeps a folder for each build ID. */
typedef struct Download {
        char name[NAME_MAX + 1];
        time_t time;
        uint64_t size_bytes;
} Download;

static int download_compare_newest(const void *a, const void *b) {
        return COMPARE(((const Download *) b)->time, ((const Download *) a)->time);
}

/* Adds up the sizes of the files in a download's folder, and if asked removes them. */
static bool download_visit(int cache_fd, Download *download, bool remove) {
        int fd = openat(cache_fd, download->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        _cleanup_(closedirp) DIR *folder = fd < 0 ? NULL : fdopendir(fd);
        struct stat status;

        for (const struct dirent *entry; folder && (entry = readdir(folder));) {
                if (fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 || S_ISDIR(status.st_mode))
                        continue;
                download->size_bytes += (uint64_t) status.st_size;
                download->time = MAX(download->time, status.st_ctime);
                if (remove)
                        unlinkat(fd, entry->d_name, 0);
        }
        return folder && (!remove || unlinkat(cache_fd, download->name, AT_REMOVEDIR) == 0);
}

void fetch_prune_cache(const char *cache_dir, uint64_t max_bytes) {
        _cleanup_(closedirp) DIR *cache = opendir(cache_dir);
        _cleanup_(array_cleanup) ARRAY(Download) downloads = {};
        uint64_t total_bytes = 0;

        if (!cache)
                return;

        for (const struct dirent *entry; (entry = readdir(cache));) {
                Download download = { .size_bytes = FOLDER_BYTES };

                strcpy(download.name, entry->d_name);
                if (download.name[0] != '.' && download_visit(dirfd(cache), &download, false))
                        array_push(&downloads, download);
        }

        array_sort(&downloads, download_compare_newest);
        ARRAY_FOREACH(download, &downloads) {
                total_bytes += download->size_bytes;
                if (total_bytes > max_bytes)
                        download_visit(dirfd(cache), download, true);
        }
}

/* The library is loaded only here, as with curl and TLS it would add megabytes to every other process. */
static int download(const char *build_id) {
        void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);

        if (!library)
                return -ELIBACC;

        debuginfod_client *client = LIBRARY_CALL(library, debuginfod_begin, );
        return client ? LIBRARY_CALL(library, debuginfod_find_debuginfo, client, (const void *) build_id, 0, NULL)
                      : -ENOMEM;
}

int fetch_main(const char *urls, const char *cache_dir, const char *build_id) {
        sigset_t none;
        Error error;

        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        prctl(PR_SET_NAME, "cpuprof-fetch");
        if (sandbox_drop_privileges(&error) < 0)
                return EPERM;
        prctl(PR_SET_PDEATHSIG, SIGKILL);

        signal(SIGXFSZ, SIG_IGN);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){ DOWNLOAD_MAX_BYTES, DOWNLOAD_MAX_BYTES });
        setenv("DEBUGINFOD_URLS", urls, 1);
        setenv("DEBUGINFOD_CACHE_PATH", cache_dir, 1);
        setenv("DEBUGINFOD_TIMEOUT", "30", 0);

        fetch_prune_cache(cache_dir, CACHE_MAX_BYTES - DOWNLOAD_MAX_BYTES);
        alarm(DOWNLOAD_MAX_SECONDS);
        return -MIN(download(build_id), 0);
}
