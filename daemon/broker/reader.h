/* Reads the memory of processes that map a runtime, for the child, which waits meanwhile. A thread does it, as a page
 * may lie on a file system that hangs. The event loop then answers in its place, and starts another. */
#pragma once

#include "daemon/base/job.h"
#include "daemon/broker/space.h"
#include "daemon/channel/memory.h"

typedef struct ReaderShared ReaderShared;

typedef struct Reader {
        ReaderShared *shared; /* with its threads, of which one that hangs may outlive it */
        int child_fd;
        Alarm watchdog;
        Alarm next_round;
        uint64_t next_round_ns;
} Reader;

/* If it gets no sockets, the child does not start. */
void reader_init(Resolver *resolver);
void reader_deinit(Reader *reader);

/* Lets the child have the memory of the stack's process read, if the claim proves true. */
void reader_admit(Resolver *resolver, Space *space, const struct record_task *task, const MemoryClaim *claim);
void reader_forget(Reader *reader, const Space *space);

/* Has the next samples collected soon, as names go with a process: the sooner, the younger it is. */
void reader_hurry(Reader *reader, const struct record_task *task);
/* To be called while the child has stacks to unwind. */
void reader_watch(Reader *reader);
/* Whether the child may be waiting for a thread that only lacks a CPU. */
bool reader_is_running(const Reader *reader);
