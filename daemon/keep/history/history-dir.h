/* The history folder: adding slices, summing them into coarser ones, and removing them. All of it blocks on the disk.
 */
#pragma once

#include "daemon/keep/history/slice.h"
#include "proto/base/error.h"
#include "proto/model/profile.h"

typedef struct Retention {
        uint64_t max_age_ns, max_size_bytes;
        bool keep_cmdlines;
} Retention;

typedef struct HistoryDir {
        int dir_fd; /* it holds the lock; -1 until the folder is open */
        Catalog catalog;
} HistoryDir;

#define HISTORY_DIR_INIT ((HistoryDir){ .dir_fd = -1 })

/* Makes the folder "history" in `state_dir` if need be, locks it and lists it. A read-only one opens too. */
int history_dir_open(HistoryDir *dir, const char *state_dir, Error *error);
void history_dir_close(HistoryDir *dir);

/* Makes `profile`, which has one span unless it is of the finest level, as coarse as the slice's level requires, and
 * writes it. */
int history_dir_write(HistoryDir *dir, SliceFile slice, Profile *profile, const Retention *retention, Error *error);
/* Writes it as the next slice of the finest level. */
int history_dir_append(HistoryDir *dir, Profile *profile, const Retention *retention, Error *error);
/* Writes the coarser slices that are now complete. */
int history_dir_roll_up(HistoryDir *dir, const Retention *retention, Error *error);
/* With `now_ns` 0, only the limit on size applies. */
void history_dir_expire(HistoryDir *dir, const Retention *retention, uint64_t now_ns);

/* Reads a slice of the folder's catalog. Returns 1; or 0 if the slice is damaged or gone, which its state then says, so
 * that a new plan avoids it; or a failure that is not the file's fault. */
int history_dir_read(const HistoryDir *dir, SliceFile *slice, SlicePart part, Profile **ret_profile, Error *error);
