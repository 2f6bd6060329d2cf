/* The kills of the OOM killer. Each is a profile, written at once as a slice in a folder where none is ever summed. */
#pragma once

#include "daemon/base/job.h"
#include "daemon/instruments/instrument.h"

/* Waiting for the disk, or kept without one; and in one answer. Beyond these, the oldest are left out. */
#define KILLS_UNSAVED_MAX 64
#define KILLS_ANSWERED_MAX 256

typedef struct KillLog {
        sd_event *event;
        const Config *config;
        char *folder;
        HistoryDir dir;
        ARRAY(Profile *) unsaved; /* oldest first */
        bool has_looked;          /* for the folder */

        Job job;
        struct {
                HistoryDir dir;
                Retention retention;
                uint64_t now_ns;
                Profile *kill; /* a copy of the first that is unsaved; or NULL */
                int result;
                Error error;
        } write;
} KillLog;

/* It must not move. */
void kill_log_init(KillLog *log, sd_event *event, const Config *config);
void kill_log_deinit(KillLog *log);
/* Takes the profile over. */
void kill_log_add(KillLog *log, Profile *kill);
/* Follows the configuration: writes what is unsaved, and removes what has expired by `now_ns`, which may be 0. */
void kill_log_maintain(KillLog *log, uint64_t now_ns);

EventId kill_event_add(Profile *profile);

/* What a worker needs to add kills to an answer. It is made and freed on the event loop. */
typedef struct KillSnapshot {
        HistoryDir dir;
        ARRAY(Profile *) unsaved;
} KillSnapshot;

void kill_snapshot_init(KillSnapshot *snapshot, KillLog *log);
void kill_snapshot_deinit(KillSnapshot *snapshot);
/* Adds those in the query's range; or with no range, all. */
int kill_snapshot_export(KillSnapshot *snapshot, const Access *access, const Query *query, Profile *profile,
                         Error *error);
