/* Finding /tmp/perf-PID.map, as a File that stands for all the generated code of one process. */
#pragma once

#include "daemon/broker/space.h"

/* Made when it is first needed. */
File *space_perf_map(Space *space, const struct record_task *task);
/* Another process has the ID now, and so the path. */
void perf_map_retire(Resolver *resolver, pid_t pid);
void perf_map_open(File *file, bool if_changed);
