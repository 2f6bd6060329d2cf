/* The instrument behind `heap`. heap.c has what all its profiles share and how one is asked for; targets.c follows the
 * processes of one, and probes them. */
#pragma once

#include "daemon/base/job.h"
#include "daemon/instruments/events/scope.h"
#include "daemon/instruments/heap/blocks.h"
#include "daemon/instruments/heap/library.h"
#include "daemon/instruments/heap/placement.h"
#include "daemon/instruments/instrument.h"
#include "proto/model/heap-events.h"

/* Past the second in all, only those who see everything get more. */
#define HEAP_RUNS_PER_USER 4
#define HEAP_RUNS_CROWDED 32
#define HEAP_PIDS_PER_RUN 32
/* Before Linux 6.10, each probe takes a descriptor. */
#define HEAP_SITES_PER_RUN 4096

typedef struct HeapRun HeapRun;

typedef struct Heap {
        Collector *collector;
        const Config *config;
        HeapLibrary library;
        struct heap_bpf *bpf; /* from the first use on, as are the next three */
        UprobeProgram program;
        int resolver_fd;
        uint64_t probe_cost_ns; /* of an allocation with its free */
        uint32_t last_serial;
        ARRAY(HeapRun *) runs;
} Heap;

/* One heap profile. It outlives its client while one of its jobs is running. */
struct HeapRun {
        Heap *heap;
        Scope scope;
        PidList pids; /* those that the request named */
        bool is_preloaded, is_closed;
        uint32_t stream, serial; /* 0 until it starts */
        Blocks blocks;
        Timeline timeline;
        Profile *warnings;
        uint64_t n_calls; /* at the last reading */
        bool is_heavy;

        Table targets;  /* by PID */
        size_t n_first; /* of `pids`, those that are still to be probed */
        bool has_probes;
        Uprobes marker;
        Alarm alarm;
        Job job;
        Placement placement;
        Table plain_files; /* lent to each placement */
        Job removal;
        Uprobes spent, removing; /* of processes that have left: for the next removal, and in this one */
};

/* For the method `heap-library`. The path lasts until the next call. */
int heap_provide_library(void *shared, const char **ret_path, Error *error);
void heap_run_free_if_idle(HeapRun *run);

void targets_start(HeapRun *run, PlacementShared shared);
void targets_take_record(HeapRun *run, const struct record_heap *record);
/* Starts to remove the probes of the processes that have left. */
void targets_sweep(HeapRun *run);
void targets_stop(HeapRun *run);
