#include "daemon/serve/past.h"

#include <fcntl.h>

#include "daemon/keep/export.h"
#include "daemon/keep/history/history.h"
#include "daemon/keep/history/recall.h"
#include "daemon/keep/history/worker.h"
#include "daemon/serve/server.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/wire/profile-codec.h"

/* "--since -60s" is a little more than a window of 60 s by the time it arrives. */
#define WINDOW_OVERHANG_NS (500 * NS_PER_MSEC)

/* The thread's own while it runs, but for `cancelled`. */
typedef struct ReadJob {
        Ledger ledger;
        Query query;
        Access access;
        uint64_t since_ns, until_ns;
        Profile *unsaved;
        atomic_bool cancelled;

        int result;
        Packer answer;
        Error error;
} ReadJob;

struct Past {
        Worker worker;
        ReadJob job;
        Call *running; /* NULL once its peer has gone */
        uint64_t started_ns;
        ARRAY(Call *) waiting;
};

static void job_deinit(ReadJob *job) {
        ledger_close(&job->ledger);
        query_deinit(&job->query);
        profile_free(TAKE_PTR(job->unsaved));
        packer_deinit(&job->answer);
}

static Profile *restrict_profile(Profile *profile, const void *access) {
        return access_select(access, profile, &(Query){});
}

static void run_job(void *userdata) {
        ReadJob *job = &((Past *) userdata)->job;
        Recall recall = { &job->query,      job->since_ns, job->until_ns,  job->unsaved,
                          restrict_profile, &job->access,  &job->cancelled };
        _cleanup_(profile_freep) Profile *profile = NULL;

        job->result = recall_run(&recall, &job->ledger, &profile, &job->error);
        if (job->result < 0)
                return;
        profile->host = profile->host ?: export_host(profile); /* a range that is all gap has no slice to name it */
        profile_encode(profile, job->query.compact, &job->answer);
}

/* By the clock, not by CPU time: while it waits for the disk, others wait for it. */
static void charge(const Past *past, const Call *call) {
        account_charge_time(call->peer->account, clock_now_ns(CLOCK_MONOTONIC) - past->started_ns);
}

static void on_job_done(void *userdata) {
        Past *past = userdata;
        Call *call = TAKE_PTR(past->running);
        ReadJob *job = &past->job;

        if (call) {
                Ledger *ledger = history_view(call->server->history).ledger;

                if (ledger)
                        catalog_note_damage(&ledger->catalog, &job->ledger.catalog);
                charge(past, call);
                if (job->result < 0)
                        call_fail(call, &job->error);
                else
                        call_reply(call, &job->answer);
        }
        job_deinit(job);

        ARRAY_FOREACH(waiting, &past->waiting)
                call_queue(*waiting, (*waiting)->next);
        past->waiting.n = 0;
}

int past_new(sd_event *event, Past **ret_past, Error *error) {
        Past *past = *ret_past = memory_new(Past, 1);

        past->job.ledger = LEDGER_INIT;

        int r = worker_init(&past->worker, event, run_job, on_job_done, past);
        return r < 0 ? error_set(error, r, "start", "cannot set up history: %m") : 0;
}

void past_free(Past *past) {
        if (!past)
                return;
        worker_deinit(&past->worker);
        job_deinit(&past->job);
        array_deinit(&past->waiting);
        free(past);
}

void past_forget_call(Past *past, const Call *call) {
        for (size_t i = past->waiting.n; i-- > 0;)
                if (past->waiting.items[i] == call)
                        array_remove(&past->waiting, i, 1);
        if (past->running != call)
                return;
        charge(past, TAKE_PTR(past->running));
        past->job.cancelled = true;
}

/* All in Unix time. */
typedef struct Times {
        uint64_t since_ns, until_ns;
        uint64_t window_start_ns, unsaved_ns, now_ns;
} Times;

static Times find_times(const Call *call, const HistoryView *view, uint64_t now_ns) {
        const Window *window = &call->server->collector->window;
        const Query *query = &call->query;
        Times times = {
                .window_start_ns = window_start_ns(window, now_ns) + window->unix_offset_ns,
                .unsaved_ns = view->unsaved_ns + window->unix_offset_ns,
                .now_ns = now_ns + window->unix_offset_ns,
        };

        /* What was written before the clock was set back lies in the future, for a range that starts there. */
        times.until_ns = query->until_ns ?: times.now_ns;
        if (query->since_ns <= times.now_ns)
                times.until_ns = MIN(times.until_ns, times.now_ns);
        times.since_ns =
                MAX(query->since_ns, query->last_ns ? times.until_ns - MIN(times.until_ns, query->last_ns) : 0);
        return times;
}

static bool leaves_window(const Query *query, const Times *times) {
        return (query->since_ns || query->until_ns || query->last_ns) && times->since_ns < times->until_ns &&
               (times->since_ns + WINDOW_OVERHANG_NS < times->window_start_ns || times->since_ns > times->now_ns);
}

static bool holds_any(const Catalog *catalog, uint64_t since_ns, uint64_t until_ns) {
        CATALOG_FOREACH(slice, catalog)
        if (slice_overlaps(slice, since_ns, until_ns))
                return true;
        return false;
}

/* Whether the range has samples that the window no longer shows. */
static bool has_older_samples(const Times *times, const Catalog *catalog) {
        if (times->since_ns > times->now_ns)
                return holds_any(catalog, times->since_ns, times->until_ns);

        uint64_t until_ns = MIN(times->until_ns, times->window_start_ns);
        return MAX(times->since_ns, times->unsaved_ns) < until_ns || holds_any(catalog, times->since_ns, until_ns);
}

int past_check_call(const Call *call, Error *error) {
        HistoryView view = history_view(call->server->history);
        Times times = find_times(call, &view, clock_now_ns(CLOCK_BOOTTIME));

        if (view.ledger && leaves_window(&call->query, &times) && has_older_samples(&times, &view.ledger->catalog))
                return recall_check(&call->query, error);
        return 0;
}

static int start_job(Past *past, Call *call, const Times *times, const HistoryView *view) {
        const Window *window = &call->server->collector->window;
        ReadJob *job = &past->job;

        *job = (ReadJob){
                .ledger = { fcntl(view->ledger->dir_fd, F_DUPFD_CLOEXEC, 3) },
                .access = peer_access(call->peer),
                .since_ns = times->since_ns,
                .until_ns = times->until_ns,
        };
        if (job->ledger.dir_fd < 0)
                return -errno;
        catalog_copy(&job->ledger.catalog, &view->ledger->catalog);
        query_copy(&job->query, &call->query);

        uint64_t start_ns = MAX(times->unsaved_ns, times->since_ns), end_ns = MIN(times->until_ns, times->now_ns);
        if (start_ns < end_ns)
                job->unsaved = window_export(window, start_ns - window->unix_offset_ns, end_ns - window->unix_offset_ns,
                                             call->query.step_ns ? 1 : 0, 0);

        int r = worker_start(&past->worker);
        if (r < 0) {
                job_deinit(job);
                return r;
        }
        past->running = call;
        past->started_ns = clock_now_ns(CLOCK_MONOTONIC);
        return 0;
}

/* Returns 0 to leave the call to the window. */
static int take_call(Past *past, Call *call, Error *error) {
        HistoryView view = history_view(call->server->history);
        Times times = find_times(call, &view, call->sync.time_ns);
        Query *query = &call->query;

        if (!leaves_window(query, &times))
                return 0;
        if (view.is_opening)
                return error_set(error, EBUSY, "limit", "history is still being opened; try again in a moment");
        if (!view.ledger)
                return 0;

        /* With nothing older in the range, history adds only the knowledge that the daemon was down, and costs detail.
         */
        int r = recall_check(query, error);
        if (!has_older_samples(&times, &view.ledger->catalog) &&
            (r < 0 || !holds_any(&view.ledger->catalog, 0, times.since_ns)))
                return 0;
        if (r < 0)
                return r;

        if (past->worker.busy) {
                array_push(&past->waiting, call);
                return 1;
        }
        r = start_job(past, call, &times, &view);
        if (r < 0)
                return error_set(error, r, "limit", "cannot read history: %m");

        /* A subscription goes on from here. */
        query->since_ns = times.now_ns;
        query->last_ns = 0;
        return 1;
}

bool past_take_call(Past *past, Call *call) {
        Error error;
        int r = take_call(past, call, &error);

        if (r < 0)
                call_fail(call, &error);
        return r != 0;
}
