/* Keeps the window's samples on disk: every ten seconds it hands the next slice to a job.
 *
 * One cursor joins the two. What is before it is in the catalog, and what is after it in the window. It moves together
 * with the catalog, and only once a slice is safe; so a disk that fails for less than the window's length loses
 * nothing. */
#pragma once

#include "daemon/keep/history/history-query.h"
#include "proto/wire/message.h"

/* However short the window, it must hold a slice until that is written. */
#define HISTORY_WINDOW_MIN_NS (30 * NS_PER_SEC)

/* Of history-size, memory has one of this many parts, kills have another, and CPU time has the rest. */
#define HISTORY_MINOR_PARTS 16

typedef struct History History;

/* Gives a snapshot of the window, with its event. */
typedef Snapshot *WindowReader(void *userdata, Range range);

/* A fault of the disk is no failure: history pauses, says why, and tries again with each slice. A minor one
 * has a `folder` of its own in the state directory, and leaves it to the main one to say why. */
History *history_new(sd_event *event, const Config *config, const char *folder, const Timeline *window,
                     WindowReader *read, void *userdata);
void history_free(History *history);
/* Waits a moment, if the folder is still being opened. */
void history_wait_open(History *history);
/* Unix time, by which things expire; or 0 while the clock is in doubt. */
uint64_t history_now_ns(History *history);
/* Follows the configuration that it was made with. */
void history_configure(History *history);

/* The window is complete up to this time of CLOCK_BOOTTIME: starts to write the slices that end by then. */
void history_save(History *history, uint64_t until_ns);
/* Likewise, but writes a part of a slice too, and waits for the disk. */
void history_flush(History *history, uint64_t until_ns);

/* Returns 1 if the query needs history, and 0 if the window alone should answer it. */
int history_is_needed(const History *history, const Query *query, uint64_t now_ns, Error *error);

/* All that a worker needs to answer such a query. It is made and freed on the event loop. */
typedef struct HistorySnapshot {
        History *history;
        HistoryDir dir;
        Range range; /* in Unix time */
        Snapshot *unsaved;
} HistorySnapshot;

int history_snapshot_init(HistorySnapshot *snapshot, History *history, const Query *query, uint64_t now_ns,
                          Error *error);
/* All zeroes can be given to this. */
void history_snapshot_deinit(HistorySnapshot *snapshot);
int history_snapshot_export(HistorySnapshot *snapshot, const Access *access, const Query *query,
                            const atomic_bool *cancelled, Profile **ret_profile, Error *error);

void history_pack_status(const History *history, Packer *packer);
