#include "client/source/session.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>

#include "proto/base/clock.h"

/* What is polled: these, and then a descriptor for each watched process. */
enum {
        WATCH_DAEMON,
        WATCH_SIGNALS,
        WATCH_PROCESSES,
};

typedef struct Run {
        Session *session;
        ARRAY(struct pollfd) watched;
        size_t n_running;
        sigset_t mask_before;
        uint64_t started_ns;
} Run;

static void run_init(Run *run, Session *session) {
        sigset_t signals;

        *run = (Run){ .session = session, .n_running = session->n_pids };
        sigemptyset(&signals);
        sigaddset(&signals, SIGINT);
        sigaddset(&signals, SIGTERM);
        sigaddset(&signals, SIGCHLD);
        sigprocmask(SIG_BLOCK, &signals, &run->mask_before);

        array_push(&run->watched, (struct pollfd){ connection_fd(session->connection), POLLIN });
        array_push(&run->watched, (struct pollfd){ signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), POLLIN });
        for (size_t i = 0; i < session->n_pids; i++)
                array_push(&run->watched,
                           (struct pollfd){ (int) syscall(SYS_pidfd_open, session->pids[i], 0), POLLIN });
}

static void take_signals(Run *run) {
        Workload *workload = run->session->workload;
        struct signalfd_siginfo info;

        while (read(run->watched.items[WATCH_SIGNALS].fd, &info, sizeof(info)) == sizeof(info)) {
                if (info.ssi_signo == SIGCHLD)
                        continue;
                run->session->signal = (int) info.ssi_signo;
                /* What the terminal sends has reached the workload too. */
                if (workload && workload->released && info.ssi_code != SI_KERNEL && !workload_has_ended(workload))
                        kill(workload->pid, run->session->signal);
        }
}

static void run_deinit(Run *run) {
        take_signals(run);
        for (size_t i = WATCH_SIGNALS; i < run->watched.n; i++)
                closep(&run->watched.items[i].fd);
        array_deinit(&run->watched);
        sigprocmask(SIG_SETMASK, &run->mask_before, NULL);
}

/* Waits for something to happen, and returns whether the measurement goes on. */
static bool run_wait(Run *run) {
        Session *session = run->session;
        uint64_t passed_ns = clock_now_ns(CLOCK_MONOTONIC) - run->started_ns;
        uint64_t left_ns = session->duration_ns - MIN(passed_ns, session->duration_ns);
        struct timespec left = { (time_t) (left_ns / NS_PER_SEC), (long) (left_ns % NS_PER_SEC) };

        if (session->signal || (session->workload && workload_has_ended(session->workload)) ||
            ppoll(run->watched.items, run->watched.n, session->duration_ns ? &left : NULL, NULL) == 0 ||
            (session->duration_ns && !left_ns))
                return false;

        take_signals(run);
        for (size_t i = WATCH_PROCESSES; i < run->watched.n; i++)
                if (run->watched.items[i].revents) {
                        closep(&run->watched.items[i].fd);
                        run->n_running--;
                }
        return session->n_pids == 0 || run->n_running > 0;
}

static int take_updates(Session *session, Error *error) {
        Incoming incoming;
        int r;

        while ((r = connection_receive(session->connection, false, &incoming, error)) > 0)
                if (incoming.is_update && (r = session->take(session->userdata, incoming.body, true, error)) != 0)
                        break;
        return r;
}

static int unsubscribe(Session *session, int subscription, Error *error) {
        int r = connection_unsubscribe(session->connection, subscription, error);
        Incoming incoming;

        while (r >= 0 && (r = connection_receive(session->connection, true, &incoming, error)) >= 0 &&
               incoming.is_update)
                r = session->take(session->userdata, incoming.body, true, error);
        return MIN(r, 0);
}

static int run_measure(Run *run, Error *error) {
        Session *session = run->session;
        int r, subscription = connection_send(session->connection, session->method, session->params, error);
        Incoming reply;

        if (subscription < 0)
                return subscription;
        r = connection_receive(session->connection, true, &reply, error);
        if (r < 0)
                return r;

        run->started_ns = clock_now_ns(CLOCK_MONOTONIC);
        if (session->workload && (r = workload_release(session->workload, error)) < 0)
                return r;
        r = session->take(session->userdata, reply.body, false, error);
        while (r == 0 && (r = take_updates(session, error)) == 0 && run_wait(run))
                continue;
        session->elapsed_ns = clock_now_ns(CLOCK_MONOTONIC) - run->started_ns;
        return r < 0 ? r : unsubscribe(session, subscription, error);
}

int session_run(Session *session, Error *error) {
        _cleanup_(run_deinit) Run run = {};
        int r;

        run_init(&run, session);
        r = run_measure(&run, error);
        if (session->workload && session->workload->released) {
                run.watched.items[WATCH_DAEMON].fd = -1;
                while ((session->n_pids == 0 || run.n_running > 0) && run_wait(&run))
                        continue;
                workload_end(session->workload, session->signal);
        }
        return r;
}
