/* Decides which of a profile's samples a query's filters select. Time is not its concern. Each thread, symbol and stack
 * is judged once. */
#pragma once

#include "proto/model/profile.h"
#include "proto/model/query.h"

typedef struct Matcher {
        const Profile *profile;
        const Query *query;
        ARRAY(uint8_t) verdicts[ROW_KINDS]; /* by id; the profile may grow meanwhile */
        Table numbers;                      /* the set of numeric terms */
} Matcher;

void matcher_init(Matcher *matcher, const Profile *profile, const Query *query);
void matcher_deinit(Matcher *matcher);

bool matcher_takes_sample(Matcher *matcher, const Sample *sample);
bool matcher_takes_thread(Matcher *matcher, ThreadId thread);
/* As a whole: a query for some threads or some code takes none. */
bool matcher_takes_process(Matcher *matcher, ProcessId process);
bool matcher_takes_event(Matcher *matcher, EventId event);
bool matcher_takes_cpu(const Matcher *matcher, uint32_t cpu);
