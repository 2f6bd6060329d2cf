/* `profile` and `subscribe`: the window's samples, and through past.h those before it. */
#include "daemon/serve/feed.h"
#include "daemon/serve/methods.h"
#include "daemon/serve/server.h"
#include "proto/base/memory.h"

typedef struct Range {
        uint64_t start_ns, end_ns; /* CLOCK_BOOTTIME */
} Range;

static uint64_t boot_time(const Window *window, uint64_t unix_ns) {
        return (uint64_t) MAX((int64_t) (unix_ns - window->unix_offset_ns), INT64_C(0));
}

/* The part of the query's range that the window holds at `now_ns`. */
static Range query_range(const Query *query, const Window *window, uint64_t now_ns) {
        uint64_t end_ns = query->until_ns ? MIN(boot_time(window, query->until_ns), now_ns) : now_ns;
        uint64_t start_ns = MAX(window_start_ns(window, now_ns), boot_time(window, query->since_ns));

        if (query->last_ns)
                start_ns = MAX(start_ns, end_ns - MIN(end_ns, query->last_ns));
        return (Range){ MIN(start_ns, end_ns), end_ns };
}

static Profile *export_range(const Call *call, Range range) {
        Access access = peer_access(call->peer);

        return window_export_for(&call->server->collector->window, range.start_ns, range.end_ns, call->query.step_ns,
                                 call_detail(call), &(WindowInterest){ &call->query, access.sees_all, access.uid });
}

static void on_profile_synced(Call *call) {
        Range range = query_range(&call->query, &call->server->collector->window, call->sync.time_ns);

        if (!past_take_call(call->server->past, call))
                call_send_profile(call, export_range(call, range));
}

int method_profile(Call *call, const msgpack_object *params, Error *error) {
        int r = past_check_call(call, error);

        if (r >= 0)
                call_sync(call, on_profile_synced);
        return r;
}

static Profile *subscription_next(void *state, const Call *call) {
        const Window *window = &call->server->collector->window;
        Range *range = state;

        if (range->end_ns)
                *range = (Range){ MAX(range->end_ns, MIN(window_oldest_ns(window), call->sync.time_ns)),
                                  call->sync.time_ns };
        else
                *range = query_range(&call->query, window, call->sync.time_ns);
        return export_range(call, *range);
}

static void on_subscription_synced(Call *call) {
        if (!past_take_call(call->server->past, call))
                feed_send(call);
}

int method_subscribe(Call *call, const msgpack_object *params, Error *error) {
        static const FeedSource source = { subscription_next, free };
        int r;

        if (call->query.until_ns)
                return error_set(error, EINVAL, "bad-request", "a subscription has no \"until_ns\"");
        r = feed_start(call, params, &source, memory_new(Range, 1), error);
        if (r < 0)
                return r;
        if (call->query.since_ns || call->query.last_ns > call->server->config->window_ns)
                call_sync(call, on_subscription_synced);
        else
                feed_send(call);
        return 0;
}
