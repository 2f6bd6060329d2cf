/* What has been read of one JVM.
 *
 * Code and classes are freed, and their memory is used again, at any time. So what is cached is compared with the
 * process at each use, unless it is the caller in a call that has been seen before. What is first read after a sample
 * is "young" for it, and may not be what was there at the time: it has to fit the frames around it, and has no name
 * while there are signs that memory is being reused. */
#pragma once

#include "daemon/resolver/runtimes/hotspot/layout.h"
#include "proto/base/clock.h"
#include "proto/base/pool.h"

/* How long such a sign holds. */
#define JVM_RECENT_NS NS_PER_SEC

/* How long such a caller goes without being compared. */
#define JVM_TRUST_NS (30 * NS_PER_SEC)
#define JVM_KNOWN_CALLS 32768

typedef struct Blob Blob;

/* Of a blob or a method. */
typedef struct Lifetime {
        uint64_t read_ns;    /* when it was first read */
        uint64_t checked_ns; /* the last sample for which it was compared */
        uint64_t used_ns;    /* the last sample that it was used for */
        bool is_successor;   /* to another that had just been in use */
} Lifetime;

typedef struct Jvm {
        Process *process;
        JvmLayout layout;
        ARRAY(Blob *) blobs; /* by address; they do not overlap */
        Table methods;       /* the address of a Method → JavaMethod * */
        Table calls;         /* BytecodePlace → const char * */
        Pool pool;           /* holds all that these point to. It only grows, until the Jvm is freed as too large. */
        Bytes buffer;

        uint64_t n_unloaded, unloaded_ns; /* classes, and when that was last seen to change */
        unsigned misfit_level;            /* rises with each walk that fails, and falls with the others */
        bool is_reusing_memory;
        bool has_read_more; /* since the classes were counted */
        unsigned n_walks_since_reading;
        uint32_t known_calls[JVM_KNOWN_CALLS]; /* the upper half of a hash, by its lower */
} Jvm;

/* It is freed only between samples, so a single one must not read without end. */
static inline bool jvm_is_full(const Jvm *jvm) {
        return jvm->pool.size_bytes > 2 * PROCESS_STATE_MAX_BYTES;
}

static inline void *jvm_keep(Jvm *jvm, const void *bytes, size_t size) {
        return (void *) pool_get(&jvm->pool, pool_append(&jvm->pool, bytes, size));
}

/* Equal strings are the same pointer. */
static inline const char *jvm_intern(Jvm *jvm, const char *text) {
        return pool_get(&jvm->pool, pool_add(&jvm->pool, text, strlen(text)));
}

static inline Lifetime lifetime_begin(Jvm *jvm) {
        jvm->has_read_more = true;
        jvm->n_walks_since_reading = 0;
        return (Lifetime){ .read_ns = clock_now_ns(CLOCK_BOOTTIME) };
}

static inline void lifetime_replace(Lifetime *lifetime, const Lifetime *former, const Jvm *jvm) {
        lifetime->is_successor |= former->used_ns + JVM_RECENT_NS > jvm->process->sample_ns;
}

static inline void lifetime_set_checked(Lifetime *lifetime, const Jvm *jvm) {
        lifetime->checked_ns = lifetime->used_ns = jvm->process->sample_ns;
}

/* For what cannot be compared: the process has gone, or else the memory has, with the classes that were in it. */
static inline bool lifetime_is_after_unloading(const Lifetime *lifetime, const Jvm *jvm) {
        return lifetime->checked_ns > jvm->unloaded_ns + JVM_RECENT_NS;
}

static inline bool lifetime_is_trusted(const Lifetime *lifetime, const Jvm *jvm) {
        return !jvm->is_reusing_memory && lifetime_is_after_unloading(lifetime, jvm) &&
               lifetime->checked_ns + JVM_TRUST_NS > jvm->process->sample_ns;
}

static inline bool lifetime_is_young(const Lifetime *lifetime, const Jvm *jvm) {
        return lifetime->read_ns > jvm->process->sample_ns;
}

static inline bool lifetime_is_doubtful(const Lifetime *lifetime, const Jvm *jvm) {
        return lifetime_is_young(lifetime, jvm) && (lifetime->is_successor || jvm->is_reusing_memory);
}
