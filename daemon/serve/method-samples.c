/* `profile`, `subscribe`, `record`, `trace` and `memory`: the one way for samples to leave the daemon. Each profile is
 * made by a worker, from a snapshot, for the caller's rights at that moment.
 *
 * A subscription has one at each interval, each starting where the last ended. While its client does not read, none is
 * made, and the next covers more. */
#include <malloc.h>

#include "daemon/serve/methods.h"
#include "daemon/serve/server.h"
#include "daemon/serve/worker.h"
#include "proto/base/memory.h"
#include "proto/wire/profile-codec.h"
#include "proto/wire/query-codec.h"

#define INTERVAL_MIN_NS (50 * NS_PER_MSEC)
#define INTERVAL_MAX_NS (3600 * NS_PER_SEC)
#define PREPARE_AGAIN_NS (5 * NS_PER_MSEC)
/* After an answer this long, the allocator is asked to give back what making it took. */
#define TRIM_MIN_BYTES (4 * MIB)

typedef struct Reader {
        const Instrument *instrument;
        Query query;
        Session session;
        uint64_t interval_ns, due_ns; /* CLOCK_MONOTONIC */
        uint64_t stopped_ns;          /* CLOCK_BOOTTIME */
        Alarm interval, prepare;
        bool is_sending;
} Reader;

typedef struct Answer {
        Worker worker;
        Access access;
        Query query;
        bool names_are_late;
        Snapshot *snapshot; /* or else the next */
        HistorySnapshot history;
        Supplement *supplement;
        Packer message;
} Answer;

typedef struct Load {
        Worker worker;
        const Instrument *instrument;
        void *shared;
} Load;

static void reader_release(void *state) {
        Reader *reader = state;

        if (reader->instrument->close)
                reader->instrument->close(&reader->session);
        alarm_deinit(&reader->interval);
        alarm_deinit(&reader->prepare);
        query_deinit(&reader->query);
        free(reader);
}

static int answer_run(Worker *worker, Error *error) {
        Answer *answer = (Answer *) worker;
        Profile *profile = answer->snapshot ? snapshot_export(answer->snapshot, &answer->access, &answer->query) : NULL;
        int r = profile ? 0
                        : history_snapshot_export(&answer->history, &answer->access, &answer->query, &worker->cancelled,
                                                  &profile, error);

        if (r >= 0 && answer->supplement)
                r = answer->supplement->add(answer->supplement, &answer->access, &answer->query, profile, error);
        if (r < 0) {
                profile_free(profile);
                return r;
        }
        if (answer->snapshot && answer->names_are_late)
                profile_warn(profile, "slow-names",
                             "debug information is still being read, so inlined functions and lines may be missing",
                             "ask again");
        profile_encode(profile, answer->query.compact, &answer->message);
        profile_free(profile);
        if (!answer->snapshot || answer->message.bytes.n >= TRIM_MIN_BYTES)
                malloc_trim(0);
        if (answer->message.bytes.n > WIRE_REPLY_MAX_BYTES)
                return error_set(error, E2BIG, "limit", "the answer is longer than %zu MiB: select less",
                                 WIRE_REPLY_MAX_BYTES / MIB);
        return 0;
}

static void answer_release(Worker *worker) {
        Answer *answer = (Answer *) worker;

        snapshot_free(answer->snapshot);
        history_snapshot_deinit(&answer->history);
        if (answer->supplement)
                answer->supplement->free(answer->supplement);
        query_deinit(&answer->query);
        packer_deinit(&answer->message);
}

static void reader_send(Call *call);

static void answer_finish(Worker *worker, Call *call) {
        Reader *reader = call->state;
        uint64_t stopped_ns = reader->stopped_ns;

        reader->is_sending = false;
        call_send(call, &((Answer *) worker)->message);
        if (stopped_ns && reader->session.read_ns >= stopped_ns)
                call_end(call);
        else if (stopped_ns)
                reader_send(call);
}

static void on_turn_to_read(Call *call) {
        Reader *reader = call->state;
        Session *session = &reader->session;
        uint64_t now_ns = MAX(call->sync.time_ns, session->read_ns);
        Error error;
        int r = session->history && !session->read_ns
                        ? history_is_needed(session->history, &reader->query, now_ns, &error)
                        : 0;

        if (r < 0)
                return call_fail(call, &error);
        if (r > 0 && call->turn.lane != LANE_HISTORY)
                return call_queue(call, LANE_HISTORY, on_turn_to_read);

        Answer *answer = memory_new(Answer, 1);
        *answer = (Answer){ { answer_run, answer_finish, answer_release },
                            peer_access(call->peer),
                            .names_are_late = call->sync.names_are_late };
        if (r == 0)
                answer->snapshot = reader->instrument->read(session, now_ns);
        else if (history_snapshot_init(&answer->history, session->history, &reader->query, now_ns, &error) < 0) {
                free(answer);
                return call_fail(call, &error);
        }
        answer->supplement = reader->instrument->supplement ? reader->instrument->supplement(session) : NULL;
        answer->worker.is_brief = answer->snapshot && answer->snapshot->is_brief;
        session->read_ns = now_ns;
        query_copy(&answer->query, &reader->query);
        call_begin_message(call, &answer->message);
        worker_start(&answer->worker, call);
}

static void on_turn_to_prepare(Call *call) {
        Reader *reader = call->state;

        if (!reader->instrument->prepare || reader->instrument->prepare(&reader->session))
                call_sync(call, reader->query.detail, LANE_WINDOW, on_turn_to_read);
        else
                alarm_set_after(&reader->prepare, PREPARE_AGAIN_NS);
}

static void on_prepare_again(void *call) {
        call_queue(call, LANE_LOOP, on_turn_to_prepare);
}

static void reader_send(Call *call) {
        Reader *reader = call->state;

        if (!EXCHANGE(reader->is_sending, true))
                (reader->instrument->prepare ? on_prepare_again(call) : on_turn_to_prepare(call));
}

static void reader_stop(Call *call) {
        ((Reader *) call->state)->stopped_ns = clock_now_ns(CLOCK_BOOTTIME);
        reader_send(call);
}

static void reader_plan(Reader *reader) {
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);

        reader->due_ns = MAX((reader->due_ns ?: now_ns) + reader->interval_ns, now_ns + reader->interval_ns / 2);
        alarm_set(&reader->interval, reader->due_ns, MIN(reader->interval_ns / 50, 20 * NS_PER_MSEC));
}

static void on_interval(void *userdata) {
        Call *call = userdata;

        reader_plan(call->state);
        if (peer_is_reading(call->peer))
                reader_send(call);
}

static void reader_start(Worker *load, Call *call) {
        Reader *reader = call->state;
        Error error;

        if (reader->instrument->start && reader->instrument->start(&reader->session, &error) < 0)
                return call_fail(call, &error);
        if (call->stop)
                reader_plan(reader);
        if ((reader->is_sending = reader->instrument->starts_empty))
                call_queue(call, LANE_WINDOW, on_turn_to_read);
        else
                reader_send(call);
}

static int load_run(Worker *worker, Error *error) {
        const Load *load = (Load *) worker;

        return load->instrument->load(load->shared, error);
}

static void load_release(Worker *worker) {
        const Load *load = (Load *) worker;

        if (load->instrument->end_load)
                load->instrument->end_load(load->shared);
}

static void on_turn_to_load(Call *call) {
        const Reader *reader = call->state;
        Load load = { { load_run, reader_start, load_release }, reader->instrument, reader->session.shared };

        if (reader->instrument->needs_load(load.shared))
                worker_start(memory_copy(&load, sizeof(load)), call);
        else
                reader_start(NULL, call);
}

static int reader_subscribe(Reader *reader, Call *call, const msgpack_object *params, Error *error) {
        if (reader->query.until_ns && reader->session.history)
                return error_set(error, EINVAL, "bad-request", "a subscription has no \"until_ns\"");
        if (call->peer->calls.n > SUBSCRIPTIONS_PER_CONNECTION)
                return error_set(error, EBUSY, "limit", "a connection can have %d subscriptions; end one first",
                                 SUBSCRIPTIONS_PER_CONNECTION);
        reader->session.costs[RESOURCE_SUBSCRIPTIONS] = 1;
        call->stop = reader_stop;
        return param_uint(params, "interval_ns", INTERVAL_MIN_NS, INTERVAL_MAX_NS, &reader->interval_ns, error);
}

int method_samples(Call *call, const msgpack_object *params, Error *error) {
        Reader *reader = call->state = memory_new(Reader, 1);
        Session *session = &reader->session;
        int r;

        *reader = (Reader){ instruments[call->method->instrument], .interval_ns = NS_PER_SEC };
        *session = (Session){ call->server->shared[call->method->instrument], call->access, call->peer->credentials.pid,
                              &reader->query };
        call->release = reader_release;
        alarm_init(&reader->interval, call->server->event, on_interval, call);
        alarm_init(&reader->prepare, call->server->event, on_prepare_again, call);

        /* A query that history will refuse fails before the resolver is set to find the lines that it asks for. */
        if ((r = query_decode(params, &reader->query, error)) < 0 ||
            (r = server_attach_peer(call->server, call->peer, error)) < 0 ||
            (r = reader->instrument->open(session, params, error)) < 0 ||
            (call->method->subscribes && (r = reader_subscribe(reader, call, params, error)) < 0) ||
            (r = call_charge(call, session->costs, error)) < 0 ||
            (session->history &&
             (r = history_is_needed(session->history, &reader->query, clock_now_ns(CLOCK_BOOTTIME), error)) < 0))
                return r;

        if (reader->instrument->load)
                call_queue(call, LANE_LOAD, on_turn_to_load);
        else
                reader_start(NULL, call);
        return 0;
}
