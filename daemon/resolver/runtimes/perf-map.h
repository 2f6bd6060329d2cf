/* The names that a JIT gives its code in /tmp/perf-PID.map: lines of "START SIZE NAME", in hexadecimal. Where entries
 * overlap, the later wins. Names stay in the file. */
#pragma once

#include "daemon/resolver/runtimes/runtime.h"

typedef struct PerfMap PerfMap;

/* Takes the descriptor. */
PerfMap *perf_map_new(int fd);
void perf_map_free(void *map);

/* Reads what was appended, or all of it if it was written anew. Returns whether anything has changed. */
bool perf_map_update(PerfMap *map);
bool perf_map_find(PerfMap *map, uint64_t address, char ret_name[NAME_MAX_BYTES]);
