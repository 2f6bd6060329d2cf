#include <malloc.h>

#include "daemon/keep/history/history-state.h"
#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"

#define OPEN_WAIT_MSEC 200
/* A clock that leaps ahead may be wrong, and would expire everything: there is this long to set it right. */
#define LEAP_MIN_NS (60 * NS_PER_SEC)
#define LEAP_DISTRUST_NS (3600 * NS_PER_SEC)
/* A machine that boots with a wrong clock shows no leap, only a long absence. */
#define ABSENCE_MIN_NS (NS_PER_SEC * 24 * 3600)

static int open_dir(WriteJob *job, const char *state_dir) {
        int r = history_dir_open(&job->dir, state_dir, &job->problem);
        uint64_t end_ns = catalog_summarize(&job->dir.catalog).end_ns;

        job->found_absence = end_ns && job->now_ns > end_ns + ABSENCE_MIN_NS;
        if (job->found_absence)
                job->now_ns = 0;
        return r;
}

static void run_job(void *userdata) {
        History *history = userdata;
        WriteJob *job = &history->write;

        if (job->dir.dir_fd < 0 && open_dir(job, history->state_dir) < 0)
                return;

        Profile *slice =
                job->slice ? snapshot_export(job->slice, &ACCESS_ALL, &(Query){ .step_ns = SLICE_STEP_NS }) : NULL;
        job->saved = !slice || slice->spans.n == 0 ||
                     history_dir_append(&job->dir, slice, &job->retention, &job->problem) == 0;
        profile_free(slice);
        if (job->saved && job->end_ns)
                history_dir_roll_up(&job->dir, &job->retention, &job->problem);
        history_dir_expire(&job->dir, &job->retention, job->now_ns);
        /* A roll-up can need many times what the daemon otherwise holds, in pieces that free() alone would keep. */
        malloc_trim(0);
}

/* Slices end at whole multiples of their length in Unix time. */
static uint64_t next_boundary_ns(const History *history) {
        uint64_t length_ns = slice_levels[0].length_ns, time_ns = history_cursor_ns(history);

        return time_ns + length_ns - (time_ns + history->window->shared->unix_offset_ns) % length_ns;
}

static uint64_t trusted_now_ns(History *history) {
        uint64_t now_ns = clock_now_ns(CLOCK_BOOTTIME), offset_ns = clock_now_ns(CLOCK_REALTIME) - now_ns;

        if (history->unix_offset_ns && (int64_t) (offset_ns - history->unix_offset_ns) > (int64_t) LEAP_MIN_NS)
                history->distrust_until_ns = now_ns + LEAP_DISTRUST_NS;
        history->unix_offset_ns = offset_ns;
        return now_ns < history->distrust_until_ns ? 0 : now_ns + offset_ns;
}

static void adopt_job(History *history) {
        WriteJob *job = &history->write;
        bool tells_of_disk = job->end_ns || history->dir.dir_fd < 0;

        snapshot_free(TAKE_PTR(job->slice));
        catalog_note_damage(&job->dir.catalog, &history->dir.catalog);
        catalog_deinit(&history->dir.catalog);
        history->dir = EXCHANGE(job->dir, HISTORY_DIR_INIT);
        if (job->found_absence)
                history->distrust_until_ns = clock_now_ns(CLOCK_BOOTTIME) + LEAP_DISTRUST_NS;
        if (job->saved)
                history->saved_ns = MAX(history->saved_ns, job->end_ns);

        if (!tells_of_disk || strcmp(job->problem.message, history->problem.message) == 0)
                return;
        history->problem = job->problem;
        if (history->is_minor)
                return;
        if (*history->problem.message)
                log_warning("history is paused, and profiling goes on: %s", history->problem.message);
        else
                log_info("history is being written again");
}

/* With `end_ns` 0 the job only opens the folder and removes what has expired. */
static void start_job(History *history, uint64_t end_ns) {
        const Config *config = history->config;
        uint64_t minor_bytes = config->history_bytes / HISTORY_MINOR_PARTS;
        WriteJob *job = &history->write;

        *job = (WriteJob){
                .dir = { history->dir.dir_fd },
                .retention = { config->history_age_ns,
                               history->is_minor ? minor_bytes : config->history_bytes - 2 * minor_bytes,
                               config->history_cmdlines },
                .slice =
                        end_ns ? history->read(history->userdata, (Range){ history_cursor_ns(history), end_ns }) : NULL,
                .end_ns = end_ns,
                .now_ns = trusted_now_ns(history),
        };
        if (job->slice)
                job->slice->omits_cmdlines = !config->history_cmdlines;
        history->has_new_settings = false;
        catalog_copy(&job->dir.catalog, &history->dir.catalog);

        int r = job_start(&history->job, history->event);
        if (r < 0) {
                error_set(&job->problem, r, "history", "cannot start a thread: %m");
                adopt_job(history);
        }
}

void history_save(History *history, uint64_t until_ns) {
        history->complete_ns = until_ns;
        if (history->enabled && !history->job.is_running && next_boundary_ns(history) <= until_ns)
                start_job(history, next_boundary_ns(history));
}

static void on_job_done(void *userdata) {
        History *history = userdata;

        adopt_job(history);
        if (history->write.saved)
                history_save(history, history->complete_ns);
        if (history->has_new_settings && !history->job.is_running)
                start_job(history, 0);
}

static void finish_jobs(History *history) {
        history->complete_ns = 0;
        history->has_new_settings = false;
        job_wait(&history->job, -1);
}

void history_configure(History *history) {
        history->enabled = history->has_new_settings = history->config->history;
        if (!history->enabled) {
                finish_jobs(history);
                history_dir_close(&history->dir);
                history->problem = (Error){};
        } else if (!history->job.is_running)
                start_job(history, 0);
}

void history_flush(History *history, uint64_t until_ns) {
        finish_jobs(history);
        while (history->enabled && history_cursor_ns(history) < until_ns) {
                start_job(history, MIN(next_boundary_ns(history), until_ns));
                finish_jobs(history);
                if (!history->write.saved)
                        return;
        }
}

void history_wait_open(History *history) {
        if (history->dir.dir_fd < 0)
                job_wait(&history->job, OPEN_WAIT_MSEC);
}

uint64_t history_now_ns(History *history) {
        return history->dir.dir_fd < 0 ? 0 : trusted_now_ns(history);
}

History *history_new(sd_event *event, const Config *config, const char *folder, const Timeline *window,
                     WindowReader *read, void *userdata) {
        History *history = memory_new(History, 1);

        *history =
                (History){ event,
                           config,
                           window,
                           read,
                           userdata,
                           folder ? string_format("%s/%s", config->state_dir, folder) : string_copy(config->state_dir),
                           folder,
                           .dir = HISTORY_DIR_INIT,
                           .job = { run_job, on_job_done, history } };
        history_configure(history);
        if (!folder)
                history_wait_open(history);
        return history;
}

void history_free(History *history) {
        finish_jobs(history);
        history_dir_close(&history->dir);
        free(history->state_dir);
        free(history);
}

void history_pack_status(const History *history, Packer *packer) {
        CatalogSummary summary = catalog_summarize(&history->dir.catalog);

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
