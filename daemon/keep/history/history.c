#include "daemon/keep/history/history.h"

#include "daemon/keep/history/worker.h"
#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"

/* However short the window, it must hold a slice until that is written. */
#define WINDOW_KEEP_NS (30 * NS_PER_SEC)
#define OPEN_WAIT_MSEC 200
#define TICK_DELAY_NS (20 * NS_PER_MSEC) /* more than the window's time can be off */
#define TICK_SLACK_NS (100 * NS_PER_MSEC)
/* A clock that leaps ahead may be wrong, and would expire everything: there is this long to set it right. */
#define LEAP_MIN_NS (60 * NS_PER_SEC)
#define LEAP_DISTRUST_NS (3600 * NS_PER_SEC)
/* A machine that boots with a wrong clock shows no leap, only a long absence. */
#define ABSENCE_MIN_NS (NS_PER_SEC * 24 * 3600)

/* The thread's own while it runs. */
typedef struct WriteJob {
        Ledger ledger;
        const char *state_dir;
        Retention retention;
        Profile *slice;  /* may be NULL */
        uint64_t end_ns; /* CLOCK_BOOTTIME: where the cursor goes once it is saved */
        uint64_t now_ns; /* as for ledger_expire() */
        bool saved, found_absence;
        Error problem;
} WriteJob;

struct History {
        const Config *config;
        Collector *collector;
        char *state_dir;
        bool enabled;
        bool has_new_settings; /* which no job has applied yet */
        Ledger ledger;
        Error problem; /* its message is "" unless history is paused */

        /* CLOCK_BOOTTIME */
        uint64_t saved_ns, synced_ns, distrust_until_ns;
        uint64_t unix_offset_ns;

        Alarm tick;
        Sync sync;
        Worker worker;
        WriteJob job;
};

DEFINE_CLEANUP(History *, history_free)

static int open_ledger(WriteJob *job) {
        int r = ledger_open(&job->ledger, job->state_dir, &job->problem);
        uint64_t end_ns = catalog_summarize(&job->ledger.catalog).end_ns;

        job->found_absence = end_ns && job->now_ns > end_ns + ABSENCE_MIN_NS;
        if (job->found_absence)
                job->now_ns = 0;
        return r;
}

static void run_job(void *userdata) {
        WriteJob *job = &((History *) userdata)->job;
        _cleanup_(profile_freep) Profile *slice = TAKE_PTR(job->slice);

        if (job->ledger.dir_fd < 0 && open_ledger(job) < 0)
                return;
        job->saved = !slice || ledger_append(&job->ledger, slice, &job->retention, &job->problem) == 0;
        profile_free(TAKE_PTR(slice));
        if (job->saved && job->end_ns)
                ledger_roll_up(&job->ledger, &job->retention, &job->problem);
        ledger_expire(&job->ledger, &job->retention, job->now_ns);
}

static uint64_t cursor_ns(const History *history) {
        return MAX(history->saved_ns, window_oldest_ns(&history->collector->window));
}

/* Slices end at whole multiples of their length in Unix time. */
static uint64_t next_boundary_ns(const History *history, uint64_t time_ns) {
        uint64_t length_ns = slice_levels[0].length_ns;

        return time_ns + length_ns - (time_ns + history->collector->window.unix_offset_ns) % length_ns;
}

static uint64_t trusted_now_ns(History *history) {
        uint64_t now_ns = clock_now_ns(CLOCK_BOOTTIME), offset_ns = clock_now_ns(CLOCK_REALTIME) - now_ns;

        if (history->unix_offset_ns && (int64_t) (offset_ns - history->unix_offset_ns) > (int64_t) LEAP_MIN_NS)
                history->distrust_until_ns = now_ns + LEAP_DISTRUST_NS;
        history->unix_offset_ns = offset_ns;
        return now_ns < history->distrust_until_ns ? 0 : now_ns + offset_ns;
}

/* With `end_ns` 0 the job only opens the folder and removes what has expired. */
static void prepare_job(History *history, uint64_t end_ns) {
        const Config *config = history->config;
        WriteJob *job = &history->job;

        *job = (WriteJob){
                .ledger = { history->ledger.dir_fd },
                .state_dir = history->state_dir,
                .retention = { config->history_age_ns, config->history_bytes, config->history_cmdlines },
                .end_ns = end_ns,
                .now_ns = trusted_now_ns(history),
        };
        history->has_new_settings = false;
        catalog_copy(&job->ledger.catalog, &history->ledger.catalog);
        if (end_ns)
                job->slice = window_export(&history->collector->window, cursor_ns(history), end_ns, 0, 0);
        if (job->slice && job->slice->spans.n == 0)
                profile_free(TAKE_PTR(job->slice));
}

static void adopt_job(History *history) {
        WriteJob *job = &history->job;
        bool tells_of_disk = job->end_ns || history->ledger.dir_fd < 0;

        profile_free(TAKE_PTR(job->slice));
        catalog_note_damage(&job->ledger.catalog, &history->ledger.catalog);
        catalog_deinit(&history->ledger.catalog);
        history->ledger = EXCHANGE(job->ledger, LEDGER_INIT);
        if (job->found_absence)
                history->distrust_until_ns = clock_now_ns(CLOCK_BOOTTIME) + LEAP_DISTRUST_NS;
        if (job->saved)
                history->saved_ns = MAX(history->saved_ns, job->end_ns);

        if (!tells_of_disk || strcmp(job->problem.message, history->problem.message) == 0)
                return;
        history->problem = job->problem;
        if (*history->problem.message)
                log_warning("history is paused, and profiling goes on: %s", history->problem.message);
        else
                log_info("history is being written again");
}

static void start_job(History *history, uint64_t end_ns) {
        prepare_job(history, end_ns);

        int r = worker_start(&history->worker);
        if (r < 0) {
                error_set(&history->job.problem, r, "history", "cannot start a thread: %m");
                adopt_job(history);
        }
}

static void save_next(History *history) {
        uint64_t end_ns = next_boundary_ns(history, cursor_ns(history));

        if (history->enabled && !history->worker.busy && end_ns <= history->synced_ns)
                start_job(history, end_ns);
}

static void on_job_done(void *userdata) {
        History *history = userdata;

        adopt_job(history);
        if (history->job.saved)
                save_next(history);
        if (history->has_new_settings && !history->worker.busy)
                start_job(history, 0);
}

static void on_synced(void *userdata) {
        History *history = userdata;

        history->synced_ns = history->sync.time_ns;
        save_next(history);
}

/* By the clock itself, as the window learns Unix time only in the collector's first round. */
static void plan_tick(History *history) {
        uint64_t length_ns = slice_levels[0].length_ns, left_ns = length_ns - clock_now_ns(CLOCK_REALTIME) % length_ns;

        alarm_set(&history->tick, clock_now_ns(CLOCK_MONOTONIC) + left_ns + TICK_DELAY_NS, TICK_SLACK_NS);
}

static void on_tick(void *userdata) {
        History *history = userdata;

        plan_tick(history);
        collector_cancel_sync(history->collector, &history->sync);
        collector_sync(history->collector, &history->sync);
}

static void finish_jobs(History *history) {
        history->synced_ns = 0;
        history->has_new_settings = false;
        worker_wait(&history->worker, -1);
}

void history_configure(History *history) {
        history->enabled = history->config->history;
        history->collector->window.min_keep_ns = history->enabled ? WINDOW_KEEP_NS : 0;
        if (history->enabled) {
                plan_tick(history);
                history->has_new_settings = true;
                if (!history->worker.busy)
                        start_job(history, 0);
                return;
        }

        alarm_clear(&history->tick);
        finish_jobs(history);
        ledger_close(&history->ledger);
        history->problem = (Error){};
}

void history_flush(History *history, uint64_t until_ns) {
        finish_jobs(history);
        while (history->enabled && cursor_ns(history) < until_ns) {
                prepare_job(history, MIN(next_boundary_ns(history, cursor_ns(history)), until_ns));
                run_job(history);
                adopt_job(history);
                if (!history->job.saved)
                        return;
        }
}

int history_new(sd_event *event, const Config *config, Collector *collector, History **ret_history, Error *error) {
        _cleanup_(history_freep) History *history = memory_new(History, 1);

        *history = (History){
                .config = config,
                .collector = collector,
                .state_dir = string_copy(config->state_dir),
                .ledger = LEDGER_INIT,
                .sync = { .done = on_synced, .userdata = history },
        };
        alarm_init(&history->tick, event, on_tick, history);

        int r = worker_init(&history->worker, event, run_job, on_job_done, history);
        if (r < 0)
                return error_set(error, r, "start", "cannot set up history: %m");
        history_configure(history);
        worker_wait(&history->worker, OPEN_WAIT_MSEC);
        *ret_history = TAKE_PTR(history);
        return 0;
}

void history_free(History *history) {
        if (!history)
                return;
        finish_jobs(history);
        worker_deinit(&history->worker);
        collector_cancel_sync(history->collector, &history->sync);
        alarm_deinit(&history->tick);
        ledger_close(&history->ledger);
        free(history->state_dir);
        free(history);
}

HistoryView history_view(History *history) {
        bool is_open = history->ledger.dir_fd >= 0;

        return (HistoryView){ is_open ? &history->ledger : NULL, cursor_ns(history),
                              history->enabled && !is_open && !*history->problem.message };
}

void history_pack_status(const History *history, Packer *packer) {
        CatalogSummary summary = catalog_summarize(&history->ledger.catalog);

        pack_map_begin(packer);
        pack_bool(pack_key(packer, "enabled"), history->enabled);
        pack_bool(pack_key(packer, "paused"), *history->problem.message);
        pack_string(pack_key(packer, "problem"), history->problem.message);
        pack_uint(pack_key(packer, "start_ns"), summary.start_ns);
        pack_uint(pack_key(packer, "end_ns"), summary.end_ns);
        pack_uint(pack_key(packer, "size_bytes"), summary.size_bytes);
        pack_uint(pack_key(packer, "slices"), summary.n_slices);
        pack_uint(pack_key(packer, "damaged"), summary.n_damaged);
        pack_uint(pack_key(packer, "max_age_ns"), history->config->history_age_ns);
        pack_uint(pack_key(packer, "max_size_bytes"), history->config->history_bytes);
        pack_map_end(packer);
}
