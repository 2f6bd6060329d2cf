/* What the checks share. */
#pragma once

#include "client/analysis/findings/findings.h"
#include "client/analysis/findings/hot-function.h"

#define NOT_SAMPLED "nothing was sampled"
#define FIGURE(usage, field) series_of_figure(&(usage)->steps, offsetof(Span, field))

typedef struct Review {
        const Evidence *evidence;
        CpuUsage selected, machine, past; /* each has no steps if its profile is missing */
        Findings *findings;
} Review;

/* Returns NULL, or what it could not see. */
typedef const char *Check(Review *review);

Check check_hogs, check_rises, check_kernel_time;                    /* check-programs.c */
Check check_run_queue, check_steal, check_io, check_memory_pressure; /* check-machine.c */
Check check_throttling, check_forks;                                 /* check-totals.c */
Check check_memory_growth, check_kills;                              /* check-memory.c */
Check check_waits;                                                   /* check-waits.c */

/* Formats a text that lasts as long as the findings. So do all the texts below. */
__attribute__((format(printf, 2, 3))) const char *review_text(Review *review, const char *format, ...);
/* `id` is a process of `profile`, or 0. What is over counts for less than what goes on. */
void review_add(Review *review, Finding finding, const Profile *profile, ProcessId id, Stretch stretch);

/* "backup.service (xz)", or "xz". */
const char *review_name(Review *review, const Profile *profile, ProcessId id);
/* "PID 4711 (postgres: alice shop SELECT)", or "PID 4711 (xz)". */
const char *review_process(Review *review, const Profile *profile, ProcessId id);
/* ", 94% of it in lzma_code", ", 45% of it in dictNext and 99% under keysCommand", or "". */
const char *review_function(Review *review, HotFunction hot);
/* "1.9", or "0.25". */
const char *review_cores(Review *review, double cores);
/* Likewise, or "none". */
const char *review_used(Review *review, double cores);
/* "03:00:10"; with its date, unless it is the latest such time of day. */
const char *review_time(Review *review, uint64_t time_ns);
/* Whether it goes on now, and is told in the present tense. */
bool review_is_ongoing(const Review *review, Stretch stretch);
/* " since 03:00:10", " from 03:00:10 to 03:00:40", or "" for the whole range. */
const char *review_when(Review *review, Stretch stretch);
/* "cpuprof COMMAND", with the options that select the process's program, if any, and the stretch, if any. */
const char *review_command(Review *review, const char *command, const Profile *profile, ProcessId process,
                           Stretch stretch);
/* Whether the selection used a CPU in the stretch, which may be one of the machine's steps. */
bool review_selection_ran(const Review *review, Stretch stretch);

static inline const CpuUsage *review_widest_usage(const Review *review) {
        return review->evidence->machine ? &review->machine : &review->selected;
}
