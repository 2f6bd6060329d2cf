/* The window's perf event on each CPU. It drives the sampler, and its own small ring carries the side-band records:
 * mappings, forks and execs. Those of all CPUs are merged here into one queue, in time order. */
#pragma once

#include <systemd/sd-event.h>

#include "daemon/base/alarm.h"
#include "daemon/collect/idle-check.h"
#include "daemon/collect/sampler.h"
#include "proto/base/parse.h"

typedef struct SidebandRecord {
        uint64_t time_ns;
        uint32_t cpu;
        uint32_t position; /* in Timers.bytes */
} SidebandRecord;

typedef struct CpuTimer {
        int fd, link_fd;
        struct perf_event_mmap_page *ring;
        sd_event_source *source;
        uint64_t hotplug_steps;
        uint64_t n_busy; /* COUNTER_WINDOW_BUSY when its period was chosen */
        IdleCheck idle;
} CpuTimer;

typedef struct Timers {
        sd_event *event;
        Sampler *sampler;
        sd_event_io_handler_t on_filling; /* a ring is half full */
        void *userdata;

        uint64_t frequency;
        CpuTimer *cpus; /* NULL while stopped */
        CpuList online;
        Alarm vary;

        ARRAY(SidebandRecord) queue;
        size_t n_taken;
        Bytes bytes;
} Timers;

int timers_start(Timers *timers, uint64_t frequency, Error *error);
void timers_stop(Timers *timers);
/* Opens again the events of CPUs that were hot-plugged. */
void timers_follow_hotplug(Timers *timers);

/* Moves what the rings hold to the queue. Wherever records may be missing, it has a PERF_RECORD_LOST. */
void timers_read(Timers *timers);
/* The oldest record in the queue if it is not after `until_ns`, else NULL. It holds until the next timers_read(). */
const struct perf_event_header *timers_take(Timers *timers, uint64_t until_ns, SidebandRecord *ret_record);
/* Whether the process has done an exec, or its PID has been used again, in what is still to be taken. */
bool timers_foresee_change(Timers *timers, uint32_t pid);

/* The side-band records, as perf_event_open(2) lays them out. */
typedef struct PerfThrottle {
        struct perf_event_header header;
        uint64_t time_ns, id, stream_id;
        uint32_t pid, tid; /* of the thread that was running; 0 on an idle CPU */
} PerfThrottle;

typedef struct PerfMmap {
        struct perf_event_header header;
        uint32_t pid, tid;
        uint64_t start, size_bytes, offset;
        uint32_t major, minor;
        uint64_t inode, inode_generation;
        uint32_t protection, flags;
        char path[];
} PerfMmap;

typedef struct PerfComm {
        struct perf_event_header header;
        uint32_t pid, tid;
        char comm[];
} PerfComm;

typedef struct PerfFork {
        struct perf_event_header header;
        uint32_t pid, ppid, tid, ptid;
} PerfFork;

typedef struct PerfKsymbol {
        struct perf_event_header header;
        uint64_t start;
        uint32_t size_bytes;
        uint16_t type, flags;
        char name[];
} PerfKsymbol;
