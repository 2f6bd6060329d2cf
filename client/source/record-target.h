/* What `record` and `stat` measure, and for how long: the options that they share with each other and with perf. */
#pragma once

#include "client/base/options.h"
#include "client/source/event-list.h"
#include "client/source/session.h"
#include "proto/base/parse.h"

typedef struct RecordTarget {
        EventList events;
        bool all_cpus; /* record_target_finish() sets it for `cpus` too */
        CpuList cpus;
        IdList pids, tids;
        uint64_t duration_ns;
        char **command;        /* NULL if there is none */
        bool gains_privileges; /* the kernel will drop the command's events at its exec */
        WorkloadHold hold;
} RecordTarget;

void record_target_deinit(RecordTarget *target);
OptionGroup record_target_options(RecordTarget *target);
/* Takes the words after the options, checks that the options go together, and warns of a command that gains privileges.
 * With only a duration, the target is the machine. */
int record_target_finish(RecordTarget *target, char **words, const Endpoint *endpoint, Error *error);

/* Whether the command is what is measured. Otherwise it only sets the duration. */
bool record_target_is_command(const RecordTarget *target);
/* "'make -j8'", "process 1234" or "the whole machine"; allocated. */
char *record_target_describe(const RecordTarget *target);

/* Forks the command, if any, adds the keys that name the target to the session's parameters, and runs the session for
 * as long as the target asks. */
int record_target_run(const RecordTarget *target, const Endpoint *endpoint, Workload *workload, Session *session,
                      Error *error);
