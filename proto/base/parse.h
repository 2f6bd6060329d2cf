/* Values as people type them in options and settings. Each returns 0, -EINVAL or -ERANGE, and takes the whole text. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/base/array.h"

#define CPUS_MAX 8192

typedef ARRAY(uint32_t) CpuList;

/* An empty list allows every CPU. */
static inline bool cpu_list_allows(const CpuList *cpus, uint32_t cpu) {
        ARRAY_FOREACH(listed, cpus)
                if (*listed == cpu)
                        return true;
        return cpus->n == 0;
}

/* Decimal digits only. */
int parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *ret);
/* "10s", "1.5", "250ms", "1h30m", "10 min", "7d". A bare number is seconds. At most a century. */
int parse_duration(const char *text, uint64_t *ret_ns);
/* "4096", "64K", "512MiB", "1G", in powers of 1024. */
int parse_size(const char *text, uint64_t *ret_bytes);
/* yes, no, true, false, on, off, 1, 0. */
int parse_boolean(const char *text, bool *ret);
/* "0-3,8". Appends to `cpus`. */
int parse_cpu_list(const char *text, CpuList *cpus);
