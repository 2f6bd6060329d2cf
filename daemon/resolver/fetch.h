/* The process that makes one download from debuginfod, without capabilities. */
#pragma once

#include <stdint.h>

/* Returns an exit status, which is 0 or an errno. */
int fetch_main(const char *urls, const char *cache_dir, const char *build_id);
/* Removes the oldest downloads in the working directory until the rest fit. */
void fetch_prune_cache(uint64_t max_bytes);
