/* The BPF programs that follow memory. What they find comes through the ring, as the notes and samples of one stream.
 *
 * They are in the sampler's object, as much of a load's time is spent once for each object. Those that are wanted at
 * the start are loaded with it; any later choice loads the object again, with only them. */
#pragma once

#include "daemon/base/config.h"
#include "daemon/collect/sampler.h"

/* On a machine with more memory than this many blocks, blocks are larger. */
#define FOLLOWED_PAGES_MAX (128 * 1024)

typedef struct MemoryProbes MemoryProbes;

static inline MemoryPrograms memory_programs_always_on(const Config *config) {
        if (config->on_demand && !config->keep_tracing)
                return MEMORY_PROGRAMS_NONE;
        return config->memory_stacks ? MEMORY_PROGRAMS_STACKS : MEMORY_PROGRAMS_SIZES;
}

/* For an object that is open, and not yet loaded. */
void memory_programs_choose(struct sampler_bpf *bpf, MemoryPrograms programs);

int memory_probes_new(Sampler *sampler, MemoryPrograms programs, MemoryProbes **ret_probes, Error *error);
void memory_probes_free(MemoryProbes *probes);

/* Sends the size of every process, and every followed page. Returns false if some found no room. */
bool memory_probes_list(MemoryProbes *probes);
