#include "daemon/broker/space.h"

#include "daemon/broker/state.h"
#include "proto/base/search.h"
#include "proto/base/text.h"

#define MAPPINGS_MAX 16384
#define MAPPINGS_SPARE 1024
#define HUGE_PAGE_BYTES (2 * MIB)

static Layout *layout_new(Resolver *resolver) {
        return memory_copy(&(Layout){ resolver, .n_references = 1, .id = ++resolver->supervisor.last_layout_id },
                           sizeof(Layout));
}

Layout *layout_ref(Layout *layout) {
        layout->n_references++;
        return layout;
}

void layout_unref(Layout *layout) {
        if (--layout->n_references > 0)
                return;
        if (layout->ever_sent)
                supervisor_send(layout->resolver, COMMAND_LAYOUT, &layout->id, sizeof(layout->id), NULL, 0);
        ARRAY_FOREACH(mapping, &layout->mappings)
                source_unref(mapping->source);
        array_deinit(&layout->mappings);
        free(layout);
}

static void layout_send(Layout *layout) {
        _cleanup_(array_cleanup) ARRAY(Region) regions = {};

        ARRAY_FOREACH(mapping, &layout->mappings) {
                const File *file = mapping->source ? mapping->source->file : NULL;

                array_push(&regions, (Region){ mapping->start, mapping->end, mapping->offset,
                                               file && !file->failure ? file->id : 0, file ? file->failure : 0 });
        }
        supervisor_send(layout->resolver, COMMAND_LAYOUT, &layout->id, sizeof(layout->id), regions.items,
                        regions.n * sizeof(Region));
        layout->sent_epoch = layout->resolver->files.epoch;
        layout->ever_sent = true;
}

/* All are opened, and not only those that the stack goes through: the process may be gone by its next sample. */
bool layout_prepare(Layout *layout, const Space *space, const struct record_task *task) {
        Origin sampled = { .pid = space->pid, .tid = (pid_t) task->tid, .uid = task->uid, .ended = space->ended };
        bool ready = true;

        if (layout->sent_epoch == layout->resolver->files.epoch)
                return true;
        if (!supervisor_is_up(&layout->resolver->supervisor))
                return false;

        layout->started_epoch = layout->resolver->files.epoch;
        ARRAY_FOREACH(mapping, &layout->mappings)
                if (mapping->source && !source_prepare(mapping->source, &sampled))
                        ready = false;
        if (ready)
                layout_send(layout);
        return ready;
}

/* Nothing reports munmap(), so a JIT's mappings pile up. Neighbours are joined across the gaps between them. */
static void layout_make_room(Layout *layout) {
        Mapping *mappings = layout->mappings.items;
        size_t n = 1;

        for (size_t i = 1; i < layout->mappings.n; i++)
                if (!mappings[i].source && !mappings[n - 1].source)
                        mappings[n - 1].end = mappings[i].end;
                else
                        mappings[n++] = mappings[i];
        layout->mappings.n = n;

        /* If it is files that fill it, some from the middle go: the program and its first libraries lie at the ends. */
        size_t n_dropped = n > MAPPINGS_MAX - MAPPINGS_SPARE ? MAPPINGS_SPARE : 0;
        for (size_t i = 0; i < n_dropped; i++)
                source_unref(mappings[n / 2 + i].source);
        array_remove(&layout->mappings, n / 2, n_dropped);
}

static size_t layout_first_after(const Layout *layout, uint64_t address) {
        return COUNT_WHILE(i, layout->mappings.n, layout->mappings.items[i].end <= address);
}

/* Returns the index of the first mapping from the address on, having split any that lies across it. */
static size_t layout_split(Layout *layout, uint64_t address) {
        size_t index = layout_first_after(layout, address);

        if (index == layout->mappings.n || layout->mappings.items[index].start >= address)
                return index;

        Mapping *lower = &layout->mappings.items[index];
        Mapping upper = { address, lower->end, lower->offset + (address - lower->start), source_ref(lower->source) };
        lower->end = address;
        array_insert(&layout->mappings, index + 1, upper);
        return index + 1;
}

/* Takes the reference to the source. */
static void layout_replace(Layout *layout, Mapping mapping) {
        if (layout->mappings.n >= MAPPINGS_MAX)
                layout_make_room(layout);

        size_t first = layout_split(layout, mapping.start), end = layout_split(layout, mapping.end);
        for (size_t i = first; i < end; i++) {
                Source *source = layout->mappings.items[i].source;

                if (source)
                        source->origin.replaced = true;
                source_unref(source);
        }
        array_remove(&layout->mappings, first, end - first);
        array_insert(&layout->mappings, first, mapping);
        layout->sent_epoch = layout->started_epoch = 0;
}

static Layout *space_own_layout(Space *space) {
        if (space->layout->n_references > 1) {
                Layout *copy = layout_new(space->resolver);

                array_append(&copy->mappings, space->layout->mappings.items, space->layout->mappings.n);
                ARRAY_FOREACH(mapping, &copy->mappings)
                        source_ref(mapping->source);
                layout_unref(EXCHANGE(space->layout, copy));
        }
        return space->layout;
}

/* The kernel backs shared and huge anonymous memory with files of its own. */
static bool event_is_anonymous(const MapEvent *event) {
        if (event->inode == 0)
                return strcmp(event->path, "[vdso]") != 0;
        return text_after(event->path, "/anon_hugepage") || text_after(event->path, "/dev/zero") ||
               text_after(event->path, "/SYSV");
}

/* Two kinds of mapping are ignored: a JIT's making the same memory executable again, and a copy of code on huge pages,
 * which the file still describes. Over a library the test is stricter, as its munmap() would not have been reported. */
static bool event_changes_nothing(const Layout *layout, const MapEvent *event) {
        size_t index = layout_first_after(layout, event->start);
        const Mapping *old = index < layout->mappings.n ? &layout->mappings.items[index] : NULL;
        bool is_huge = (event->start | event->size_bytes) % HUGE_PAGE_BYTES == 0;

        if (!old || old->start >= event->start + event->size_bytes)
                return false;

        bool is_inside = old->start <= event->start && old->end - event->start >= event->size_bytes;
        if (!old->source || !old->source->is_program)
                return is_inside && event_is_anonymous(event) && (!old->source || is_huge);
        return (is_inside || is_huge) && (event_is_anonymous(event) || event->inode == old->source->origin.inode ||
                                          text_ends_with(event->path, " (deleted)"));
}

void space_map(Space *space, const MapEvent *event) {
        Mapping mapping = { event->start, event->start + event->size_bytes, event->offset };

        if (mapping.end <= mapping.start || event_changes_nothing(space->layout, event))
                return;

        if (!event_is_anonymous(event)) {
                mapping.source = source_new(space->resolver, event);
                mapping.source->is_program = !EXCHANGE(space->has_program, true);
                if (mapping.source->is_vdso)
                        mapping.offset = 0;
        }
        layout_replace(space_own_layout(space), mapping);
}

Space *space_new(Resolver *resolver, pid_t pid, const Space *parent) {
        Space *space = memory_new(Space, 1);

        *space = (Space){
                .resolver = resolver,
                .n_references = 1,
                .id = ++resolver->supervisor.last_space_id,
                .pid = pid,
                .has_program = parent && parent->has_program,
                .layout = parent ? layout_ref(parent->layout) : layout_new(resolver),
        };
        perf_map_retire(resolver, pid);
        return space;
}

Space *space_ref(Space *space) {
        space->n_references++;
        return space;
}

void space_end(Space *space) {
        space->ended = true;
        if (space->perf_map) {
                space->perf_map->origin.ended = true;
                file_probe(space->perf_map);
        }
}

void space_free(Space *space) {
        if (!space || --space->n_references > 0)
                return;
        if (space->has_runtime)
                supervisor_send(space->resolver, COMMAND_FORGET_PROCESS, &space->id, sizeof(space->id), NULL, 0);
        if (space->is_admitted)
                reader_forget(&space->resolver->reader, space);
        layout_unref(space->layout);
        if (space->perf_map)
                file_unmap(space->perf_map);
        free(space);
}
