/* A profile of memory, by process and by kill. */
#pragma once

#include "proto/model/memory-events.h"

typedef struct MemoryUse {
        ProcessId process;
        uint64_t time_ns;              /* the start of its span, if there is one for each */
        uint64_t bytes[MEMORY_KILLED]; /* by MemoryEvent */
        uint64_t unattributed_bytes;   /* of MEMORY_TOUCHED */
} MemoryUse;

typedef ARRAY(MemoryUse) MemoryUses;

static inline uint64_t memory_use_rss(const MemoryUse *use) {
        return use->bytes[MEMORY_ANON] + use->bytes[MEMORY_FILE] + use->bytes[MEMORY_SHMEM];
}

static inline int64_t memory_use_growth(const MemoryUse *use) {
        return (int64_t) (use->bytes[MEMORY_GROWN] - use->bytes[MEMORY_SHRUNK]);
}

/* The processes that lived at the end, largest first; or those of each span, oldest span first. Without `by_span`, the
 * profile was selected with no step. */
MemoryUses memory_uses(const Profile *profile, bool by_span);

typedef struct Victim {
        const Kill *kill;
        KillId id; /* its stacks are the samples with this `kill` */
        ProcessId process;
        const Sample *largest; /* of those with a stack; or NULL */
} Victim;

typedef ARRAY(Victim) Victims;

/* The latest first. They point into the profile. */
Victims memory_victims(const Profile *profile);
