/* Between history.c, which writes, and history-snapshot.c, which reads. */
#pragma once

#include "daemon/base/job.h"
#include "daemon/keep/history/history.h"

/* The thread's own while it runs. */
typedef struct WriteJob {
        HistoryDir dir;
        Retention retention;
        Snapshot *slice; /* may be NULL */
        uint64_t end_ns; /* CLOCK_BOOTTIME: where the cursor goes once it is saved */
        uint64_t now_ns; /* as for history_dir_expire() */
        bool saved, found_absence;
        Error problem;
} WriteJob;

struct History {
        sd_event *event;
        const Config *config;
        const Timeline *window;
        WindowReader *read;
        void *userdata;
        char *state_dir;
        bool is_minor;

        bool enabled;
        bool has_new_settings; /* which no job has applied yet */
        HistoryDir dir;
        Error problem; /* its message is "" unless history is paused */

        /* CLOCK_BOOTTIME */
        uint64_t saved_ns, complete_ns, distrust_until_ns;
        uint64_t unix_offset_ns;

        Job job;
        WriteJob write;
};

static inline uint64_t history_cursor_ns(const History *history) {
        return MAX(history->saved_ns, history->window->start_ns);
}
