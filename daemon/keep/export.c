#include "daemon/keep/export.h"

#include <sys/utsname.h>

#include "daemon/keep/cgroup-path.h"
#include "proto/wire/profile-codec.h"

StringId export_host(Profile *profile) {
        struct utsname names = {};

        uname(&names);
        return profile_add_string(profile, names.nodename);
}

void export_init(Export *export, Store *store, Profile *profile) {
        *export = (Export){
                .store = store,
                .profile = profile,
                .kernel_frames = TABLE_INIT(KernelFrame, FrameId),
                .ancestors = TABLE_INIT(Image *, ProcessId),
                .modules = TABLE_INIT(void *, ModuleId),
        };
        array_push(&export->place_frames, 0);
        profile->host = export_host(profile);
}

void export_deinit(Export *export) {
        array_deinit(&export->threads);
        array_deinit(&export->kernel_stacks);
        array_deinit(&export->user_stacks);
        table_deinit(&export->kernel_frames);
        table_deinit(&export->ancestors);
        table_deinit(&export->modules);
        array_deinit(&export->places);
        array_deinit(&export->place_frames);
        array_deinit(&export->stack);
}

static StringId export_text(Export *export, TextRef text) {
        return profile_add_string(export->profile, store_text(export->store, text));
}

static ProcessId export_ancestor(Export *export, const Image *image);

static ProcessId export_process(Export *export, const Image *image, Standing standing) {
        const char *cgroup = store_text(export->store, standing.cgroup);
        char unit[CGROUP_NAME_MAX_BYTES], container[CGROUP_NAME_MAX_BYTES];
        Process process = {
                .start_ns = image->start_ns,
                .pid = image->pid,
                .ppid = image->ppid,
                .parent = image->parent ? export_ancestor(export, image->parent) : 0,
                .uid = standing.uid,
                .owner = standing.owner,
                .kernel_thread = image->kernel_thread,
                .name = export_text(export, image->name),
                .executable = export_text(export, image->executable),
                .cmdline = export_text(export, image->cmdline),
                .cgroup = export_text(export, standing.cgroup),
                .unit = profile_add_string(export->profile, cgroup_path_unit(cgroup, unit)),
                .container = profile_add_string(export->profile, cgroup_path_container(cgroup, container)),
        };

        return profile_add_row(export->profile, ROW_PROCESS, &process);
}

static ProcessId export_ancestor(Export *export, const Image *image) {
        const ProcessId *known = table_get(&export->ancestors, &image);

        if (known)
                return *known;

        ProcessId id = export_process(export, image, image->standing);
        return *(ProcessId *) table_put(&export->ancestors, &image) = id;
}

static ThreadId export_thread(Export *export, ActorRef id) {
        const Actor *actor = store_actor(export->store, id);
        Thread thread = { .process = export_process(export, actor->image, actor->standing), .tid = actor->tid };

        thread.comm = profile_add_string(export->profile, actor->comm);
        return profile_add_row(export->profile, ROW_THREAD, &thread);
}

static StackId export_kernel_stack(Export *export, KernelStackRef id) {
        const KernelFrame *frames = pool_get(&export->store->kernel_stacks, id);
        size_t n = pool_size(&export->store->kernel_stacks, id) / sizeof(*frames);

        export->stack.n = 0;
        for (size_t i = 0; i < n; i++) {
                KernelFrame frame = { frames[i].symbol,
                                      export->profile->detail & DETAIL_ADDRESSES ? frames[i].offset : 0 };
                FrameId *known = table_put(&export->kernel_frames, &frame);

                *known = *known ?: kernel_names_export(&export->store->kernel, frame, export->profile);
                array_push(&export->stack, *known);
        }
        return profile_add_stack(export->profile, export->stack.items, export->stack.n);
}

/* Returns a count, followed by that many frames. */
static const FrameId *export_place(Export *export, PlaceId place) {
        uint32_t *position = array_reach(&export->places, place);

        if (!*position) {
                FrameId frames[PLACE_FRAMES_MAX];
                size_t n = place_export(export->store->resolver, place, export->profile, &export->modules, frames);

                *position = (uint32_t) export->place_frames.n;
                array_push(&export->place_frames, (FrameId) n);
                array_append(&export->place_frames, frames, n);
        }
        return export->place_frames.items + *position;
}

static StackId export_user_stack(Export *export, UserStackRef id) {
        const PlaceId *places = pool_get(&export->store->user_stacks, id);
        size_t n = pool_size(&export->store->user_stacks, id) / sizeof(*places);

        export->stack.n = 0;
        for (size_t i = 0; i < n; i++) {
                const FrameId *frames = export_place(export, places[i]);

                /* Inlined frames give way before the stack loses its root. */
                bool fits = export->stack.n + frames[0] + (n - 1 - i) <= PROFILE_STACK_MAX_FRAMES;
                for (size_t j = fits ? 1 : frames[0]; j <= frames[0]; j++)
                        array_push(&export->stack, frames[j]);
        }
        return profile_add_stack(export->profile, export->stack.items,
                                 MIN(export->stack.n, (size_t) PROFILE_STACK_MAX_FRAMES));
}

static uint32_t once(Export *export, Conversions *done, uint32_t id, uint32_t (*convert)(Export *export, uint32_t id)) {
        if (!id)
                return 0;

        uint32_t *converted = array_reach(done, id);
        return *converted = *converted ?: convert(export, id);
}

Sample export_sample(Export *export, const Observation *observation) {
        return (Sample){
                .thread = once(export, &export->threads, observation->actor, export_thread),
                .kernel_stack = once(export, &export->kernel_stacks, observation->kernel_stack, export_kernel_stack),
                .user_stack = once(export, &export->user_stacks, observation->user_stack, export_user_stack),
                .cut = observation->cut ? profile_add_string(export->profile, reason_info(observation->cut)->code) : 0,
                .cpu = export->profile->detail & DETAIL_CPU ? observation->cpu : PROFILE_CPU_ANY,
                .count = 1,
                .value = observation->value,
        };
}
