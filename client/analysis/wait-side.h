/* One side of a wait in a few lines of text, for the commands and the viewer to lay side by side. */
#pragma once

#include "client/analysis/cost.h"
#include "client/analysis/wait-groups.h"

#define UNSEEN_LOCKS "locks that spin, or that a program builds on poll(), pipes or timers"
#define UNSEEN_LOCKS_FIX "'cpuprof offcpu' shows every sleep"

/* All zeroes is an empty one. */
typedef struct WaitSide {
        char *title;          /* who it is */
        ARRAY(char *) frames; /* innermost first, without the scheduler's and the C library's inner frames */
} WaitSide;

void wait_side_deinit(WaitSide *side);

/* If there are more frames than `max_frames`, kernel frames give way to user frames first. */
WaitSide wait_side_of_waiter(const WaitGroups *groups, const WaitGroup *group, size_t max_frames);
/* The holder of a lock, or the chief waker of a sleeper. */
WaitSide wait_side_of_peer(const WaitGroups *groups, const WaitGroup *group, size_t max_frames);

/* The innermost function that has a name and is not the C library's; else the call into that library, or "". */
const char *wait_function(const Profile *rows, StackId user_stack);
/* "2.50 s", "19.7 ms" or "35 us". Returns `buffer`. */
const char *wait_format(uint64_t time_ns, char buffer[static AMOUNT_TEXT_MAX_BYTES]);
/* "mutex table_lock", "sleep", "sleep on tcp 10.0.0.7:5432". Allocated. */
char *group_describe(const WaitGroups *groups, const WaitGroup *group);
