#include "daemon/resolver/fetch.h"

#include <elfutils/debuginfod.h>
#include <glob.h>
#include <signal.h>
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
/* Charged for each file, as the library also makes an empty one for what the server lacks. */
#define OVERHEAD_BYTES (64 * KIB)

typedef struct Download {
        const char *path;
        struct stat status;
} Download;

static int download_compare_newest(const void *a, const void *b) {
        return COMPARE(((const Download *) b)->status.st_ctime, ((const Download *) a)->status.st_ctime);
}

/* The library keeps a folder for each build ID. rmdir() takes only those that are empty. */
void fetch_prune_cache(uint64_t max_bytes) {
        _cleanup_(array_cleanup) ARRAY(Download) downloads = {};
        _cleanup_(globfree) glob_t files = {}, folders = {};
        uint64_t total_bytes = 0;
        struct stat status;

        glob("*/*", GLOB_NOSORT, NULL, &files);
        for (size_t i = 0; i < files.gl_pathc; i++)
                if (lstat(files.gl_pathv[i], &status) == 0)
                        array_push(&downloads, (Download){ files.gl_pathv[i], status });

        array_sort(&downloads, download_compare_newest);
        ARRAY_FOREACH(download, &downloads)
                if ((total_bytes += (uint64_t) download->status.st_size + OVERHEAD_BYTES) > max_bytes)
                        unlink(download->path);

        glob("*/", GLOB_NOSORT, NULL, &folders);
        for (size_t i = 0; i < folders.gl_pathc; i++)
                rmdir(folders.gl_pathv[i]);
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

        if (chdir(cache_dir) == 0)
                fetch_prune_cache(CACHE_MAX_BYTES - DOWNLOAD_MAX_BYTES);
        alarm(DOWNLOAD_MAX_SECONDS);
        return -MIN(download(build_id), 0);
}
