/* The events of a heap profile. A sample's `value` is an estimate of bytes, `count` the number of allocations that it
 * comes from, and `max_value` the longest interval in bytes that they were sampled at. */
#pragma once

#define HEAP_LIVE_NAME "heap-live" /* a gauge */
#define HEAP_ALLOCATED_NAME "heap-allocated"

/* The last arguments of profile_warn(). The daemon finds a runtime in a process's files, and the client in its stacks.
 */
#define HEAP_OWN_HEAP_WARNING                                                                                        \
        "own-heap", "the program's runtime has its own heap: only what that takes from malloc or mmap is seen here", \
                "'cpuprof memory' shows which code first touched its pages"
