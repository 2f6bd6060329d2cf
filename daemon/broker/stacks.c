#include "daemon/broker/stacks.h"

#include <sys/mman.h>

#include "daemon/broker/state.h"
#include "daemon/channel/cursor.h"

#define PENDING_MAX 100000
#define FLUSH_BYTES (512 * KIB)
#define TRIM_NS (10 * NS_PER_SEC)
/* Each bad file on a stack may crash two children before it is skipped. */
#define DEATHS_MAX 6

/* Returns the position, or -ENOBUFS. */
static ssize_t ring_allocate(Stacks *stacks, size_t size) {
        if (stacks->n_in_chunk[stacks->chunk] == 0 || stacks->chunk_used_bytes + size > RING_CHUNK_BYTES) {
                size_t chunk = 0;

                while (chunk < RING_CHUNKS && stacks->n_in_chunk[chunk] > 0)
                        chunk++;
                if (chunk == RING_CHUNKS || size > RING_CHUNK_BYTES)
                        return -ENOBUFS;
                stacks->chunk = chunk;
                stacks->chunk_used_bytes = 0;
                stacks->n_touched_lately = MAX(stacks->n_touched_lately, chunk + 1);
                stacks->n_touched = MAX(stacks->n_touched, chunk + 1);
        }

        size_t position = stacks->chunk * RING_CHUNK_BYTES + stacks->chunk_used_bytes;
        stacks->n_in_chunk[stacks->chunk]++;
        stacks->chunk_used_bytes += size + -size % 8;
        return (ssize_t) position;
}

/* Gives back the pages that only a past burst needed. The ring must be empty. */
static void ring_trim(Resolver *resolver) {
        Stacks *stacks = &resolver->stacks;
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);

        if (now_ns - stacks->trimmed_ns < TRIM_NS)
                return;
        if (stacks->n_touched > stacks->n_touched_lately)
                madvise(resolver->supervisor.ring + stacks->n_touched_lately * RING_CHUNK_BYTES,
                        (stacks->n_touched - stacks->n_touched_lately) * RING_CHUNK_BYTES, MADV_REMOVE);
        stacks->n_touched = EXCHANGE(stacks->n_touched_lately, 0);
        stacks->trimmed_ns = now_ns;
}

static void stacks_add(Resolver *resolver, Space *space, const struct record_task *task, uint64_t time_ns,
                       CommandType type, uint64_t position, size_t size) {
        Stacks *stacks = &resolver->stacks;
        Layout *layout = space->layout;

        array_push(&stacks->pending,
                   (Pending){ space_ref(space), layout_ref(layout), *task, time_ns, type, position, size });
        stacks->n_submitted++;
        if (layout->started_epoch != resolver->files.epoch)
                layout_prepare(layout, space, task);

        stacks->unflushed_bytes += size;
        if (stacks->unflushed_bytes >= FLUSH_BYTES)
                resolver_flush(resolver);
}

static bool stacks_have_room(const Resolver *resolver) {
        const Stacks *stacks = &resolver->stacks;

        return supervisor_is_up(&resolver->supervisor) && queue_length(&stacks->pending) < PENDING_MAX;
}

int resolver_submit(Resolver *resolver, Space *space, const struct record_task *task, uint64_t time_ns,
                    const struct record_user_stack *stack, size_t size_bytes) {
        ssize_t position = stacks_have_room(resolver) ? ring_allocate(&resolver->stacks, size_bytes) : -ENOBUFS;

        if (position < 0)
                return (int) position;

        memcpy(resolver->supervisor.ring + position, stack, size_bytes);
        stacks_add(resolver, space, task, time_ns, COMMAND_UNWIND, (uint64_t) position, size_bytes);
        return 0;
}

int resolver_submit_variable(Resolver *resolver, Space *space, const struct record_task *task, uint64_t address) {
        if (!stacks_have_room(resolver))
                return -ENOBUFS;

        stacks_add(resolver, space, task, 0, COMMAND_LOCATE, address, 0);
        return 0;
}

bool stacks_are_piling_up(const Stacks *stacks) {
        return stacks->n_in_chunk[RING_CHUNKS / 4] > 0 || queue_length(&stacks->pending) > PENDING_MAX / 4;
}

void stacks_send(Resolver *resolver, uint64_t limit) {
        Stacks *stacks = &resolver->stacks;

        stacks->unflushed_bytes = 0;
        for (; stacks->n_sent < queue_length(&stacks->pending); stacks->n_sent++) {
                const Pending *next = &stacks->pending.items[stacks->pending.first + stacks->n_sent];
                StackCommand command = { next->layout->id, next->position,
                                         next->size,       next->space->id,
                                         next->time_ns,    next->task.flags & TASK_TRACEABLE ? next->task.uid : 0 };

                if (stacks->n_reported + stacks->n_sent >= limit || next->n_deaths >= DEATHS_MAX ||
                    !layout_prepare(next->layout, next->space, &next->task))
                        break;
                supervisor_call(resolver, next->type, &command, sizeof(command));
        }
}

static void stacks_remove_first(Resolver *resolver) {
        Stacks *stacks = &resolver->stacks;
        Pending done = queue_pop(&stacks->pending);

        stacks->n_reported++;
        stacks->n_sent -= stacks->n_sent > 0;
        if (done.type == COMMAND_UNWIND)
                stacks->n_in_chunk[done.position / RING_CHUNK_BYTES]--;
        if (stacks->pending.n == 0)
                ring_trim(resolver);
        layout_unref(done.layout);
        space_free(done.space);
}

void stacks_drop_lost(Resolver *resolver) {
        Stacks *stacks = &resolver->stacks;

        while (queue_length(&stacks->pending) > 0 &&
               (!supervisor_is_up(&resolver->supervisor) ||
                stacks->pending.items[stacks->pending.first].n_deaths >= DEATHS_MAX)) {
                stacks_remove_first(resolver);
                resolver->hooks.unwound(resolver->hooks.userdata, &(Unwound){ .lost = true });
        }
}

void stacks_forget_child(Resolver *resolver) {
        Stacks *stacks = &resolver->stacks;

        if (stacks->n_sent > 0)
                stacks->pending.items[stacks->pending.first].n_deaths++;
        stacks->n_sent = 0;
}

/* The child says only where in the process a frame is. So it cannot make a place in a file that is not mapped there. */
static PlaceId frame_place(Resolver *resolver, const Pending *pending, const StackFrame *frame, Cursor strings,
                           const char *placeholder, PlaceId caller) {
        const Layout *layout = pending->layout;
        const Mapping *mapping = frame->region < layout->mappings.n ? &layout->mappings.items[frame->region] : NULL;
        File *file = mapping && mapping->source ? mapping->source->file : NULL;
        uid_t uid = pending->task.uid;

        if (frame->kind == FRAME_NATIVE && file)
                return place_get(file, FRAME_NATIVE, frame->value - mapping->start + mapping->offset, uid,
                                 frame->inferred, frame->needs_caller ? caller : 0);
        if (frame->kind == FRAME_VARIABLE && file)
                return place_get(file, FRAME_VARIABLE, frame->value, uid, false, 0);
        if (frame->kind == FRAME_INTERPRETED && frame->unnamed < REASON_MAX)
                return place_get_interpreted(
                        resolver,
                        (FrameText){ cursor_string_at(strings, frame->name) ?: "",
                                     frame->qualified ? cursor_string_at(strings, frame->qualified) ?: "" : "",
                                     cursor_string_at(strings, frame->file) ?: "", frame->line, frame->start_line },
                        frame->unnamed, frame->inlined, frame->inferred, placeholder);
        if (frame->kind == FRAME_GENERATED)
                return place_get(space_perf_map(pending->space, &pending->task), FRAME_GENERATED, frame->value, uid,
                                 frame->inferred, 0);

        _cleanup_(file_unrefp) File *nowhere = file_get_missing(resolver, 0, REASON_NO_MAPPING);
        return place_get(nowhere, FRAME_UNMAPPED, 0, 0, false, 0);
}

static void space_take_hint(Space *space, const struct process_hint *hint) {
        const ResolverHooks *hooks = &space->resolver->hooks;

        if (space->ended || memcmp(hint, &space->hint, sizeof(*hint)) == 0 ||
            memcmp(hint, &(struct process_hint){}, sizeof(*hint)) == 0)
                return;
        space->hint = *hint;
        hooks->hint(hooks->userdata, space->pid, hint);
}

int stacks_on_claim(Resolver *resolver, const Packet *packet) {
        const Pending *pending = queue_first(&resolver->stacks.pending);

        if (resolver->stacks.n_sent == 0 || pending->type != COMMAND_UNWIND || packet->size != sizeof(MemoryClaim))
                return -EBADMSG;

        reader_admit(resolver, pending->space, &pending->task, packet->body);
        return 0;
}

int stacks_on_answer(Resolver *resolver, const Packet *packet) {
        Stacks *stacks = &resolver->stacks;
        const StackAnswer *answer = packet->body;
        const StackFrame *frames = (const void *) (answer + 1);
        size_t n_frames = answer->n_frames;
        Cursor strings = cursor_at(cursor_make(frames, packet->size - sizeof(*answer)), n_frames * sizeof(*frames));

        if (stacks->n_sent == 0 || answer->cut >= REASON_MAX || n_frames > STACK_FRAMES_MAX || strings.failed)
                return -EBADMSG;

        const Pending *pending = &stacks->pending.items[stacks->pending.first];
        stacks->places.n = 0;
        array_reserve(&stacks->places, n_frames);
        stacks->places.n = n_frames;
        for (size_t i = n_frames, caller = 0; i-- > 0;) {
                stacks->places.items[i] =
                        frame_place(resolver, pending, &frames[i], strings, answer->placeholder, (PlaceId) caller);
                caller = frames[i].kind == FRAME_NATIVE && !frames[i].needs_caller ? stacks->places.items[i] : 0;
        }
        space_take_hint(pending->space, &answer->hint);
        pending->space->has_runtime |= answer->has_runtime;
        if (pending->space->is_admitted && !pending->space->ended)
                reader_hurry(&resolver->reader, &pending->task);
        stacks_remove_first(resolver);

        resolver->hooks.unwound(resolver->hooks.userdata,
                                &(Unwound){ .places = stacks->places.items, .n_places = n_frames, .cut = answer->cut });
        ARRAY_FOREACH(place, &stacks->places)
                place_unref(resolver, *place);
        return 0;
}

void stacks_deinit(Resolver *resolver) {
        Stacks *stacks = &resolver->stacks;

        while (queue_length(&stacks->pending) > 0)
                stacks_remove_first(resolver);
        array_deinit(&stacks->pending);
        array_deinit(&stacks->places);
}
