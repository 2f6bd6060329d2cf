#include "daemon/keep/export.h"

#include "daemon/keep/cgroup-path.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/wire/profile-codec.h"

void export_init(Export *export, const Pool items[ITEM_KINDS], const Access *access, Profile *profile) {
        *export = (Export){
                .items = items,
                .access = access,
                .profile = profile,
                .cache = TABLE_INIT(uint64_t, uint32_t),
                .kernel_frames = TABLE_INIT(KernelFrame, FrameId),
                .modules = TABLE_INIT(void *, ModuleId),
        };
        array_push(&export->place_frames, 0);
}

void export_deinit(Export *export) {
        for (ItemKind kind = 0; kind < ITEM_KINDS; kind++)
                array_deinit(&export->converted[kind]);
        table_deinit(&export->cache);
        table_deinit(&export->kernel_frames);
        table_deinit(&export->modules);
        array_deinit(&export->places);
        array_deinit(&export->place_frames);
        array_deinit(&export->first_places);
        array_deinit(&export->stack);
}

static StringId export_arguments(Export *export, const char *text) {
        return export->snapshot && export->snapshot->omits_cmdlines ? 0 : profile_add_string(export->profile, text);
}

/* A wait is sent in pieces, which must all have the same process. */
static bool export_has_ends(const Export *export) {
        return export->snapshot && !export->snapshot->format->has_durations;
}

/* One that the caller may not see gives way to its nearest ancestor that they may. */
static ProcessId export_process(Export *export, ProcessRef id) {
        StoredProcess from = stored_process(export->items, id);
        ProcessId parent = export_item(export, ITEM_PROCESS, from.parent);
        char unit[CGROUP_NAME_MAX_BYTES], container[CGROUP_NAME_MAX_BYTES];

        if (!access_allows(export->access, from.owner))
                return parent;

        const char *started = *from.started ? from.started : from.name;
        _cleanup_free_ char *label = *from.script ? string_format("%s %s", started, from.script) : NULL;
        Process process = {
                .start_ns = from.start_ns,
                .end_ns = export_has_ends(export) ? from.end_ns : 0,
                .pid = from.pid,
                .ppid = from.ppid,
                .parent = parent,
                .uid = from.uid,
                .owner = from.owner,
                .kernel_thread = from.kernel_thread,
                .name = profile_add_string(export->profile, from.name),
                .executable = profile_add_string(export->profile, from.executable),
                .cmdline = export_arguments(export, from.cmdline),
                .cgroup = profile_add_string(export->profile, from.cgroup),
                .unit = profile_add_string(export->profile, cgroup_path_unit(from.cgroup, unit)),
                .container = profile_add_string(export->profile, cgroup_path_container(from.cgroup, container)),
                .started = strcmp(started, from.name) != 0 ? profile_add_string(export->profile, started) : 0,
                .script = profile_add_string(export->profile, from.script),
                .label = profile_add_string(export->profile, label),
                .container_name = profile_add_string(export->profile, from.container_name),
                .pod = profile_add_string(export->profile, from.pod),
                .pod_namespace = profile_add_string(export->profile, from.pod_namespace),
        };
        return profile_add_row(export->profile, ROW_PROCESS, &process);
}

static ThreadId export_thread(Export *export, ThreadRef id) {
        const StoredThread *from = stored_thread(export->items, id);

        if (!access_allows(export->access, stored_thread_process(export->items, id).owner))
                return 0;

        Thread thread = { .process = export_item(export, ITEM_PROCESS, from->process), .tid = from->tid };
        Process titled = *profile_process(export->profile, thread.process);

        thread.comm = profile_add_string(export->profile, from->comm);
        if ((titled.title = export_arguments(export, from->title)))
                thread.process = profile_add_row(export->profile, ROW_PROCESS, &titled);
        return profile_add_row(export->profile, ROW_THREAD, &thread);
}

static FrameId export_kernel_frame(Export *export, KernelFrame frame) {
        frame.offset = export->profile->detail & DETAIL_ADDRESSES ? frame.offset : 0;

        FrameId *known = table_put(&export->kernel_frames, &frame);
        return *known = *known ?: kernel_frame_export(&export->snapshot->kernel_symbols, frame, export->profile);
}

FrameId export_kernel_leaf(Export *export, StackRef id) {
        return export_kernel_frame(export, *(const KernelFrame *) pool_get(&export->items[ITEM_KERNEL_STACK], id));
}

static StackId export_kernel_stack(Export *export, StackRef id) {
        const KernelFrame *frames = pool_get(&export->items[ITEM_KERNEL_STACK], id);
        size_t n = pool_size(&export->items[ITEM_KERNEL_STACK], id) / sizeof(*frames);

        export->stack.n = 0;
        for (size_t i = 0; i < n; i++)
                array_push(&export->stack, export_kernel_frame(export, frames[i]));
        return profile_add_stack(export->profile, export->stack.items, export->stack.n);
}

/* Returns a count, followed by that many frames. */
static const FrameId *export_place(Export *export, PlaceId place) {
        const PlaceNames *names = export->snapshot->places;
        uint32_t position = *array_reach(&export->places, place);

        if (position)
                return export->place_frames.items + position;

        PlaceId alike = export->profile->detail & DETAIL_ADDRESSES
                                ? place
                                : place_find_alike(names, place, &export->first_places);
        if (!export->places.items[alike]) {
                FrameId frames[PLACE_FRAMES_MAX];
                size_t n = place_export(names, place, export->profile, &export->modules, frames);

                export->places.items[alike] = (uint32_t) export->place_frames.n;
                array_push(&export->place_frames, (FrameId) n);
                array_append(&export->place_frames, frames, n);
        }
        return export->place_frames.items + (export->places.items[place] = export->places.items[alike]);
}

static StackId export_user_stack(Export *export, StackRef id) {
        const PlaceId *places = pool_get(&export->items[ITEM_USER_STACK], id);
        size_t n = pool_size(&export->items[ITEM_USER_STACK], id) / sizeof(*places);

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

uint32_t export_item(Export *export, ItemKind kind, uint32_t id) {
        static uint32_t (*const converters[ITEM_KINDS])(Export * export, uint32_t id) = {
                [ITEM_PROCESS] = export_process,
                [ITEM_THREAD] = export_thread,
                [ITEM_KERNEL_STACK] = export_kernel_stack,
                [ITEM_USER_STACK] = export_user_stack,
        };

        if (!id)
                return 0;

        uint32_t row = *array_reach(&export->converted[kind], id) ?: converters[kind](export, id);
        return export->converted[kind].items[id] = row;
}

Sample export_stack(Export *export, ThreadStack stack) {
        Sample sample = { .thread = export_item(export, ITEM_THREAD, stack.thread) };

        if (stack.thread && !sample.thread)
                return sample;
        sample.kernel_stack = export_item(export, ITEM_KERNEL_STACK, stack.kernel_stack);
        sample.user_stack = export_item(export, ITEM_USER_STACK, stack.user_stack);
        sample.cut = stack.cut ? profile_add_string(export->profile, reason_info(stack.cut)->code) : 0;
        return sample;
}

void export_exits(Export *export) {
        const Pool *processes = &export->items[ITEM_PROCESS];
        uint64_t start_ns = export->snapshot->range.start_ns + export->snapshot->unix_offset_ns;

        for (ProcessRef id = 1; export_has_ends(export) && id < pool_end(processes); id++) {
                StoredProcess process = stored_process(export->items, processes->items.items[id] ? id : 0);

                if (process.start_ns < start_ns && process.end_ns + NS_PER_SEC >= start_ns &&
                    access_allows(export->access, process.owner))
                        export_item(export, ITEM_PROCESS, id);
        }
}

void thread_filter_init(ThreadFilter *filter, const Pool items[ITEM_KINDS], const Access *access, const Query *query) {
        export_init(&filter->export, items, access, profile_new(0));
        matcher_init(&filter->matcher, filter->export.profile, query);
        filter->is_open = !query_narrows(query);
}

void thread_filter_deinit(ThreadFilter *filter) {
        matcher_deinit(&filter->matcher);
        profile_free(filter->export.profile);
        export_deinit(&filter->export);
}

bool thread_filter_takes(ThreadFilter *filter, ThreadRef thread) {
        return filter->is_open ||
               matcher_takes_thread(&filter->matcher, export_item(&filter->export, ITEM_THREAD, thread));
}

bool thread_filter_takes_process(ThreadFilter *filter, ProcessRef process) {
        return filter->is_open ||
               matcher_takes_process(&filter->matcher, export_item(&filter->export, ITEM_PROCESS, process));
}
