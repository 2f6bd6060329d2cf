/* The BPF side, as the daemon sees it: loading, attaching, the ring buffer and the counters. */
#pragma once

#include <bpf/libbpf.h>
#include <linux/perf_event.h>

#include "bpf/settings.h"
#include "proto/base/error.h"

typedef struct Sampler Sampler;
struct sampler_bpf;

typedef enum MemoryPrograms {
        MEMORY_PROGRAMS_NONE,
        MEMORY_PROGRAMS_SIZES, /* and kills */
        MEMORY_PROGRAMS_STACKS,
} MemoryPrograms;

/* Returns false to stop reading, and leave this record in the ring. */
typedef bool SamplerReader(void *userdata, const struct record_header *record);

/* The message of a failure of either gives the cause and the fix. */
int sampler_check_kernel(bool allow_unsafe, Error *error);
int sampler_new(uint64_t frequency, uint32_t cgroup_hierarchy, MemoryPrograms memory, SamplerReader *reader,
                void *userdata, Sampler **ret_sampler, Error *error);
void sampler_free(Sampler *sampler);

/* CPU numbers are below this. */
uint32_t sampler_n_cpus(const Sampler *sampler);
/* To be polled edge-triggered: it is readable whenever it holds a record, but only signals when it is worth reading. */
int sampler_fd(const Sampler *sampler);
void sampler_read(Sampler *sampler);
/* `index` is one of COUNTER_*. */
uint64_t sampler_counter(const Sampler *sampler, uint32_t index);

/* Starts or stops the records of exec and exit, and the counting of hotplug steps. */
int sampler_follow_processes(Sampler *sampler, bool follow, Error *error);
/* Opens a disabled perf event on the daemon's clock. Returns its descriptor; -ENODEV if the CPU is offline. */
int sampler_open_event(struct perf_event_attr *attr, pid_t pid, uint32_t cpu);
/* The period to give the timer of a clock that is to sample every `period_ns`: shorter by 1/16 to 1/8, at random. */
uint64_t sampler_timer_period(uint64_t period_ns);
/* Makes the event's overflows samples of the window, until the returned descriptor and the event are closed. */
int sampler_attach(Sampler *sampler, int event_fd, uint64_t period_ns);
/* Makes another object, which is open but not loaded, use the maps that it has in common with the sampler's. */
int sampler_share_maps(const Sampler *sampler, struct bpf_object *object, volatile struct settings *ret_settings);
/* Its object, once, if that has these programs loaded; else NULL. */
struct sampler_bpf *sampler_lend_memory_programs(Sampler *sampler, MemoryPrograms programs);

/* A NULL `hint` removes the process's. Fails with -E2BIG if the map is full. */
int sampler_hint(Sampler *sampler, pid_t pid, const struct process_hint *hint);
/* A KernelLookup, whose userdata is the sampler. The text holds until the next call. */
const char *sampler_kernel_name(void *userdata, uint64_t address);
/* Walks every thread of the machine. */
uint64_t sampler_count_uninterruptible(Sampler *sampler);
