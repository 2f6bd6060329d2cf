#include "daemon/keep/store.h"

#include "proto/base/memory.h"

void store_deinit(Store *store) {
        kernel_names_deinit(&store->kernel);
        pool_deinit(&store->texts);
        pool_deinit(&store->actors);
        pool_deinit(&store->kernel_stacks);
        pool_deinit(&store->user_stacks);
}

size_t store_size_bytes(const Store *store) {
        return store->texts.size_bytes + store->actors.size_bytes + store->kernel_stacks.size_bytes +
               store->user_stacks.size_bytes + store->n_images * sizeof(Image);
}

TextRef store_add_text(Store *store, const char *text) {
        return pool_add(&store->texts, text, strlen(text));
}

ActorRef store_add_actor(Store *store, const Actor *actor) {
        ActorRef id = pool_add(&store->actors, actor, sizeof(*actor));

        if (pool_refs(&store->actors, id) == 1) {
                actor->image->refs++;
                pool_ref(&store->texts, actor->standing.cgroup);
        }
        return id;
}

static void actor_unref(Store *store, ActorRef id) {
        if (pool_refs(&store->actors, id) == 1) {
                image_unref(store, store_actor(store, id)->image);
                pool_unref(&store->texts, store_actor(store, id)->standing.cgroup);
        }
        pool_unref(&store->actors, id);
}

KernelStackRef store_add_kernel_stack(Store *store, const __u64 *addresses, size_t n) {
        KernelFrame frames[RECORD_KERNEL_FRAMES_MAX];

        n = MIN(n, ELEMENTSOF(frames));
        kernel_names_resolve(&store->kernel, addresses, n, frames);

        KernelStackRef id = pool_add(&store->kernel_stacks, frames, n * sizeof(*frames));
        if (pool_refs(&store->kernel_stacks, id) == 1)
                for (size_t i = 0; i < n; i++)
                        pool_ref(&store->kernel.symbols, frames[i].symbol);
        return id;
}

static void kernel_stack_unref(Store *store, KernelStackRef id) {
        const KernelFrame *frames = pool_get(&store->kernel_stacks, id);

        if (pool_refs(&store->kernel_stacks, id) == 1)
                for (size_t n = pool_size(&store->kernel_stacks, id) / sizeof(*frames); n-- > 0;)
                        pool_unref(&store->kernel.symbols, frames[n].symbol);
        pool_unref(&store->kernel_stacks, id);
}

UserStackRef store_add_user_stack(Store *store, const PlaceId *places, size_t n) {
        UserStackRef id = pool_add(&store->user_stacks, places, n * sizeof(*places));

        if (pool_refs(&store->user_stacks, id) == 1)
                for (size_t i = 0; i < n; i++)
                        place_ref(store->resolver, places[i]);
        return id;
}

static void user_stack_unref(Store *store, UserStackRef id) {
        const PlaceId *places = pool_get(&store->user_stacks, id);

        if (pool_refs(&store->user_stacks, id) == 1)
                for (size_t n = pool_size(&store->user_stacks, id) / sizeof(*places); n-- > 0;)
                        place_unref(store->resolver, places[n]);
        pool_unref(&store->user_stacks, id);
}

void store_ref(Store *store, const Observation *observation) {
        pool_ref(&store->actors, observation->actor);
        pool_ref(&store->kernel_stacks, observation->kernel_stack);
        pool_ref(&store->user_stacks, observation->user_stack);
}

void store_unref(Store *store, const Observation *observation) {
        actor_unref(store, observation->actor);
        kernel_stack_unref(store, observation->kernel_stack);
        user_stack_unref(store, observation->user_stack);
}

Image *image_new(Store *store, const Image *model) {
        Image *image = memory_copy(model, sizeof(*model));

        image->refs = 1;
        image->parent = NULL;
        image_set_parent(store, image, model->parent);
        pool_ref(&store->texts, image->name);
        pool_ref(&store->texts, image->executable);
        pool_ref(&store->texts, image->cmdline);
        pool_ref(&store->texts, image->standing.cgroup);
        store->n_images++;
        return image;
}

void image_unref(Store *store, Image *image) {
        while (image && --image->refs == 0) {
                Image *parent = image->parent;

                pool_unref(&store->texts, image->name);
                pool_unref(&store->texts, image->executable);
                pool_unref(&store->texts, image->cmdline);
                pool_unref(&store->texts, image->standing.cgroup);
                free(image);
                store->n_images--;
                image = parent;
        }
}

void image_set_text(Store *store, TextRef *field, const char *text) {
        pool_unref(&store->texts, EXCHANGE(*field, store_add_text(store, text)));
}

void image_set_standing(Store *store, Image *image, Standing standing) {
        pool_ref(&store->texts, standing.cgroup);
        pool_unref(&store->texts, EXCHANGE(image->standing, standing).cgroup);
}

void image_set_parent(Store *store, Image *image, Image *parent) {
        /* A program that forks and exits for ever would otherwise keep all its generations. */
        while (parent && parent->depth + 1 >= PROFILE_ANCESTORS_MAX)
                parent = parent->parent;
        if (parent)
                parent->refs++;
        image->depth = parent ? parent->depth + 1 : 0;
        image_unref(store, EXCHANGE(image->parent, parent));
}
