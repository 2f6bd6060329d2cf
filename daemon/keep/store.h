/* What samples refer to: threads, programs and stacks, each held once and counted. Whatever keeps samples (the window,
 * a recording) holds references into the one store, so what no sample needs any more is freed, with its names. */
#pragma once

#include "daemon/broker/resolver.h"
#include "daemon/keep/kernel-names.h"

/* Ids in the store's pools. 0 is none. */
typedef uint32_t TextRef, ActorRef, KernelStackRef, UserStackRef;

/* What a process can change without exec. */
typedef struct Standing {
        uint32_t uid;
        uint32_t owner; /* as Process.owner */
        TextRef cgroup;
} Standing;

/* One program run by one process. It is filled in as the records of its exec arrive. */
typedef struct Image {
        unsigned refs;
        uint32_t pid, ppid;
        uint64_t start_ns; /* Unix time */
        struct Image *parent;
        unsigned depth;
        bool kernel_thread;
        TextRef name, executable, cmdline;
        Standing standing; /* the last known */
} Image;

/* A thread, as it was when it was sampled. */
typedef struct Actor {
        Image *image;
        uint32_t tid;
        Standing standing;
        char comm[16];
} Actor;

/* One sample, ready to keep. */
typedef struct Observation {
        uint64_t time_ns; /* CLOCK_BOOTTIME */
        uint64_t value;
        uint32_t cpu;
        ActorRef actor;
        KernelStackRef kernel_stack;
        UserStackRef user_stack;
        Reason cut;
} Observation;

typedef struct Store {
        Resolver *resolver;
        KernelNames kernel;
        Pool texts, actors, kernel_stacks, user_stacks;
        size_t n_images;
} Store;

void store_deinit(Store *store);
size_t store_size_bytes(const Store *store);

/* Each of these returns a reference. */
TextRef store_add_text(Store *store, const char *text);
ActorRef store_add_actor(Store *store, const Actor *actor);
KernelStackRef store_add_kernel_stack(Store *store, const __u64 *addresses, size_t n);
UserStackRef store_add_user_stack(Store *store, const PlaceId *places, size_t n);

/* These take and drop a reference to each of the observation's parts. */
void store_ref(Store *store, const Observation *observation);
void store_unref(Store *store, const Observation *observation);

static inline const char *store_text(const Store *store, TextRef text) {
        return pool_get(&store->texts, text);
}

static inline const Actor *store_actor(const Store *store, ActorRef actor) {
        return pool_get(&store->actors, actor);
}

/* A copy of `model`, with references of its own. */
Image *image_new(Store *store, const Image *model);
void image_unref(Store *store, Image *image);
void image_set_text(Store *store, TextRef *field, const char *text);
void image_set_standing(Store *store, Image *image, Standing standing);
void image_set_parent(Store *store, Image *image, Image *parent);
