#include "client/fleet/push.h"

#include <malloc.h>
#include <sys/random.h>

#include "client/base/times.h"
#include "client/fleet/clickhouse/periods.h"
#include "client/fleet/cursor.h"
#include "client/source/connection.h"
#include "client/source/status.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"
#include "proto/model/profile-copy.h"
#include "proto/wire/profile-codec.h"
#include "proto/wire/query-codec.h"

#define RETRY_MIN_NS NS_PER_SEC
#define RETRY_MAX_NS (60 * NS_PER_SEC)
/* Where a destination that is no store begins. Such a server may refuse what is an hour old. */
#define FIRST_BACKLOG_NS (50 * 60 * NS_PER_SEC)
/* While catching up, a store commits at multiples of this. No commit then spans two days, which are two partitions. */
#define COMMIT_EVERY_NS (3600 * NS_PER_SEC)
#define COMMIT_MAX_SAMPLES 100000

typedef struct Pusher {
        Push *push;
        const Endpoint *endpoint;
        bool is_store, has_resumed;
        uint64_t cursor_ns;       /* all before it has been sent */
        uint64_t gap_reported_ns; /* the end of the last gap */
        size_t n_uncommitted;     /* samples */
        bool has_refusal;

        /* For one round. */
        Connection *connection;
        char *host;
        uint64_t held_ns;    /* where history begins */
        uint64_t sent_ns[2]; /* by Slice.is_memory, as each history rolls up by itself */
        bool has_memory;
} Pusher;

static void sleep_for(uint64_t ns) {
        nanosleep(&(struct timespec){ (time_t) (ns / NS_PER_SEC), (long) (ns % NS_PER_SEC) }, NULL);
}

static uint64_t random_below(uint64_t limit) {
        uint64_t number = 0;

        return getrandom(&number, sizeof(number), 0) < 0 ? 0 : number % limit;
}

static void report_gap(Pusher *pusher, uint64_t start_ns, uint64_t end_ns, const char *cause) {
        char start[TIME_TEXT_MAX_BYTES], end[TIME_TEXT_MAX_BYTES];

        if (EXCHANGE(pusher->gap_reported_ns, end_ns) != end_ns)
                log_warning("gap: %s to %s is not sent: %s", time_format(start_ns, start), time_format(end_ns, end),
                            cause);
}

static int fetch(Pusher *pusher, const char *method, Query query, Profile **ret_profile, Error *error) {
        _cleanup_(packer_deinit) Packer params = params_new();
        const msgpack_object *result;

        query.from_history = true;
        query_encode(&query, &params);
        int r = connection_call(pusher->connection, method, &params, &result, error);
        return r < 0 ? r : profile_decode(result, ret_profile, error);
}

static void withhold(RowKind kind, void *row, const Profile *from, void *userdata) {
        const Push *push = userdata;
        Process *process = row;

        if (kind == ROW_THREAD)
                ((Thread *) row)->tid = 0;
        if (kind == ROW_PROCESS && !push->cmdlines)
                process->cmdline = process->title = 0;
}

/* A copy, in which no string of what is withheld stays behind. */
static Profile *prepare(const Pusher *pusher, const Profile *from) {
        _cleanup_(profile_copy_deinit) ProfileCopy copy;

        profile_copy_init(&copy, profile_new(0), from);
        copy.edit = withhold;
        copy.userdata = pusher->push;
        profile_copy_outline(&copy);
        profile_copy_samples(&copy, from->samples.items, from->samples.n);
        profile_copy_process_totals(&copy);
        copy.to->host = profile_add_string(copy.to, pusher->host);
        return copy.to;
}

/* Returns 0 if history has nothing in the range. Where it has only a longer slice, that is sent, and `slice`
 * gets its period. */
static int send_range(Pusher *pusher, Slice *slice, uint64_t since_ns, uint64_t until_ns, Error *error) {
        _cleanup_(profile_freep) Profile *answer = NULL, *profile = NULL;
        uint64_t *sent_ns = &pusher->sent_ns[slice->is_memory];
        int r;

        if (!slice->is_summary && *sent_ns >= until_ns)
                return 1;
        r = fetch(pusher, slice->is_memory ? "memory" : "profile", (Query){ since_ns, until_ns }, &answer, error);
        if (r < 0 || answer->spans.n == 0)
                return r;

        uint64_t length_ns = period_holding(answer->start_ns, answer->end_ns, answer->resolution_ns);
        if (slice->is_summary && length_ns > slice->length_ns)
                return 1;

        bool has_grown = length_ns > slice->length_ns;
        slice->length_ns = MAX(slice->length_ns, length_ns);
        slice->start_ns = period_start(since_ns, slice->length_ns);
        /* Kills are kept apart from the slices, so the answer has only those of the range that was asked for. */
        if (has_grown && slice->is_memory)
                return send_range(pusher, slice, slice->start_ns, slice->start_ns + slice->length_ns, error);
        slice->profile = profile = prepare(pusher, answer);
        *sent_ns = MAX(*sent_ns, slice->length_ns > PERIOD_MIN_NS ? slice->start_ns + slice->length_ns : until_ns);

        if (!pusher->is_store && profile->start_ns < since_ns) {
                report_gap(pusher, since_ns, *sent_ns, "history has summed it with what was sent before");
                return 1;
        }
        pusher->n_uncommitted += profile->samples.n + 1;
        r = pusher->push->destination->send(pusher->push, slice, error);
        if (r == -EBADMSG) {
                report_gap(pusher, since_ns, *sent_ns, error->message);
                pusher->has_refusal = true;
        }
        return r < 0 && r != -EBADMSG ? r : 1;
}

static int send_both(Pusher *pusher, Slice slice, uint64_t since_ns, uint64_t until_ns, Error *error) {
        int r = send_range(pusher, &slice, since_ns, until_ns, error);

        if (r <= 0 || !pusher->has_memory)
                return r;
        /* History may have summed the CPU's slices and not yet those of memory. */
        if (slice.length_ns > PERIOD_MIN_NS && !slice.is_summary) {
                since_ns = slice.start_ns;
                until_ns = since_ns + slice.length_ns;
        }
        slice.is_memory = true;
        r = send_range(pusher, &slice, since_ns, until_ns, error);
        /* As on a kernel that cannot list sizes. A query of the fleet's memory then names this host as a gap. */
        pusher->has_memory = r != -EREMOTEIO || strcmp(error->code, "unsupported") != 0;
        return r < 0 && pusher->has_memory ? r : 1;
}

/* For each longer period that the cursor has just left. One of which history has lost a part would hide that part. */
static int send_summaries(Pusher *pusher, uint64_t from_ns, uint64_t sent_length_ns, Error *error) {
        int r = 0;

        for (size_t i = 1; pusher->is_store && r >= 0 && i < PERIODS_SUMMARIZED; i++) {
                Slice slice = { .length_ns = period_lengths_ns[i], .is_summary = true };
                uint64_t start_ns = period_start(from_ns, slice.length_ns), end_ns = start_ns + slice.length_ns;

                if (slice.length_ns > sent_length_ns && end_ns <= pusher->cursor_ns && start_ns >= pusher->held_ns)
                        r = send_both(pusher, slice, start_ns, end_ns, error);
        }
        return MIN(r, 0);
}

/* Moves the cursor over time in which the daemon was down, in steps that double. */
static int skip_empty(Pusher *pusher, uint64_t until_ns, Error *error) {
        for (uint64_t length_ns = 2 * PERIOD_MIN_NS; pusher->cursor_ns < until_ns; length_ns *= 2) {
                Query query = { pusher->cursor_ns, MIN(pusher->cursor_ns + length_ns, until_ns), .kernel_only = true };
                _cleanup_(profile_freep) Profile *profile = NULL;
                int r = fetch(pusher, "profile", query, &profile, error);

                if (r < 0 || profile->spans.n > 0)
                        return r;
                pusher->cursor_ns = query.until_ns;
        }
        return 0;
}

static int commit(Pusher *pusher, Error *error) {
        Push *push = pusher->push;

        pusher->n_uncommitted = 0;
        return pusher->is_store ? push->destination->commit(push, error)
                                : cursor_save(push, pusher->endpoint, pusher->cursor_ns, error);
}

static int send_next(Pusher *pusher, uint64_t until_ns, Error *error) {
        uint64_t from_ns = pusher->cursor_ns, start_ns = period_start(from_ns, PERIOD_MIN_NS);
        uint64_t end_ns = MIN(start_ns + PERIOD_MIN_NS, until_ns);
        int r = send_both(pusher, (Slice){ .length_ns = PERIOD_MIN_NS },
                          pusher->is_store ? MAX(start_ns, pusher->held_ns) : from_ns, end_ns, error);

        if (r < 0)
                return r;
        pusher->cursor_ns = MAX(end_ns, pusher->sent_ns[false]);

        uint64_t length_ns = pusher->cursor_ns - start_ns;
        if ((r == 0 && (r = skip_empty(pusher, until_ns, error)) < 0) ||
            (r = send_summaries(pusher, from_ns, length_ns, error)) < 0)
                return r;
        if (!pusher->is_store || pusher->cursor_ns >= until_ns || pusher->n_uncommitted > COMMIT_MAX_SAMPLES ||
            pusher->cursor_ns / COMMIT_EVERY_NS != from_ns / COMMIT_EVERY_NS)
                return commit(pusher, error);
        return 0;
}

/* While history is being opened, as after a boot, the status shows none, and what it holds would be skipped as a gap. A
 * query fails until then. */
static int ask_status(Pusher *pusher, const msgpack_object **ret_status, Error *error) {
        _cleanup_(profile_freep) Profile *nothing = NULL;
        int r = connection_call(pusher->connection, "status", NULL, ret_status, error);

        if (r < 0 || value_uint(value_get(value_get(*ret_status, "history"), "start_ns"), 0))
                return r;
        r = fetch(pusher, "profile", (Query){ NS_PER_SEC, 2 * NS_PER_SEC }, &nothing, error);
        return r < 0 ? r : connection_call(pusher->connection, "status", NULL, ret_status, error);
}

static int read_status(Pusher *pusher, Error *error) {
        const msgpack_object *status;
        int r = ask_status(pusher, &status, error);

        if (r < 0)
                return r;

        const msgpack_object *history = value_get(status, "history");
        if (!value_bool(value_get(history, "enabled"), false))
                return error_set(error, ENODATA, "unsupported",
                                 "the daemon keeps no history, which is what is sent: set 'history = yes'");
        if (!pusher->host && !status_sees_all(status, true))
                log_info("sending only this user's processes; root and the daemon's group see all");
        free(EXCHANGE(pusher->host, value_string(value_get(status, "host"))));
        pusher->held_ns = value_uint(value_get(history, "start_ns"), 0)
                                  ?: value_uint(value_get(value_get(status, "window"), "start_ns"), 0);
        pusher->has_memory = false;
        VALUE_FOREACH(method, value_get(status, "methods"))
                pusher->has_memory |= pusher->is_store && value_is(method, "memory");
        return 0;
}

static int resume(Pusher *pusher, uint64_t now_ns, Error *error) {
        Push *push = pusher->push;
        uint64_t backlog_ns = pusher->is_store ? push->retention_ns : FIRST_BACKLOG_NS;
        int r = pusher->is_store ? push->destination->resume(push, pusher->host, &pusher->cursor_ns, error)
                                 : cursor_load(push, pusher->endpoint, &pusher->cursor_ns, error);

        if (r >= 0 && !pusher->cursor_ns)
                pusher->cursor_ns =
                        MAX(pusher->held_ns, period_start(now_ns - MIN(backlog_ns, now_ns),
                                                          pusher->is_store ? COMMIT_EVERY_NS : PERIOD_MIN_NS));
        return r;
}

static int send_due(Pusher *pusher, uint64_t until_ns, Error *error) {
        _cleanup_(connection_freep) Connection *connection = NULL;
        int r = connection_open(pusher->endpoint, false, &connection, error);

        pusher->connection = connection;
        if (r < 0 || (r = read_status(pusher, error)) < 0)
                return r;
        if (pusher->push->host)
                free(EXCHANGE(pusher->host, string_copy(pusher->push->host)));
        if (!pusher->has_resumed && (r = resume(pusher, until_ns, error)) < 0)
                return r;

        if (pusher->cursor_ns + NS_PER_SEC < pusher->held_ns)
                report_gap(pusher, pusher->cursor_ns, pusher->held_ns, "history no longer holds it");
        /* The clock was set back. A store takes these periods again, with both passes. */
        if (pusher->is_store && pusher->cursor_ns > until_ns + PERIOD_MIN_NS)
                pusher->cursor_ns = until_ns - PERIOD_MIN_NS;
        pusher->cursor_ns = MAX(pusher->cursor_ns, pusher->held_ns);
        pusher->sent_ns[false] = pusher->sent_ns[true] = 0;
        while (r >= 0 && pusher->cursor_ns < until_ns)
                r = send_next(pusher, until_ns, error);
        return r;
}

/* History tells whole seconds apart, so "now" is the next one. */
static int run_once(Pusher *pusher, Error *error) {
        uint64_t now_ns = clock_now_ns(CLOCK_REALTIME), until_ns = period_start(now_ns, NS_PER_SEC) + NS_PER_SEC;

        sleep_for(until_ns - now_ns);
        int r = send_due(pusher, until_ns, error);
        return r >= 0 && pusher->has_refusal ? error_set(error, EBADMSG, "http", "the server has refused a part") : r;
}

__attribute__((noreturn)) static void run_forever(Pusher *pusher) {
        const Push *push = pusher->push;
        /* So that a fleet's hosts do not all come at once. */
        uint64_t phase_ns = NS_PER_SEC + random_below(push->interval_ns - 2 * NS_PER_SEC), retry_ns = 0;

        for (;;) {
                Error error;
                int r = send_due(pusher, period_start(clock_now_ns(CLOCK_REALTIME), PERIOD_MIN_NS), &error);
                uint64_t wait_ns = push->interval_ns - (clock_now_ns(CLOCK_REALTIME) - phase_ns) % push->interval_ns;

                pusher->has_resumed = r >= 0;
                if (r >= 0 && EXCHANGE(retry_ns, 0))
                        log_info("caught up");
                if (r < 0) {
                        retry_ns = CLAMP(2 * retry_ns, RETRY_MIN_NS, RETRY_MAX_NS);
                        wait_ns =
                                MAX(retry_ns / 2 + random_below(retry_ns / 2), http_reply(push->http)->retry_after_ns);
                        log_warning("%s; trying again in %.1f s", error.message, ns_to_seconds(wait_ns));
                }
                malloc_trim(0);
                sleep_for(wait_ns);
        }
}

int push_run(Push *push, const Endpoint *endpoint, Error *error) {
        Pusher pusher = { push, endpoint, .is_store = push->destination->resume };
        int r = http_open(&push->server, endpoint->timeout_ns, &push->http, error);

        if (r < 0)
                return r;
        if (!push->once)
                run_forever(&pusher);

        r = run_once(&pusher, error);
        if (push->destination->release)
                push->destination->release(push);
        http_free(push->http);
        free(pusher.host);
        return r;
}
