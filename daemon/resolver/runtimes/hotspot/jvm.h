/* What has been read of one JVM.
 *
 * Code and classes are freed, and their memory is used again, at any time. So what is cached is compared with the
 * process at each use, and what is first read after a sample may not be what was there at the time: it is "young" for
 * that sample, and has to fit the frames around it. */
#pragma once

#include "daemon/resolver/runtimes/hotspot/layout.h"
#include "proto/base/clock.h"
#include "proto/base/pool.h"

/* If something is found in the place of what was in use this recently, a sample may have been in either. */
#define JVM_RECENT_NS NS_PER_SEC

typedef struct Blob Blob;

/* Of a blob or a method. */
typedef struct Lifetime {
        uint64_t read_ns;  /* when it was first read */
        uint64_t valid_ns; /* it is not used for samples before this */
        uint64_t used_ns;  /* the last sample that it was used for */
} Lifetime;

typedef struct Jvm {
        Process *process;
        JvmLayout layout;
        ARRAY(Blob *) blobs; /* by address; they do not overlap */
        Table methods;       /* the address of a Method → JavaMethod * */
        Table calls;         /* BytecodePlace → const char * */
        Pool pool;           /* holds all that these point to. It only grows, until the Jvm is freed as too large. */
        Bytes buffer;
} Jvm;

static inline void *jvm_keep(Jvm *jvm, const void *bytes, size_t size) {
        return (void *) pool_get(&jvm->pool, pool_append(&jvm->pool, bytes, size));
}

/* Equal strings are the same pointer. */
static inline const char *jvm_intern(Jvm *jvm, const char *text) {
        return pool_get(&jvm->pool, pool_add(&jvm->pool, text, strlen(text)));
}

static inline Lifetime lifetime_begin(void) {
        return (Lifetime){ .read_ns = clock_now_ns(CLOCK_BOOTTIME) };
}

static inline void lifetime_replace(Lifetime *lifetime, const Lifetime *former, const Jvm *jvm) {
        if (former->used_ns + JVM_RECENT_NS > jvm->process->sample_ns)
                lifetime->valid_ns = lifetime->read_ns;
}

/* Returns whether it can be used for the sample at hand. */
static inline bool lifetime_use(Lifetime *lifetime, const Jvm *jvm) {
        lifetime->used_ns = jvm->process->sample_ns;
        return lifetime->valid_ns <= jvm->process->sample_ns;
}

static inline bool lifetime_is_young(const Lifetime *lifetime, const Jvm *jvm) {
        return lifetime->read_ns > jvm->process->sample_ns;
}
