/* cpuprofd: reads its settings, and wires the collector to the server. */
#include <malloc.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include "daemon/serve/server.h"
#include "proto/base/log.h"

#define EXIT_USAGE 2
/* The weight of nine ordinary threads. The unit sets the same, as the service may not. */
#define NICE (-10)

typedef struct Daemon {
        int argc;
        char **argv;
        Config config;
        sd_event *event;
        Collector *collector;
        Server server;
        Sync last_sync;
} Daemon;

static void daemon_deinit(Daemon *daemon) {
        server_deinit(&daemon->server);
        collector_free(daemon->collector);
        sd_event_unref(daemon->event);
        config_deinit(&daemon->config);
}

static void keep_setting(const char *name, char **next, char **current) {
        if (strcmp(*next, *current) != 0)
                log_warning("%s changes only with a restart, and stays %s", name, *current);
        *current = EXCHANGE(*next, *current);
}

/* A file with a fault changes nothing. */
static int daemon_reload(void *userdata, Error *error) {
        _cleanup_(config_deinit) Config next = {};
        Daemon *daemon = userdata;
        int r;

        r = config_load(&next, daemon->argc, daemon->argv, error);
        if (r < 0)
                return r;
        keep_setting("socket", &next.socket, &daemon->config.socket);
        keep_setting("state-dir", &next.state_dir, &daemon->config.state_dir);
        next = EXCHANGE(daemon->config, next);
        collector_configure(daemon->collector, &daemon->config);
        return server_configure(&daemon->server, error);
}

static int on_hangup(sd_event_source *source, const struct signalfd_siginfo *signal, void *userdata) {
        Error error;

        if (daemon_reload(userdata, &error) < 0)
                log_error("cannot reload: %s", error.message);
        else
                log_info("reloaded the configuration");
        return 0;
}

static void on_last_sync(void *userdata) {
        Daemon *daemon = userdata;

        server_flush(&daemon->server, daemon->last_sync.time_ns);
        sd_event_exit(daemon->event, EXIT_SUCCESS);
}

/* The samples that are on their way are kept first, for history to write. */
static int on_terminate(sd_event_source *source, const struct signalfd_siginfo *signal, void *userdata) {
        Daemon *daemon = userdata;

        if (daemon->last_sync.done)
                return 0;
        sd_notify(false, "STOPPING=1");
        daemon->last_sync = (Sync){ .done = on_last_sync, .userdata = daemon };
        collector_sync(daemon->collector, &daemon->last_sync);
        return 0;
}

static int daemon_watch_signals(Daemon *daemon) {
        static const struct {
                int number;
                sd_event_signal_handler_t handler;
        } signals[] = { { SIGTERM, on_terminate }, { SIGINT, on_terminate }, { SIGHUP, on_hangup } };
        pid_t parent = getppid();
        sigset_t blocked;
        int r = 0;

        signal(SIGPIPE, SIG_IGN);
        signal(SIGXFSZ, SIG_IGN);
        sigemptyset(&blocked);
        for (size_t i = 0; i < ELEMENTSOF(signals) && r >= 0; i++) {
                sigaddset(&blocked, signals[i].number);
                sigprocmask(SIG_BLOCK, &blocked, NULL);
                r = sd_event_add_signal(daemon->event, NULL, signals[i].number, signals[i].handler, daemon);
        }
        if (daemon->config.exit_with_parent && (prctl(PR_SET_PDEATHSIG, SIGTERM) < 0 || getppid() != parent))
                raise(SIGTERM);
        return r;
}

/* Each CPU, client and recording needs descriptors. */
static void raise_descriptor_limit(void) {
        struct rlimit limit;

        if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
                setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}

/* A profile is most wanted on an overloaded machine, where one thread's share is too little to empty the ring. Children
 * inherit the priority. One that was chosen by whoever started the daemon stands. */
static void raise_priority(void) {
        if (getpriority(PRIO_PROCESS, 0) == 0)
                setpriority(PRIO_PROCESS, 0, NICE);
}

static int daemon_start(Daemon *daemon, Error *error) {
        int r;

        raise_descriptor_limit();
        raise_priority();
        if ((r = sd_event_new(&daemon->event)) < 0 || (r = daemon_watch_signals(daemon)) < 0 ||
            (r = sd_event_set_watchdog(daemon->event, true)) < 0)
                return error_set(error, r, "start", "cannot set up the event loop: %m");
        r = collector_new(daemon->event, &daemon->config, &daemon->collector, error);
        if (r < 0)
                return r;
        daemon->server = (Server){ daemon->event, &daemon->config, daemon->collector, daemon_reload, daemon };
        return server_init(&daemon->server, error);
}

int main(int argc, char **argv) {
        _cleanup_(daemon_deinit) Daemon daemon = { argc, argv };
        Error error;

        if (config_load(&daemon.config, argc, argv, &error) < 0) {
                log_error("%s%s", error.message, strcmp(error.code, "usage") == 0 ? "; see cpuprofd --help" : "");
                return EXIT_USAGE;
        }
        if (daemon.config.help)
                config_print_help(stdout);
        else if (daemon.config.version)
                puts("cpuprofd " CPUPROF_VERSION);
        else if (daemon.config.check)
                policy_load(&daemon.config);
        if (daemon.config.check || daemon.config.help || daemon.config.version)
                return EXIT_SUCCESS;

        /* With a fixed threshold, what a query or a roll-up has needed goes back to the kernel. */
        mallopt(M_MMAP_THRESHOLD, 256 * KIB);
        if (daemon_start(&daemon, &error) < 0) {
                log_error("%s", error.message);
                return EXIT_FAILURE;
        }
        if (!daemon.config.exit_with_parent)
                log_info("sampling at %" PRIu64 " Hz%s, and listening on %s", daemon.config.frequency,
                         daemon.config.on_demand ? " on demand" : "",
                         daemon.server.listener.path ?: "systemd's socket");
        sd_notify(false, "READY=1");

        int r = sd_event_loop(daemon.event);
        return r < 0 ? (log_errno(r, "the event loop failed: %m"), EXIT_FAILURE) : r;
}
