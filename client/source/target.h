/* What `record` and `stat` measure, and for how long: the options that they share with each other and with perf. */
#pragma once

#include "client/base/options.h"
#include "client/source/event-list.h"
#include "client/source/session.h"
#include "proto/base/parse.h"

typedef struct Aim {
        EventList events;
        bool all_cpus; /* aim_finish() sets it for `cpus` too */
        CpuList cpus;
        IdList pids, tids;
        uint64_t duration_ns;
        char **command;       /* NULL if there is none */
        bool is_out_of_reach; /* the kernel will drop the command's events at its exec */
} Aim;

void aim_deinit(Aim *aim);
OptionGroup aim_options(Aim *aim);
/* Takes the words after the options, checks the whole, and warns of a command that is out of reach. With only a
 * duration, it is the machine. */
int aim_finish(Aim *aim, char **words, const Endpoint *endpoint, Error *error);

/* Whether the command is what is measured. Otherwise it only sets the duration. */
bool aim_is_command(const Aim *aim);
/* "'make -j8'", "process 1234" or "the whole machine"; allocated. */
char *aim_describe(const Aim *aim);

/* Starts the command, if any, held. Adds the keys that name the aim to the open map, and fills in how long the session
 * lasts. */
int aim_prepare(const Aim *aim, const Endpoint *endpoint, Workload *workload, Packer *params, Session *session,
                Error *error);
