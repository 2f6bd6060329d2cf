#include "daemon/broker/debuginfod.h"

#include "daemon/broker/debug-paths.h"
#include "daemon/broker/state.h"
#include "proto/base/log.h"

#define WANTED_MAX 256
#define ASKED_MAX 4096
#define RETRY_NS (600 * NS_PER_SEC)

static bool link_wants(const Link *link, const BuildId *id) {
        return link->build_id.size == id->size && memcmp(link->build_id.bytes, id->bytes, id->size) == 0;
}

/* An error is logged once until it changes. A file that the server lacks is no error. */
static void debuginfod_report(Debuginfod *debuginfod, int error) {
        if (error == ENOENT || EXCHANGE(debuginfod->last_error, error) == error || error == 0)
                return;
        log_errno(error, "cannot download debug files from %s: %m%s", debuginfod->urls,
                  error == ELIBACC ? "; install libdebuginfod1" : "");
}

/* The newest goes first: it is the likeliest to be still of interest. */
static void debuginfod_start_next(Resolver *resolver) {
        Debuginfod *debuginfod = &resolver->debuginfod;
        char id[BUILD_ID_TEXT_BYTES];
        char *arguments[] = { "cpuprof-resolver", FETCH_OPTION, debuginfod->urls, debuginfod->cache_dir, id, NULL };

        if (debuginfod->download.pid || debuginfod->wanted.n == 0)
                return;

        debuginfod->current = debuginfod->wanted.items[--debuginfod->wanted.n];
        build_id_format(&debuginfod->current, id);
        int r = subprocess_start(&debuginfod->download, resolver->event, arguments, &resolver->supervisor.program_fd,
                                 1);
        if (r < 0)
                log_errno(r, "cannot start a download from debuginfod: %m");
}

static void debuginfod_on_exited(void *userdata, const siginfo_t *info) {
        Resolver *resolver = userdata;
        Debuginfod *debuginfod = &resolver->debuginfod;

        debuginfod_report(debuginfod, info->si_code == CLD_EXITED ? info->si_status : ETIMEDOUT);
        TABLE_FOREACH(File *, file, &resolver->files.by_id) {
                const Description *description = (*file)->description;

                if (description && (link_wants(&description->debug, &debuginfod->current) ||
                                    link_wants(&description->supplement, &debuginfod->current)))
                        file_probe(*file);
        }
        debuginfod_start_next(resolver);
        resolver_on_progress(resolver);
}

void debuginfod_fetch(Resolver *resolver, const BuildId *id) {
        Debuginfod *debuginfod = &resolver->debuginfod;
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);

        if (!debuginfod->urls || id->size == 0 || debuginfod->wanted.n == WANTED_MAX)
                return;
        if (debuginfod->asked.n == ASKED_MAX)
                table_deinit(&debuginfod->asked);

        uint64_t *asked_ns = table_put(&debuginfod->asked, id);
        if (*asked_ns && now_ns - *asked_ns < RETRY_NS)
                return;
        *asked_ns = now_ns;
        array_push(&debuginfod->wanted, *id);
        debuginfod_start_next(resolver);
}

void debuginfod_deinit(Resolver *resolver) {
        Debuginfod *debuginfod = &resolver->debuginfod;

        subprocess_kill(&debuginfod->download, 0);
        table_deinit(&debuginfod->asked);
        array_deinit(&debuginfod->wanted);
        free(debuginfod->urls);
        free(debuginfod->cache_dir);
        *debuginfod =
                (Debuginfod){ .asked = TABLE_INIT(BuildId, uint64_t), .download = { debuginfod_on_exited, resolver } };
}

void debuginfod_configure(Resolver *resolver, const Config *config) {
        _cleanup_free_ char *cwd = NULL;

        debuginfod_deinit(resolver);
        if (!config->debuginfod_urls || !*config->debuginfod_urls || !config->state_dir)
                return;

        cwd = *config->state_dir == '/' ? NULL : get_current_dir_name();
        resolver->debuginfod.urls = string_copy(config->debuginfod_urls);
        resolver->debuginfod.cache_dir =
                string_format("%s%s%s/debuginfod", cwd ?: "", cwd ? "/" : "", config->state_dir);
}
