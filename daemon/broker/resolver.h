/* The broker, as the rest of the daemon sees it: address spaces and copied user stacks go in, and places come
 * out. A place is where a frame is, not what it is called; names are asked for when a profile is built.
 *
 * Nothing here blocks the event loop. Calls come in the order of the events that they report. */
#pragma once

#include <systemd/sd-event.h>

#include "bpf/record.h"
#include "daemon/base/config.h"
#include "proto/base/error.h"
#include "proto/model/profile.h"
#include "proto/model/reason.h"

typedef struct Resolver Resolver;
/* The executable mappings of one process, from one exec to the next. */
typedef struct Space Space;
/* Interned and counted; small, and never 0. */
typedef uint32_t PlaceId;

typedef struct MapEvent {
        uint64_t start, size_bytes, offset;
        dev_t device;
        uint64_t inode;   /* 0 for anonymous memory */
        const char *path; /* as the kernel gives it: "/usr/bin/xz (deleted)", "[vdso]", "//anon", "" */
        pid_t tid;        /* a thread that was alive then, as the main one may not be */
        pid_t ppid;       /* whose root is searched if the process has gone */
        uint64_t time_ns; /* CLOCK_BOOTTIME, or 0 for now: a file that changed later is not the one that ran */
} MapEvent;

typedef struct Unwound {
        const PlaceId *places; /* innermost first; borrowed, so take references to keep them */
        size_t n_places;
        Reason cut; /* REASON_NONE if it reached the root */
        bool lost;  /* the resolver crashed or stalled over it */
} Unwound;

typedef struct ResolverHooks {
        /* Called once for each stack that resolver_submit() took, in that order, and never from within it. */
        void (*unwound)(void *userdata, const Unwound *unwound);
        /* Tells the BPF program about a process that is still in the same Space. */
        void (*hint)(void *userdata, pid_t pid, const struct process_hint *hint);
        /* Asks for the samples that have been taken since the last ones. Optional. */
        void (*collect)(void *userdata);
        void *userdata;
} ResolverHooks;

/* `bin_dir` is for tests: where cpuprofd lies, from which cpuprof-resolver is found. */
int resolver_new(sd_event *event, const Config *config, const char *bin_dir, const ResolverHooks *hooks,
                 Resolver **ret_resolver, Error *error);
/* After the last Space and the last place have gone. Calls no hook. */
void resolver_free(Resolver *resolver);
void resolver_configure(Resolver *resolver, const Config *config);

/* `parent` gives the mappings at a fork; NULL starts empty. */
Space *space_new(Resolver *resolver, pid_t pid, const Space *parent);
/* A new executable mapping, which replaces whatever it overlaps. */
void space_map(Space *space, const MapEvent *event);
/* The process has exited or called exec, so its PID may mean another. Samples may still follow. */
void space_end(Space *space);
/* Stacks that were submitted, and places, do not need the Space. */
void space_free(Space *space);

/* Queues a stack: `size_bytes` that start with `stack`, which are copied. Fails with -ENOBUFS if the resolver is too
 * far behind. `task` gives the thread and its user; `time_ns` is the sample's. */
int resolver_submit(Resolver *resolver, Space *space, const struct record_task *task, uint64_t time_ns,
                    const struct record_user_stack *stack, size_t size_bytes);
/* As resolver_submit(), for the address of a variable. Its stack has one place, named after the global variable, if the
 * address lies in the data of a mapped file; else it has none. */
int resolver_submit_variable(Resolver *resolver, Space *space, const struct record_task *task, uint64_t address);
/* Ends a batch of the calls above. They need not wake the child before this. */
void resolver_flush(Resolver *resolver);

typedef void ResolverSynced(void *userdata, bool names_are_late);

/* Calls `done` once every stack submitted so far has been reported; and `with_names`, once every place that is held
 * has the best names now to be had for this detail, or those are late. It always comes, within a bounded time, in the
 * order asked, and never from within this call. */
void resolver_sync(Resolver *resolver, bool with_names, unsigned detail, ResolverSynced *done, void *userdata);

void place_ref(Resolver *resolver, PlaceId place);
void place_unref(Resolver *resolver, PlaceId id);

typedef struct ResolverStatus {
        pid_t pid;
        uint64_t restarts, n_files, n_places;
} ResolverStatus;

ResolverStatus resolver_status(const Resolver *resolver);
