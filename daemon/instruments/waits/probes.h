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

/* Returns the descriptor of a search for sleepers that have no record or no stack; those with no record count from
 * `since_ns`. Running it reads other processes' memory, and can hang. It may outlive the probes. */
int wait_probes_open_scan(WaitProbes *probes, uint64_t since_ns);
void wait_probes_run_scan(int fd);

/* The state of every thread that has been traced and still lives. The caller frees the array. */
WaitThreads wait_probes_read_threads(const WaitProbes *probes);
