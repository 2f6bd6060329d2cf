#include "daemon/instruments/memory/kill-log.h"

#include <fcntl.h>

#include "proto/base/log.h"
#include "proto/base/memory.h"
#include "proto/model/matcher.h"
#include "proto/model/memory-events.h"
#include "proto/model/profile-copy.h"
#include "proto/model/profile-select.h"

#define OPEN_WAIT_MSEC 200

static Profile *profile_duplicate(const Profile *profile) {
        return profile_select(profile, &(Query){});
}

/* The folder is made for the first kill. */
static void run_job(void *userdata) {
        KillLog *log = userdata;
        __typeof__(log->write) *write = &log->write;

        if (write->dir.dir_fd < 0 && (write->kill || access(log->folder, F_OK) == 0))
                write->result = history_dir_open(&write->dir, log->folder, &write->error);
        if (write->dir.dir_fd < 0)
                return;
        if (write->kill)
                write->result = history_dir_append(&write->dir, write->kill, &write->retention, &write->error);
        history_dir_expire(&write->dir, &write->retention, write->now_ns);
}

static void on_job_done(void *userdata) {
        KillLog *log = userdata;
        _cleanup_(profile_freep) Profile *written = TAKE_PTR(log->write.kill);

        catalog_deinit(&log->dir.catalog);
        log->dir = log->write.dir;
        if (log->write.result < 0 && written)
                return log_warning("an OOM kill is not yet on disk: %s", log->write.error.message);
        if (written) {
                profile_free(log->unsaved.items[0]);
                array_remove(&log->unsaved, 0, 1);
        }
        if (log->unsaved.n > 0)
                kill_log_maintain(log, 0);
}

void kill_log_maintain(KillLog *log, uint64_t now_ns) {
        const Config *config = log->config;
        Retention retention = { config->history_age_ns, config->history_bytes / HISTORY_MINOR_PARTS,
                                config->history_cmdlines };
        CatalogSummary held = catalog_summarize(&log->dir.catalog);

        if (log->job.is_running)
                return;
        if (!config->history) {
                log->has_looked = false;
                return history_dir_close(&log->dir);
        }
        if (EXCHANGE(log->has_looked, true) && log->unsaved.n == 0 && held.size_bytes <= retention.max_size_bytes &&
            (held.n_slices == 0 || held.start_ns + retention.max_age_ns > now_ns))
                return;

        log->write = (__typeof__(log->write)){ { log->dir.dir_fd }, retention, now_ns };
        log->write.kill = log->unsaved.n > 0 ? profile_duplicate(log->unsaved.items[0]) : NULL;
        catalog_copy(&log->write.dir.catalog, &log->dir.catalog);
        if (job_start(&log->job, log->event) < 0) {
                catalog_deinit(&log->write.dir.catalog);
                profile_free(TAKE_PTR(log->write.kill));
        }
}

void kill_log_init(KillLog *log, sd_event *event, const Config *config) {
        *log = (KillLog){ event, config, string_format("%s/kills", config->state_dir), HISTORY_DIR_INIT,
                          .job = { run_job, on_job_done, log } };
}

void kill_log_deinit(KillLog *log) {
        while (log->job.is_running)
                job_wait(&log->job, -1);
        ARRAY_FOREACH(kill, &log->unsaved)
                profile_free(*kill);
        array_deinit(&log->unsaved);
        history_dir_close(&log->dir);
        free(log->folder);
}

void kill_log_add(KillLog *log, Profile *kill) {
        size_t oldest = log->write.kill ? 1 : 0;

        if (log->unsaved.n >= KILLS_UNSAVED_MAX) {
                if (log->config->history)
                        log_warning("the record of an OOM kill is lost: %d others wait for the disk",
                                    KILLS_UNSAVED_MAX);
                profile_free(log->unsaved.items[oldest]);
                array_remove(&log->unsaved, oldest, 1);
        }
        array_push(&log->unsaved, kill);
        kill_log_maintain(log, 0);
}

void kill_snapshot_init(KillSnapshot *snapshot, KillLog *log) {
        if (log->dir.dir_fd < 0)
                job_wait(&log->job, OPEN_WAIT_MSEC);
        *snapshot = (KillSnapshot){ { fcntl(log->dir.dir_fd, F_DUPFD_CLOEXEC, 3) } };
        catalog_copy(&snapshot->dir.catalog, &log->dir.catalog);
        ARRAY_FOREACH(kill, &log->unsaved)
                array_push(&snapshot->unsaved, profile_duplicate(*kill));
}

void kill_snapshot_deinit(KillSnapshot *snapshot) {
        ARRAY_FOREACH(kill, &snapshot->unsaved)
                profile_free(*kill);
        array_deinit(&snapshot->unsaved);
        history_dir_close(&snapshot->dir);
}

EventId kill_event_add(Profile *profile) {
        Event event = { .name = profile_add_string(profile, memory_event_name(MEMORY_KILLED)) };

        event.unit = profile_add_string(profile, "bytes");
        return profile_add_row(profile, ROW_EVENT, &event);
}

/* Takes the kill over. Its span is left out, as no time was sampled for it. */
static void add_kill(Profile *profile, Profile *whole, const Access *access, const Query *query) {
        _cleanup_(profile_freep) Profile *kill = access_restrict(access, whole);
        _cleanup_(profile_copy_deinit) ProfileCopy copy;
        _cleanup_(matcher_deinit) Matcher matcher;

        matcher_init(&matcher, kill, query);
        profile_copy_init(&copy, profile, kill);
        ARRAY_FOREACH(sample, &kill->samples)
                if (matcher_takes_sample(&matcher, sample))
                        profile_copy_samples(&copy, sample, 1);
}

static bool query_holds(const Query *query, uint64_t time_ns) {
        uint64_t end_ns = query->until_ns ?: clock_now_ns(CLOCK_REALTIME);

        return time_ns >= query->since_ns && time_ns < (query->until_ns ?: UINT64_MAX) &&
               (!query->last_ns || time_ns + query->last_ns >= end_ns);
}

int kill_snapshot_export(KillSnapshot *snapshot, const Access *access, const Query *query, Profile *profile,
                         Error *error) {
        const SliceFiles *slices = &snapshot->dir.catalog.levels[0];

        kill_event_add(profile);
        ARRAY_FOREACH(kill, &snapshot->unsaved)
                if (query_holds(query, (*kill)->start_ns))
                        add_kill(profile, TAKE_PTR(*kill), access, query);
        for (size_t i = slices->n; i-- > 0;) {
                Profile *kill;

                if (!query_holds(query, slices->items[i].start_ns))
                        continue;
                if (profile_end(profile, ROW_KILL) > KILLS_ANSWERED_MAX) {
                        profile_warn(profile, "more-kills", "only the latest kills are shown",
                                     "ask for earlier ones with --until");
                        break;
                }

                int r = history_dir_read(&snapshot->dir, &slices->items[i], PART_FULL, &kill, error);
                if (r < 0)
                        return r;
                if (r > 0)
                        add_kill(profile, kill, access, query);
                else if (slices->items[i].state == SLICE_DAMAGED)
                        profile_warn(profile, "history-damaged", "the record of a kill is damaged, and was skipped",
                                     "the daemon's log names the file; check the disk");
        }
        return 0;
}
