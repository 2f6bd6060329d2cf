/* The BPF programs that trace waits. They are in the kernel for as long as this object lives. */
#pragma once

#include "bpf/waits/record.h"
#include "daemon/collect/sampler.h"
#include "proto/base/array.h"

typedef struct WaitProbes WaitProbes;
typedef ARRAY(struct wait_thread) WaitThreads;

/* They trace nothing until they have scopes. Their stacks and notes go to `stream`. */
int wait_probes_new(const Sampler *sampler, uint32_t stream, WaitProbes **ret_probes, Error *error);
void wait_probes_free(WaitProbes *probes);

/* Whether the kernel has the tracepoints for its own locks, which came with Linux 5.19. */
bool wait_probes_see_kernel_locks(const WaitProbes *probes);

void wait_probes_set_scopes(WaitProbes *probes, const struct wait_scope *scopes, size_t n);
/* Replaces the verdict on a thread until the scopes change. */
void wait_probes_overrule(WaitProbes *probes, uint64_t identity, uint32_t wants);

/* Starts a search for sleepers that have no record or no stack; those with no record count from `since_ns`. It reads
 * other processes' memory, which can hang, so it runs in a thread. Returns false while the last one still runs. */
bool wait_probes_scan(WaitProbes *probes, uint64_t since_ns);
/* Returns how long the search has been running, or 0 if it ends within `patience_ns`. */
uint64_t wait_probes_await_scan(WaitProbes *probes, uint64_t patience_ns);

/* The state of every thread that has been traced and still lives. The caller frees the array. */
WaitThreads wait_probes_read_threads(const WaitProbes *probes);
