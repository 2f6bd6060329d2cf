#include "daemon/serve/feed.h"

#include "daemon/serve/limits.h"
#include "daemon/serve/server.h"
#include "proto/base/memory.h"

#define INTERVAL_MIN_NS (50 * NS_PER_MSEC)
#define INTERVAL_MAX_NS (3600 * NS_PER_SEC)

typedef struct Feed {
        Account *account; /* NULL until it is charged */
        const FeedSource *source;
        void *state;
        uint64_t interval_ns, due_ns;
        Alarm alarm;
        bool sending;
        uint64_t stopped_ns;
} Feed;

static void feed_release(void *state) {
        Feed *feed = state;

        if (feed->account)
                account_refund_subscription(feed->account);
        feed->source->release(feed->state);
        alarm_deinit(&feed->alarm);
        free(feed);
}

static void feed_plan(Feed *feed) {
        feed->due_ns = MAX(feed->due_ns + feed->interval_ns, clock_now_ns(CLOCK_MONOTONIC) + feed->interval_ns / 2);
        alarm_set(&feed->alarm, feed->due_ns, MIN(feed->interval_ns / 50, 20 * NS_PER_MSEC));
}

static void on_synced(Call *call) {
        Feed *feed = call->state;

        feed->sending = false;
        if (!call_send_profile(call, feed->source->next(feed->state, call)) || !feed->stopped_ns)
                return;
        if (call->sync.time_ns >= feed->stopped_ns)
                call_end(call);
        else
                feed_send(call);
}

static void on_turn_to_prepare(Call *call) {
        const Feed *feed = call->state;

        feed->source->prepare(feed->state);
        call_sync(call, on_synced);
}

void feed_send(Call *call) {
        Feed *feed = call->state;

        if (EXCHANGE(feed->sending, true))
                return;
        if (feed->source->prepare)
                call_queue(call, on_turn_to_prepare);
        else
                call_sync(call, on_synced);
}

static void on_alarm(void *userdata) {
        Call *call = userdata;

        feed_plan(call->state);
        if (peer_is_reading(call->peer) && call->peer->unanswered != call)
                feed_send(call);
}

static void feed_stop(Call *call) {
        Feed *feed = call->state;

        feed->stopped_ns = clock_now_ns(CLOCK_BOOTTIME);
        feed_send(call);
}

int feed_start(Call *call, const msgpack_object *params, const FeedSource *source, void *state, Error *error) {
        Feed *feed = memory_new(Feed, 1);
        int r;

        *feed = (Feed){ .source = source, .state = state, .interval_ns = NS_PER_SEC };
        call->state = feed;
        call->release = feed_release;

        r = param_uint(params, "interval_ns", INTERVAL_MIN_NS, INTERVAL_MAX_NS, &feed->interval_ns, error);
        if (r < 0)
                return r;
        if (call->peer->calls.n > SUBSCRIPTIONS_PER_CONNECTION)
                return error_set(error, EBUSY, "limit", "a connection can have %d subscriptions; end one first",
                                 SUBSCRIPTIONS_PER_CONNECTION);
        r = account_charge_subscription(call->peer->account, error);
        if (r < 0)
                return r;

        feed->account = call->peer->account;
        feed->due_ns = clock_now_ns(CLOCK_MONOTONIC);
        call->stop = feed_stop;
        alarm_init(&feed->alarm, call->server->event, on_alarm, call);
        feed_plan(feed);
        return 0;
}
