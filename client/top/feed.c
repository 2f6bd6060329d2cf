#include "client/top/feed.h"

#include <malloc.h>

#include "client/top/host-merge.h"
#include "proto/base/clock.h"
#include "proto/model/memory-events.h"
#include "proto/model/waits.h"
#include "proto/wire/query-codec.h"

#define RETRY_NS (500 * NS_PER_MSEC)
#define OVERDUE_NS (2 * NS_PER_SEC)
#define STATIC_SLICES_MAX 600

static bool stream_is_memory(const Stream *stream) {
        return stream->method && strcmp(stream->method, "memory") == 0;
}

static bool stream_subscribes(const Stream *stream) {
        return strcmp(stream->method, "profile") != 0 && !stream_is_memory(stream);
}

static void feed_disconnect(Feed *feed, const Error *error) {
        connection_free(TAKE_PTR(feed->connection));
        for (StreamKind kind = 0; kind < STREAM_KINDS; kind++)
                feed->streams[kind].id = 0;
        feed->disconnect_error = *error;
        feed->retry_ns = clock_now_ns(CLOCK_MONOTONIC) + RETRY_NS;
}

static int feed_send(Feed *feed, const char *method, Packer *params) {
        Error error;
        int id = feed->connection ? connection_send(feed->connection, method, params, &error) : 0;

        if (id < 0)
                feed_disconnect(feed, &error);
        return id;
}

static int feed_connect(Feed *feed, Error *error) {
        _cleanup_(connection_freep) Connection *connection = NULL;
        const msgpack_object *status;
        int r;

        r = source_connect(feed->source, feed->endpoint, /* may_start_daemon= */ true, &connection, error);
        if (r >= 0)
                r = connection_call(connection, "status", NULL, &status, error);
        if (r < 0)
                return r;
        feed->window_ns = value_uint(value_get(status, "window_ns"), 0) ?: 60 * NS_PER_SEC;
        feed->keeps_history =
                value_bool(value_get(value_get(status, "history"), "enabled"), value_get(status, "history"));
        feed->oldest_ns = value_uint(value_get(value_get(status, "history"), "start_ns"), 0);
        feed->connection = TAKE_PTR(connection);
        feed->retry_ns = 0;
        feed->received_ns = clock_now_ns(CLOCK_MONOTONIC);
        return 0;
}

static void feed_reconnect(Feed *feed) {
        Error error;

        if (feed_connect(feed, &error) < 0) {
                feed_disconnect(feed, &error);
                return;
        }
        for (Stream *stream = feed->streams; stream < feed->streams + STREAM_KINDS; stream++)
                if (stream->method && (stream_subscribes(stream) || stream->buffer.n_messages == 0))
                        stream->id = feed_send(feed, stream->method, &stream->params);
}

/* A step that leaves a range a few hundred slices at most. */
static uint64_t static_step(const Source *source) {
        uint64_t now_ns = clock_now_ns(CLOCK_REALTIME), length_ns = source->query.last_ns;
        TimeRange range;
        Error ignored;

        if (source->since && time_range_from_ends(source->since, source->until, now_ns, &range, &ignored) >= 0)
                length_ns = MIN(range.until_ns ?: now_ns, now_ns) - MIN(range.since_ns, now_ns);
        return source_is_stored(source) ? 1 : length_ns / STATIC_SLICES_MAX / (10 * NS_PER_SEC) * 10 * NS_PER_SEC ?: 1;
}

static int feed_load(Feed *feed, Error *error) {
        _cleanup_(profile_freep) Profile *profile = NULL;
        Source source = *feed->source;
        int r;

        source.query.step_ns = static_step(&source);
        source.optional_detail = DETAIL_CPU;
        r = feed->connection ? source_fetch(&source, feed->connection, &profile, error)
                             : source_load(&source, feed->endpoint, &profile, error);
        if (r < 0)
                return r;
        feed->store->has_hosts = profile_has_hosts(profile);
        if (feed->store->has_hosts)
                hosts_merge(profile, &feed->cpu_numbers);

        _cleanup_(profile_update_deinit) ProfileUpdate whole = row_store_copy(feed->store, profile);
        slice_buffer_begin(&feed->streams[STREAM_MAIN].buffer, feed->store, &whole, 0);
        return 0;
}

static int stream_decode_hosts(Stream *stream, Feed *feed, const Incoming *incoming, ProfileUpdate *ret) {
        _cleanup_(profile_freep) Profile *profile = NULL;
        int r = profile_decode(incoming->body, &profile, &stream->error);

        if (r < 0)
                return r;
        if (incoming->is_update)
                hosts_align_update(profile, stream->buffer.latest.until_ns);
        else if (stream_subscribes(stream))
                hosts_align_reply(profile);
        hosts_merge(profile, &feed->cpu_numbers);
        feed->store->has_hosts = true;
        *ret = row_store_copy(feed->store, profile);
        return 0;
}

static void stream_take(Stream *stream, Feed *feed, const Incoming *incoming) {
        _cleanup_(profile_update_deinit) ProfileUpdate update = {};

        stream->error = (Error){};
        if ((connection_is_group(feed->connection)
                     ? stream_decode_hosts(stream, feed, incoming, &update)
                     : row_store_decode(feed->store, incoming->body, &update, &stream->error)) < 0)
                return;
        if (stream_is_memory(stream)) {
                SliceBuffer old = EXCHANGE(stream->buffer, ((SliceBuffer){ .generation = stream->buffer.generation }));

                slice_buffer_deinit(&old);
                feed->memory_ns = feed->memory_range.until_ns ? 0 : clock_now_ns(CLOCK_MONOTONIC);
        }
        if (incoming->is_update)
                slice_buffer_update(&stream->buffer, feed->store, &update);
        else
                slice_buffer_begin(&stream->buffer, feed->store, &update, feed->interval_ns);
}

/* So that a mistyped event is an error at the prompt, and not an empty screen. */
static int feed_await_recording(Feed *feed, Error *error) {
        Incoming reply;

        *error = feed->disconnect_error;
        int r = feed->connection ? connection_receive(feed->connection, true, &reply, error) : -ECONNRESET;
        if (r > 0)
                stream_take(&feed->streams[STREAM_MAIN], feed, &reply);
        return MIN(r, 0);
}

int feed_open(Feed *feed, Error *error) {
        const Source *source = feed->source;
        int r = source_is_stored(source) ? 0 : feed_connect(feed, error);

        if (r < 0)
                return r;
        feed->is_live = feed->events || (!source_is_stored(source) && !source->since && !source->until &&
                                         source->query.last_ns <= feed->window_ns);
        if (!feed->is_live)
                return feed_load(feed, error);
        feed_restart(feed);
        return feed->events ? feed_await_recording(feed, error) : 0;
}

void feed_deinit(Feed *feed) {
        connection_free(TAKE_PTR(feed->connection));
        for (StreamKind kind = 0; kind < STREAM_KINDS; kind++)
                feed_stop(feed, kind);
        pool_deinit(&feed->cpu_numbers);
}

/* With the command line's selection. */
static Packer subscription_params(const Feed *feed) {
        Query query = feed->source->query;
        Packer params = params_new();

        query.step_ns = 1;
        query.detail = DETAIL_CPU;
        query.with_exits = true;
        query_encode(&query, &params);
        pack_uint(pack_key(&params, "interval_ns"), feed->interval_ns);
        return params;
}

/* Takes over `params`. */
static void feed_start(Feed *feed, StreamKind kind, const char *method, Packer params) {
        Stream *stream = &feed->streams[kind];

        feed_stop(feed, kind);
        stream->method = method;
        stream->params = params;
        stream->buffer.window_ns = stream_subscribes(stream) ? feed->source->query.last_ns ?: feed->window_ns : 0;
        stream->id = feed_send(feed, method, &stream->params);
}

void feed_stop(Feed *feed, StreamKind kind) {
        Stream *stream = &feed->streams[kind];
        unsigned generation = stream->buffer.generation;
        Error error;

        if (stream->method && stream_subscribes(stream) && stream->id > 0 && feed->connection &&
            connection_unsubscribe(feed->connection, stream->id, &error) < 0)
                feed_disconnect(feed, &error);
        packer_deinit(&stream->params);
        slice_buffer_deinit(&stream->buffer);
        *stream = (Stream){ .buffer.generation = generation + 1 };
}

void feed_ask_past(Feed *feed, TimeRange range, uint64_t step_ns) {
        Query query = feed->source->query;
        Packer params = params_new();

        query.since_ns = range.since_ns;
        query.until_ns = range.until_ns;
        query.step_ns = step_ns;
        query.last_ns = query.detail = 0;
        query_encode(&query, &params);
        feed_start(feed, STREAM_PAST, "profile", params);
}

void feed_trace(Feed *feed, const char *event) {
        if (!event || source_is_stored(feed->source))
                return feed_stop(feed, STREAM_VIEW);

        Packer params = subscription_params(feed);
        pack_bool(pack_key(&params, strcmp(event, EVENT_LOCK_WAIT) == 0 ? "locks" : "offcpu"), true);
        pack_bool(pack_key(&params, "past"), true);
        feed_start(feed, STREAM_VIEW, "trace", params);
}

static void feed_load_memory(Feed *feed, const Source *source) {
        Stream *stream = &feed->streams[STREAM_VIEW];
        _cleanup_(profile_freep) Profile *profile = NULL;

        feed_stop(feed, STREAM_VIEW);
        stream->method = "memory";
        if (source_load(source, feed->endpoint, &profile, &stream->error) < 0)
                return;

        _cleanup_(profile_update_deinit) ProfileUpdate whole = row_store_copy(feed->store, profile);
        slice_buffer_begin(&stream->buffer, feed->store, &whole, 0);
}

/* It is called at each heartbeat, which comes a little early or late. */
void feed_follow_memory(Feed *feed, TimeRange range, bool refreshes) {
        Stream *stream = &feed->streams[STREAM_VIEW];
        Source source = *feed->source;

        if (stream_is_memory(stream) && memcmp(&range, &feed->memory_range, sizeof(range)) == 0) {
                if (refreshes && feed->memory_ns &&
                    clock_now_ns(CLOCK_MONOTONIC) - feed->memory_ns > MAX(feed->interval_ns, NS_PER_SEC) / 2) {
                        feed->memory_ns = 0;
                        stream->id = feed_send(feed, stream->method, &stream->params);
                }
                return;
        }

        feed->memory_range = range;
        feed->memory_ns = 0;
        query_copy(&source.query, &feed->source->query);
        query_select_memory(&source.query);
        if (range.until_ns) {
                source.since = source.until = NULL;
                source.query.since_ns = range.since_ns;
                source.query.until_ns = range.until_ns;
                source.query.last_ns = 0;
        }
        if (feed->is_live) {
                Packer params = params_new();

                query_encode(&source.query, &params);
                feed_start(feed, STREAM_VIEW, "memory", params);
        } else
                feed_load_memory(feed, &source);
        query_deinit(&source.query);
}

void feed_restart(Feed *feed) {
        Packer params = subscription_params(feed);

        feed_stop(feed, STREAM_PAST);
        feed_stop(feed, STREAM_VIEW);
        if (feed->events)
                event_list_encode(feed->events, feed->frequency, feed->period, &params);
        feed_start(feed, STREAM_MAIN, feed->events ? "record" : "subscribe", params);
}

uint64_t feed_silence_ns(const Feed *feed) {
        uint64_t silence_ns = clock_now_ns(CLOCK_MONOTONIC) - feed->received_ns;

        return feed->is_live && feed->connection && silence_ns > feed->interval_ns + OVERDUE_NS ? silence_ns : 0;
}

int feed_timeout_msec(const Feed *feed) {
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);

        if (!feed->retry_ns)
                return feed->is_live ? (int) ((feed->interval_ns + OVERDUE_NS) / NS_PER_MSEC) + 1 : -1;
        return feed->retry_ns > now_ns ? (int) ((feed->retry_ns - now_ns) / NS_PER_MSEC) + 1 : 0;
}

bool feed_dispatch(Feed *feed) {
        bool changed = false, had_reply = false;

        if (feed_timeout_msec(feed) == 0) {
                feed_reconnect(feed);
                changed = true;
        }
        for (; feed->connection; changed = true) {
                Incoming incoming = {};
                Error error;
                int r = connection_receive(feed->connection, false, &incoming, &error);

                if (r == 0)
                        break;
                if (r < 0 && (r != -EREMOTEIO || incoming.id == 0)) {
                        feed_disconnect(feed, &error);
                        continue;
                }
                feed->received_ns = clock_now_ns(CLOCK_MONOTONIC);
                had_reply |= !incoming.is_update;
                /* What belongs to no stream is a late message for one that was stopped. */
                for (Stream *stream = feed->streams; stream < feed->streams + STREAM_KINDS; stream++)
                        if (stream->method && stream->id == incoming.id && r < 0)
                                stream->error = error;
                        else if (stream->method && stream->id == incoming.id)
                                stream_take(stream, feed, &incoming);
        }
        /* A whole window takes many times its size to decode, and that would stay resident. */
        if (had_reply)
                malloc_trim(0);
        return changed || feed_silence_ns(feed);
}
