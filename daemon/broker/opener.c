#include "daemon/broker/opener.h"

#include "daemon/broker/opener/thread.h"
#include "daemon/broker/state.h"
#include "proto/base/log.h"

#define PATIENCE_NS (1500 * NS_PER_MSEC)
#define ABANDONED_MAX 256

static void opener_send(Opener *opener, Errand *errand) {
        errand->request.token = ++opener->last_token;
        channel_put(&opener->partner.channel, errand->type, &errand->request, sizeof(errand->request),
                    errand->text.items, errand->text.n);
}

static void opener_finish(Resolver *resolver, const Result *result, const char *candidate) {
        Opener *opener = &resolver->opener;
        Errand errand = opener->errands.items[opener->n_done++];

        if (opener->n_done > opener->errands.n / 2)
                array_remove(&opener->errands, 0, EXCHANGE(opener->n_done, 0));
        array_deinit(&errand.text);

        opener->last_token_done = MAX(opener->last_token_done, result->token);
        if (!errand.handler(errand.subject, result, candidate) && result->sent)
                supervisor_discard_descriptors(resolver);
}

static void opener_fail(Resolver *resolver, Reason reason) {
        opener_finish(resolver, &(Result){ .failure = reason }, "");
}

static int opener_on_packet(void *userdata, const Packet *packet) {
        Resolver *resolver = userdata;
        const Result *result = packet->body;

        resolver->opener.heard_ns = clock_now_ns(CLOCK_MONOTONIC);
        if (packet->type == RESULT_ALIVE)
                resolver->opener.tid = *(const pid_t *) packet->body;
        else
                opener_finish(resolver, result, (const char *) (result + 1));
        return 0;
}

static void opener_abandon(void *userdata) {
        Opener *opener = &((Resolver *) userdata)->opener;

        if (opener->partner.io)
                array_push(&opener->abandoned, opener->thread);
        partner_disconnect(&opener->partner);
}

static int opener_start(Resolver *resolver) {
        Opener *opener = &resolver->opener;
        int r;

        for (size_t i = opener->abandoned.n; i-- > 0;)
                if (pthread_tryjoin_np(opener->abandoned.items[i], NULL) == 0)
                        array_remove(&opener->abandoned, i, 1);
        if (opener->abandoned.n >= ABANDONED_MAX)
                return -EAGAIN;

        r = opener_thread_start(resolver->supervisor.files_send_fd, &opener->thread);
        if (r < 0)
                return r;
        r = partner_connect(&opener->partner, r);
        if (r < 0) {
                array_push(&opener->abandoned, opener->thread);
                return r;
        }

        opener->tid = 0;
        opener->heard_ns = clock_now_ns(CLOCK_MONOTONIC);
        for (size_t i = opener->n_done; i < opener->errands.n; i++)
                opener_send(opener, &opener->errands.items[i]);
        return 0;
}

static Origin errand_suspect(const Errand *errand) {
        bool is_search = errand->type == REQUEST_DEBUG_FILE || errand->type == REQUEST_PERF_MAP;

        return is_search ? stalls_search_origin(errand->request.origin.uid) : errand->request.origin;
}

static bool opener_next_would_hang(const Resolver *resolver) {
        const Opener *opener = &resolver->opener;

        if (opener_is_idle(opener))
                return false;

        Origin suspect = errand_suspect(&opener->errands.items[opener->n_done]);
        return stalls_cover(resolver, &suspect);
}

/* Requests that would hang in the same way are failed too, so far as they come next. */
static void opener_give_up(Resolver *resolver) {
        Opener *opener = &resolver->opener;
        const Errand *errand = &opener->errands.items[opener->n_done];
        Origin suspect = errand_suspect(errand);

        log_warning("a file of process %d has not opened in time, and is set aside", errand->request.origin.pid);
        stalls_note(resolver, &suspect);
        opener_abandon(resolver);
        do
                opener_fail(resolver, REASON_FILE_STALLED);
        while (opener_next_would_hang(resolver));
}

static void opener_on_alarm(void *userdata) {
        Resolver *resolver = userdata;
        Opener *opener = &resolver->opener;

        if (opener_is_idle(opener))
                return;

        if (!opener->partner.io) {
                int r = opener_start(resolver);

                if (r < 0)
                        log_errno(r, "cannot start a thread to open files: %m");
                for (size_t n = opener->errands.n - opener->n_done; r < 0 && n > 0; n--)
                        opener_fail(resolver, REASON_FILE_UNREADABLE);
        } else if (clock_now_ns(CLOCK_MONOTONIC) - opener->heard_ns >= PATIENCE_NS && opener->tid != 0 &&
                   !thread_is_runnable(opener->tid) && !partner_has_spoken(&opener->partner))
                opener_give_up(resolver);
}

void opener_init(Resolver *resolver) {
        static const PartnerHooks hooks = { opener_on_packet, resolver_on_progress, opener_abandon, opener_on_alarm };

        partner_init(&resolver->opener.partner, resolver->event, &hooks, resolver);
}

void opener_deinit(Resolver *resolver) {
        Opener *opener = &resolver->opener;
        struct timespec deadline;

        opener_abandon(resolver);
        while (!opener_is_idle(opener))
                opener_fail(resolver, REASON_FILE_STALLED);

        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec++;
        ARRAY_FOREACH(thread, &opener->abandoned)
                if (pthread_timedjoin_np(*thread, NULL, &deadline) != 0)
                        pthread_detach(*thread);

        partner_deinit(&opener->partner);
        array_deinit(&opener->abandoned);
        array_deinit(&opener->errands);
}

void opener_request(Resolver *resolver, RequestType type, const Request *request, const void *text, size_t text_size,
                    OpenedHandler handler, void *subject) {
        Opener *opener = &resolver->opener;
        Errand errand = { .type = type, .request = *request, .handler = handler, .subject = subject };

        if (opener_is_idle(opener))
                opener->heard_ns = clock_now_ns(CLOCK_MONOTONIC);
        array_append(&errand.text, text, text_size);
        if (opener->partner.io)
                opener_send(opener, &errand);
        array_push(&opener->errands, errand);
}

/* The thread is started late, so that it has only the privileges that the daemon keeps. */
void opener_flush(Resolver *resolver) {
        Opener *opener = &resolver->opener;

        if (opener_is_idle(opener))
                return;
        if (!opener->partner.io)
                opener_start(resolver);
        partner_flush(&opener->partner);
        if (!alarm_is_set(&opener->partner.alarm))
                alarm_set_after(&opener->partner.alarm, PATIENCE_NS / 3);
}
