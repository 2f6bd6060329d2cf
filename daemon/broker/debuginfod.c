#include "daemon/broker/debuginfod.h"

#include <sys/syscall.h>
#include <sys/wait.h>

#include "daemon/broker/debug-paths.h"
#include "daemon/broker/spawn.h"
#include "daemon/broker/state.h"
#include "proto/base/log.h"

#define QUEUE_MAX 256
#define ASKED_MAX 4096
#define RETRY_NS (600 * NS_PER_SEC)

static void debuginfod_start_next(Resolver *resolver);

static bool link_wants(const Link *link, const BuildId *id) {
        return link->build_id.size == id->size && memcmp(link->build_id.bytes, id->bytes, id->size) == 0;
}

/* A server that is down is worth one line, and a file that it lacks none. */
static void debuginfod_report(Debuginfod *debuginfod, int error) {
        if (error == ENOENT || EXCHANGE(debuginfod->last_error, error) == error || error == 0)
                return;
        log_errno(error, "cannot download debug files from %s: %m%s", debuginfod->urls,
                  error == ELIBACC ? "; install libdebuginfod1" : "");
}

static int debuginfod_on_exit(sd_event_source *source, int fd, uint32_t events, void *userdata) {
        Resolver *resolver = userdata;
        Debuginfod *debuginfod = &resolver->debuginfod;

        int status = 0;

        waitpid(EXCHANGE(debuginfod->pid, 0), &status, WNOHANG);
        debuginfod_report(debuginfod, WIFEXITED(status) ? WEXITSTATUS(status) : ETIMEDOUT);
        debuginfod->exit = sd_event_source_disable_unref(debuginfod->exit);

        TABLE_FOREACH(File *, file, &resolver->files.by_id) {
                const Description *description = (*file)->description;

                if (description && (link_wants(&description->debug, &debuginfod->current) ||
                                    link_wants(&description->supplement, &debuginfod->current)))
                        file_probe(*file);
        }
        debuginfod_start_next(resolver);
        resolver_on_progress(resolver);
        return 0;
}

static int debuginfod_start(Resolver *resolver) {
        Debuginfod *debuginfod = &resolver->debuginfod;
        char id[BUILD_ID_TEXT_BYTES];
        char *arguments[] = {
                program_invocation_name, FETCH_OPTION, debuginfod->urls, debuginfod->cache_dir, id, NULL
        };

        build_id_format(&debuginfod->current, id);
        pid_t pid = spawn_self(arguments, NULL, 0);
        if (pid < 0)
                return pid;

        _cleanup_close_ int fd = (int) syscall(SYS_pidfd_open, pid, 0);
        int r = sd_event_add_io(resolver->event, &debuginfod->exit, fd, EPOLLIN, debuginfod_on_exit, resolver);
        if (r < 0) {
                spawn_abandon(resolver->event, pid);
                return r;
        }
        sd_event_source_set_io_fd_own(debuginfod->exit, TAKE_FD(fd) >= 0);
        debuginfod->pid = pid;
        return 0;
}

static void debuginfod_start_next(Resolver *resolver) {
        Debuginfod *debuginfod = &resolver->debuginfod;

        if (debuginfod->pid || debuginfod->queue.n == 0)
                return;

        /* The newest first: it is the likeliest to be still of interest. */
        debuginfod->current = debuginfod->queue.items[--debuginfod->queue.n];
        int r = debuginfod_start(resolver);
        if (r < 0)
                log_errno(r, "cannot start a download from debuginfod: %m");
}

void debuginfod_fetch(Resolver *resolver, const BuildId *id) {
        Debuginfod *debuginfod = &resolver->debuginfod;
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);

        if (!debuginfod->urls || id->size == 0 || debuginfod->queue.n == QUEUE_MAX)
                return;
        if (debuginfod->asked.n == ASKED_MAX)
                table_deinit(&debuginfod->asked);

        uint64_t *asked_ns = table_put(&debuginfod->asked, id);
        if (*asked_ns && now_ns - *asked_ns < RETRY_NS)
                return;
        *asked_ns = now_ns;
        array_push(&debuginfod->queue, *id);
        debuginfod_start_next(resolver);
}

void debuginfod_deinit(Resolver *resolver) {
        Debuginfod *debuginfod = &resolver->debuginfod;

        if (debuginfod->pid)
                spawn_abandon(resolver->event, debuginfod->pid);
        sd_event_source_disable_unref(debuginfod->exit);
        table_deinit(&debuginfod->asked);
        array_deinit(&debuginfod->queue);
        free(debuginfod->urls);
        free(debuginfod->cache_dir);
        *debuginfod = (Debuginfod){ .asked = TABLE_INIT(BuildId, uint64_t) };
}

void debuginfod_configure(Resolver *resolver, const ResolverSettings *settings) {
        _cleanup_free_ char *cwd = NULL;

        debuginfod_deinit(resolver);
        if (!settings->debuginfod_urls || !*settings->debuginfod_urls || !settings->state_dir)
                return;

        cwd = *settings->state_dir == '/' ? NULL : get_current_dir_name();
        resolver->debuginfod.urls = string_copy(settings->debuginfod_urls);
        resolver->debuginfod.cache_dir =
                string_format("%s%s%s/debuginfod", cwd ?: "", cwd ? "/" : "", settings->state_dir);
}
