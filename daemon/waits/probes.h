/* The BPF programs that trace waits. They are in the kernel for as long as this object lives. */
#pragma once

#include "bpf/wait-record.h"
#include "daemon/collect/sampler.h"
#include "proto/base/array.h"

typedef struct Probes Probes;
typedef ARRAY(struct wait_thread) WaitThreads;

/* They trace nothing until they have scopes. Their stacks and notes go to `stream`. */
int probes_new(const Sampler *sampler, uint32_t stream, Probes **ret_probes, Error *error);
void probes_free(Probes *probes);

/* Whether the kernel has the tracepoints for its own locks, which came with Linux 5.19. */
bool probes_see_kernel_locks(const Probes *probes);

void probes_set_scopes(Probes *probes, const struct wait_scope *scopes, size_t n);
/* Replaces the verdict on a thread until the scopes change. */
void probes_overrule(Probes *probes, uint64_t identity, uint32_t wants);

/* Starts a search for sleepers that have no record or no stack; those with no record count from `since_ns`. It reads
 * other processes' memory, which can hang, so it runs in a thread. Returns false while the last one still runs. */
bool probes_scan(Probes *probes, uint64_t since_ns);
/* Returns how long the search has been running, or 0 if it ends within `patience_ns`. */
uint64_t probes_await_scan(Probes *probes, uint64_t patience_ns);

/* The state of every thread that has been traced and still lives. The caller frees the array. */
WaitThreads probes_read_threads(const Probes *probes);
