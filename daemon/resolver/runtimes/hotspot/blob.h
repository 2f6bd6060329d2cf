/* The code cache. All code that a JVM generates lies in blobs: the interpreter, stubs, and compiled methods. */
#pragma once

#include "daemon/resolver/runtimes/hotspot/method.h"

typedef enum BlobKind {
        BLOB_STUB,
        BLOB_CALLING_STUB, /* one of those that Java methods return to */
        BLOB_INTERPRETER,
        BLOB_COMPILED,
        BLOB_NATIVE_WRAPPER, /* from a native method to its C function */
} BlobKind;

/* A place in the bytecode of a compiled method, or of one that was inlined into it. */
typedef struct Scope {
        uint32_t caller; /* an earlier scope */
        uint16_t method; /* in Blob.methods */
        uint16_t bci;
} Scope;

/* The first scope of every method is the method itself, at no place. It is its own caller. */
#define SCOPE_OUTERMOST 0

/* A return address or a safepoint. Without a flag, the compilers record no other places. */
typedef struct Safepoint {
        uint32_t offset, scope;
} Safepoint;

typedef struct BlobMethod {
        uint64_t address;
        JavaMethod *method; /* once it has been needed */
} BlobMethod;

/* What is read of a blob at each use. It has no padding. */
typedef struct BlobIdentity {
        uint64_t name, method;
        uint32_t size, compile_id;
} BlobIdentity;

struct Blob {
        Lifetime lifetime;
        uint64_t start;
        BlobIdentity identity;
        BlobKind kind;
        uint32_t frame_bytes; /* with the return address; 0 if it is not fixed */
        const char *name;     /* of a stub */

        uint64_t code;
        /* A frame that has been deoptimised returns to one of these, and holds the true address at this offset. */
        uint64_t deopt_handlers[2];
        uint32_t original_pc_offset;
        uint32_t n_safepoints, n_scopes;
        const Safepoint *safepoints; /* by offset from `code` */
        const Scope *scopes;
        BlobMethod *methods;
};

static inline bool blob_is_method(const Blob *blob) {
        return blob->kind == BLOB_COMPILED || blob->kind == BLOB_NATIVE_WRAPPER;
}

/* NULL if there is none. */
Blob *blob_find(Jvm *jvm, uint64_t address);
Blob *blob_find_cached(const Jvm *jvm, uint64_t address);
/* The first one at the address or after it, or NULL. */
const Safepoint *blob_next_safepoint(const Blob *blob, uint64_t address);
/* NULL if it cannot be read. */
JavaMethod *blob_scope_method(Jvm *jvm, Blob *blob, uint32_t scope);
