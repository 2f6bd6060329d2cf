#include "daemon/broker/opener/opener.h"

#include <sys/socket.h>

#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"
#include "proto/model/reason.h"

#define TIMEOUT_NS (1500 * NS_PER_MSEC)
#define EXIT_WAIT_MSEC 1000
/* Half of the unit's TasksMax, which must also hold the daemon's other jobs and its children. */
#define THREADS_MAX 128

static void opener_send(Opener *opener, QueuedRequest *queued) {
        queued->request.token = ++opener->last_token;
        channel_put(&opener->watch.channel, queued->type, &queued->request, sizeof(queued->request), queued->text.items,
                    queued->text.n);
}

static void opener_finish(Opener *opener, const OpenResult *result, const char *candidate) {
        QueuedRequest done = queue_pop(&opener->requests);

        array_deinit(&done.text);
        opener->last_token_done = MAX(opener->last_token_done, result->token);
        if (!done.handler(done.subject, result, candidate) && result->sent)
                opener->hooks.unclaimed(opener->hooks.userdata);
}

/* Those that the handlers add meanwhile are left. */
static void opener_fail(Opener *opener, size_t n, Reason reason) {
        while (n-- > 0)
                opener_finish(opener, &(OpenResult){ .failure = reason }, "");
}

static int opener_on_packet(void *userdata, const Packet *packet) {
        Opener *opener = userdata;
        const OpenResult *result = packet->body;

        opener->last_reply_ns = clock_now_ns(CLOCK_MONOTONIC);
        if (packet->type == RESULT_ALIVE)
                opener->tid = *(const pid_t *) packet->body;
        else
                opener_finish(opener, result, (const char *) (result + 1));
        return 0;
}

static void opener_on_finished(void *userdata) {
        const Opener *opener = userdata;

        opener->hooks.progress(opener->hooks.userdata);
}

static void opener_abandon_thread(void *userdata) {
        watch_disconnect(&((Opener *) userdata)->watch);
}

/* The thread in use ends only if it could not start. */
static void opener_on_thread_ended(void *userdata) {
        _cleanup_free_ OpenerThread *thread = userdata;
        Opener *opener = thread->owner;

        channel_deinit(&thread->channel);
        for (size_t i = 0; opener && i < opener->threads.n; i++)
                if (opener->threads.items[i] == thread) {
                        array_remove(&opener->threads, i, 1);
                        if (i == opener->threads.n && opener->watch.io) {
                                opener_abandon_thread(opener);
                                opener_fail(opener, queue_length(&opener->requests), REASON_FILE_UNREADABLE);
                                opener_on_finished(opener);
                        }
                }
}

static int opener_start(Opener *opener) {
        int pair[2], r;

        if (opener->threads.n >= THREADS_MAX)
                return -EAGAIN;
        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
                return -errno;

        OpenerThread *thread = memory_new(OpenerThread, 1);
        *thread = (OpenerThread){
                { opener_thread_run, opener_on_thread_ended, thread }, opener, { pair[1] }, opener->files_fd
        };
        r = watch_connect(&opener->watch, pair[0]);
        if (r >= 0)
                r = job_start(&thread->job, opener->watch.event);
        if (r < 0) {
                opener_abandon_thread(opener);
                opener_on_thread_ended(thread);
                return r;
        }

        array_push(&opener->threads, thread);
        opener->tid = 0;
        opener->last_reply_ns = clock_now_ns(CLOCK_MONOTONIC);
        QUEUE_FOREACH(queued, &opener->requests)
                opener_send(opener, queued);
        return 0;
}

/* What is quarantined if the request hangs. */
static Origin request_suspect(const QueuedRequest *queued) {
        bool is_search = queued->type == REQUEST_DEBUG_FILE || queued->type == REQUEST_PERF_MAP;

        return is_search ? quarantine_search_origin(queued->request.origin.uid) : queued->request.origin;
}

/* The requests that come next are failed too, as long as they would hang in the same way. */
static void opener_time_out(Opener *opener) {
        const QueuedRequest *first = &opener->requests.items[opener->requests.first];
        Origin suspect = request_suspect(first);

        log_warning("a file of process %d has not opened in time, and is set aside", first->request.origin.pid);
        quarantine_add(&opener->quarantine, &suspect);
        opener_abandon_thread(opener);
        do {
                opener_fail(opener, 1, REASON_FILE_STALLED);
                if ((first = queue_first(&opener->requests)))
                        suspect = request_suspect(first);
        } while (first && quarantine_covers(&opener->quarantine, &suspect));
}

static void opener_on_alarm(void *userdata) {
        Opener *opener = userdata;
        int r;

        if (opener_is_idle(opener))
                return;
        if (opener->watch.io) {
                if (clock_now_ns(CLOCK_MONOTONIC) - opener->last_reply_ns >= TIMEOUT_NS && opener->tid != 0 &&
                    !thread_is_runnable(opener->tid) && !channel_is_readable(&opener->watch.channel))
                        opener_time_out(opener);
        } else if ((r = opener_start(opener)) < 0) {
                log_errno(r, "cannot start a thread to open files: %m");
                opener_fail(opener, queue_length(&opener->requests), REASON_FILE_UNREADABLE);
        }
}

void opener_init(Opener *opener, sd_event *event, int files_fd, const OpenerHooks *hooks) {
        static const WatchHooks watch_hooks = { opener_on_packet, opener_on_finished, opener_abandon_thread,
                                                opener_on_alarm };

        *opener = (Opener){ *hooks, files_fd, .quarantine.counts = TABLE_INIT(StallKey, unsigned) };
        watch_init(&opener->watch, event, &watch_hooks, opener);
}

void opener_deinit(Opener *opener) {
        int wait_msec = EXIT_WAIT_MSEC;

        watch_deinit(&opener->watch);
        while (!opener_is_idle(opener))
                opener_fail(opener, 1, REASON_FILE_STALLED);

        while (opener->threads.n > 0) {
                OpenerThread *thread = opener->threads.items[--opener->threads.n];

                thread->owner = NULL;
                if (!job_wait(&thread->job, wait_msec))
                        wait_msec = 0;
        }
        table_deinit(&opener->quarantine.counts);
        array_deinit(&opener->threads);
        array_deinit(&opener->requests);
}

void opener_request(Opener *opener, RequestType type, const OpenRequest *request, const void *text, size_t text_size,
                    OpenedHandler handler, void *subject) {
        QueuedRequest queued = { .type = type, .request = *request, .handler = handler, .subject = subject };

        if (opener_is_idle(opener))
                opener->last_reply_ns = clock_now_ns(CLOCK_MONOTONIC);
        array_append(&queued.text, text, text_size);
        if (opener->watch.io)
                opener_send(opener, &queued);
        array_push(&opener->requests, queued);
}

/* The thread is started late, so that it has only the privileges that the daemon keeps. */
void opener_flush(Opener *opener) {
        if (opener_is_idle(opener))
                return;
        if (!opener->watch.io)
                opener_start(opener);
        watch_flush(&opener->watch);
        if (!alarm_is_set(&opener->watch.alarm))
                alarm_set_after(&opener->watch.alarm, TIMEOUT_NS / 3);
}
