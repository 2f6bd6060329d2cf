/* cpuprof-heap.so, which `cpuprof heap COMMAND` preloads. A probe takes microseconds, so this picks the samples inside
 * the process, and only they pass the one probed instruction, the marker. It makes no system call, takes no lock and
 * keeps no stack; with no probe there, it does nothing that shows. It works under glibc and musl alike. */
#include <dlfcn.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "bpf/heap/operators.h"
#include "bpf/heap/record.h"
#include "daemon/instruments/heap/library.h"

#define BUCKET_BITS 15
#define BUCKET_SLOTS 3
/* A sample takes about 10 microseconds, so a thread that would take more than this in a second thins them out. */
#define SAMPLES_PER_SEC 4096
#define IN_FUNCTION ((const void *) 1)
#define OPERATOR_REACH_BYTES (1 << 20)
#define OWN_REACH_BYTES (16 << 10)
#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

/* The daemon takes two frames off each stack: the marker's, and that of the function which the program called. */
#define INLINE static inline __attribute__((always_inline))

/* clang-format off */
#define FUNCTIONS(X) \
        X(malloc) X(calloc) X(realloc) X(free) X(memalign) X(aligned_alloc) X(posix_memalign) X(valloc) \
        X(mmap) X(mremap) X(munmap) X(fork)
/* clang-format on */

typedef void *Operator(uintptr_t, uintptr_t, uintptr_t);

typedef struct Bucket {
        void *_Atomic blocks[BUCKET_SLOTS];
        _Atomic uintptr_t has_overflowed; /* then every free of it is marked */
} Bucket;

__attribute__((visibility("hidden"))) void marker(uintptr_t change, const void *address, size_t size_bytes,
                                                  uintptr_t doublings);
__asm__(".pushsection .text\n.balign 16\n.ascii \"" HEAP_MARKER_LABEL "\"\n.type marker, %function\nmarker:\n"
        ".cfi_startproc\nnop\nret\n.cfi_endproc\n.size marker, . - marker\n.popsection");

/* What the program would have called. */
static struct {
#define FUNCTION_POINTER(name) __typeof__(name) *name;
#define OPERATOR_POINTER(name, ...) Operator *name;
        FUNCTIONS(FUNCTION_POINTER)
        NEW_OPERATORS(OPERATOR_POINTER)
        DELETE_OPERATORS(OPERATOR_POINTER)
        __typeof__(clock_gettime) *clock_gettime;
        bool has_begun, has_operators;
} next;

static Bucket sampled[1 << BUCKET_BITS];
static _Atomic uint64_t next_seed;

static __thread __attribute__((tls_model("initial-exec"))) struct {
        uint64_t random;
        time_t second;
        uint64_t n_picked, n_picked_before; /* in that second, and in the one before it */
        const void *volatile inside;        /* the outermost call: IN_FUNCTION, the operator, or NULL */
        const void *caller;
} thread;

#define FIND(name, ...) next.name = dlsym(RTLD_NEXT, #name);

/* Other libraries' constructors allocate before ours has run. An old dlsym() allocates too, and copes with failure. */
INLINE void find_functions(void) {
        if (__builtin_expect(!next.has_begun, false)) {
                next.has_begun = true;
                FUNCTIONS(FIND)
        }
}

__attribute__((constructor)) static void find_operators(void) {
        find_functions();
        if (next.has_operators)
                return;
        NEW_OPERATORS(FIND)
        DELETE_OPERATORS(FIND)
        dlerror();
        next.has_operators = true;
}

/* The C library's own, which answers from the vDSO. One that stands in for it might allocate, or hold a lock. */
__attribute__((constructor)) static void find_clock(void) {
        void *library = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);

        next.clock_gettime = library ? dlsym(library, "clock_gettime") : NULL;
        dlerror();
}

/* SplitMix64. Each thread starts at a place of its own. */
INLINE uint64_t random_draw(void) {
        if (__builtin_expect(!thread.random, false))
                thread.random = ((uintptr_t) &thread ^ next_seed++ * GOLDEN_RATIO) * 0xbf58476d1ce4e5b9ULL;

        uint64_t bits = thread.random += GOLDEN_RATIO;
        bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
        return (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
}

INLINE bool is_picked(size_t size_bytes, unsigned doublings) {
        return (random_draw() >> 32 & ((HEAP_INTERVAL_BYTES << doublings) - 1)) < size_bytes;
}

/* Counts a pick at the shortest interval, and returns how often to double that. */
static unsigned pace_count(void) {
        struct timespec now;
        unsigned doublings = 0;

        if (!next.clock_gettime || next.clock_gettime(CLOCK_MONOTONIC_COARSE, &now) < 0)
                return 0;
        if (now.tv_sec != thread.second) {
                thread.n_picked_before = now.tv_sec == thread.second + 1 ? thread.n_picked : 0;
                thread.n_picked = 0;
                thread.second = now.tv_sec;
        }
        thread.n_picked++;
        while (doublings < HEAP_DOUBLINGS_MAX && (thread.n_picked >> doublings > SAMPLES_PER_SEC ||
                                                  thread.n_picked_before >> doublings > SAMPLES_PER_SEC))
                doublings++;
        return doublings;
}

INLINE Bucket *bucket_of(const void *block) {
        return &sampled[(uintptr_t) block * GOLDEN_RATIO >> (64 - BUCKET_BITS)];
}

static bool bucket_replace(Bucket *bucket, void *old, void *new) {
        for (int i = 0; i < BUCKET_SLOTS; i++)
                if (bucket->blocks[i] == old &&
                    atomic_compare_exchange_strong(&bucket->blocks[i], &(void *){ old }, new))
                        return true;
        return false;
}

INLINE bool is_near(const void *a, const void *b, uintptr_t reach_bytes) {
        return (uintptr_t) a - (uintptr_t) b + reach_bytes < 2 * reach_bytes;
}

/* Returns whether this is the outermost call, as an allocator's own do not count. An exception or longjmp() can leave
 * an operator unseen, so a call is inside one only if it comes from its code or from ours. */
INLINE bool call_begin(const void *callee) {
        const void *inside = thread.inside, *caller = __builtin_return_address(0);

        if (inside && (inside == IN_FUNCTION || is_near(caller, inside, OPERATOR_REACH_BYTES) ||
                       is_near(caller, marker, OWN_REACH_BYTES)))
                return false;
        thread.inside = callee;
        thread.caller = caller;
        find_functions();
        return true;
}

INLINE void *call_end(bool is_outermost, enum heap_change change, void *block, size_t size_bytes) {
        if (!is_outermost)
                return block;
        if (block && block != MAP_FAILED && is_picked(size_bytes, 0)) {
                unsigned doublings = pace_count();

                if (is_picked(size_bytes > HEAP_INTERVAL_BYTES ? size_bytes : HEAP_INTERVAL_BYTES, doublings)) {
                        if (change == HEAP_ALLOCATE && !bucket_replace(bucket_of(block), NULL, block))
                                bucket_of(block)->has_overflowed = true;
                        marker(change, block, size_bytes, doublings);
                }
        }
        thread.inside = NULL;
        return block;
}

#define ALLOCATE_IN(callee, size_bytes, call)                               \
        ({                                                                  \
                bool is_outermost_ = call_begin(callee);                    \
                call_end(is_outermost_, HEAP_ALLOCATE, (call), size_bytes); \
        })
#define ALLOCATE(size_bytes, call) ALLOCATE_IN(IN_FUNCTION, size_bytes, call)

INLINE void block_release(void *block) {
        Bucket *bucket = bucket_of(block);

        if (block && (bucket_replace(bucket, block, NULL) || bucket->has_overflowed))
                marker(HEAP_FREE, block, 0, 0);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library declares them */
void *malloc(size_t size) {
        return ALLOCATE(size, next.malloc ? next.malloc(size) : NULL);
}

void *calloc(size_t n, size_t size) {
        return ALLOCATE(n * size, next.calloc ? next.calloc(n, size) : NULL);
}

void *realloc(void *block, size_t size) {
        block_release(block);
        return ALLOCATE(size, next.realloc(block, size));
}

void *memalign(size_t alignment, size_t size) {
        return ALLOCATE(size, next.memalign(alignment, size));
}

void *aligned_alloc(size_t alignment, size_t size) {
        return ALLOCATE(size, next.aligned_alloc(alignment, size));
}

void *valloc(size_t size) {
        return ALLOCATE(size, next.valloc(size));
}

int posix_memalign(void **ret_block, size_t alignment, size_t size) {
        int r;

        ALLOCATE(size, (r = next.posix_memalign(ret_block, alignment, size)) == 0 ? *ret_block : NULL);
        return r;
}

/* It also ends a call that a signal handler has jumped out of. */
void free(void *block) {
        find_functions();
        block_release(block);
        thread.inside = NULL;
        if (next.free)
                next.free(block);
}

void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset) {
        bool is_outermost = call_begin(IN_FUNCTION);

        if (flags & MAP_FIXED)
                marker(HEAP_UNMAP, address, size, 0);
        return call_end(is_outermost, HEAP_MAP, next.mmap(address, size, protection, flags, fd, offset),
                        protection != PROT_NONE && flags & MAP_ANONYMOUS ? size : 0);
}

void *mremap(void *address, size_t old_size, size_t size, int flags, ...) {
        bool is_outermost = call_begin(IN_FUNCTION);
        va_list rest;

        va_start(rest, flags);
        void *wanted = flags & ~MREMAP_MAYMOVE ? va_arg(rest, void *) : NULL;
        va_end(rest);
        marker(HEAP_UNMAP, address, old_size, 0);
        return call_end(is_outermost, HEAP_MAP, next.mremap(address, old_size, size, flags, wanted), size);
}

int munmap(void *address, size_t size) {
        find_functions();
        marker(HEAP_UNMAP, address, size, 0);
        return next.munmap(address, size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

/* Workers that do the same work would otherwise all pick the same samples, and err alike. */
pid_t fork(void) {
        uint64_t seed = random_draw();

        find_functions();

        pid_t pid = next.fork();
        if (pid == 0)
                next_seed = thread.random = seed;
        return pid;
}

__attribute__((alias("mmap"))) void *mmap64(void *, size_t, int, int, int, off64_t);

/* Operators are out of RTLD_NEXT's reach if only a plug-in brought them. Then ours do what they would, but for failing,
 * which is left to those that the caller was linked with. */
static void *new_without_next(const char *name, size_t alignment, bool throws, uintptr_t size, uintptr_t second,
                              uintptr_t third) {
        void *block = alignment ? next.memalign(alignment, size ?: 1) : next.malloc(size ?: 1);
        const void *caller = thread.caller;
        Dl_info info;

        if (block)
                return block;

        void *library = dladdr(caller, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
        Operator *found = library ? dlsym(library, name) : NULL;
        if (library)
                dlclose(library);
        if (!found && throws)
                abort();
        thread.inside = found; /* the loader has allocated meanwhile */
        thread.caller = caller;
        return found ? found(size, second, third) : NULL;
}

#define DEFINE_NEW(name, is_aligned, throws)                                                                        \
        Operator name;                                                                                              \
        void *name(uintptr_t size, uintptr_t second, uintptr_t third) {                                             \
                find_operators();                                                                                   \
                return ALLOCATE_IN(                                                                                 \
                        next.name ? (void *) next.name : (void *) marker, size,                                     \
                        next.name ? next.name(size, second, third)                                                  \
                                  : new_without_next(#name, is_aligned ? second : 0, throws, size, second, third)); \
        }

#define DEFINE_DELETE(name)                                              \
        Operator name;                                                   \
        void *name(uintptr_t block, uintptr_t second, uintptr_t third) { \
                find_operators();                                        \
                block_release((void *) block);                           \
                if (next.name)                                           \
                        return next.name(block, second, third);          \
                next.free((void *) block);                               \
                return NULL;                                             \
        }

NEW_OPERATORS(DEFINE_NEW)
DELETE_OPERATORS(DEFINE_DELETE)

/* AddressSanitizer otherwise ends a program in which its library is not the first. */
const char *__asan_default_options(void);
const char *__asan_default_options(void) {
        return "verify_asan_link_order=0";
}
