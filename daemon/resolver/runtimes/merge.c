#include "daemon/resolver/runtimes/merge.h"

#include "daemon/resolver/runtimes/frames.h"

void merge_deinit(Merge *merge) {
        array_deinit(&merge->calls);
}

bool trace_is_in_runtime(const Trace *trace, size_t index) {
        return trace->runtime && trace->frames[index].kind == FRAME_NATIVE &&
               trace->frames[index].region == trace->interpreter.region;
}

size_t trace_find_interpreter(const Trace *trace, size_t first) {
        while (first < trace->n_frames && !trace->in_interpreter[first])
                first++;
        return MIN(first, trace->n_frames);
}

size_t trace_count_interpreters(const Trace *trace) {
        size_t n = 0;

        for (size_t i = 0; i < trace->n_frames; i++)
                n += trace->in_interpreter[i];
        return n;
}

/* The first native frame from `first` on whose data holds the address. */
static size_t trace_find_holder(const Trace *trace, size_t first, uint64_t address) {
        while (first < trace->n_frames &&
               address - trace->stack_pointers[first] >= trace_frame_size_bytes(trace, first))
                first++;
        return first;
}

/* An address that no frame holds lies beyond a cut, or else is of a call that was just being set up. */
void merge_place_by_address(Merge *merge) {
        Trace *trace = merge->trace;
        size_t holder = 0, n_placed = 0;

        for (size_t i = 0; i < merge->calls.n; i++) {
                const Call *call = &merge->calls.items[i];

                if (!call->is_entry && i + 1 < merge->calls.n)
                        continue;

                size_t found = trace_find_holder(trace, holder, call->c_stack);
                if (found < trace->n_frames)
                        trace->in_interpreter[found] |= trace_is_in_runtime(trace, found);
                else if (!trace->answer.cut || !call->c_stack)
                        found = trace_find_interpreter(trace, holder + (n_placed > 0));
                if (found < trace->n_frames || trace->answer.cut)
                        holder = found;
                for (; n_placed <= i; n_placed++)
                        merge->calls.items[n_placed].holder = holder;
        }
}

static size_t merge_count_entries(const Merge *merge) {
        size_t n = 0;

        for (size_t i = 0; i < merge->calls.n && !merge->calls.items[i].is_switch; i++)
                n += merge->calls.items[i].is_entry;
        return n;
}

/* If both stacks are whole they are matched from the root, as the innermost entry may be on only one of them yet. */
void merge_place_by_count(Merge *merge) {
        Trace *trace = merge->trace;
        bool is_whole = !trace->answer.cut && merge->is_complete;
        ssize_t n_spare = is_whole ? (ssize_t) (trace_count_interpreters(trace) - merge_count_entries(merge)) : 0;
        size_t holder = 0, next = trace_find_interpreter(trace, 0);

        for (; n_spare > 0; n_spare--)
                next = trace_find_interpreter(trace, next + 1);
        ARRAY_FOREACH(call, &merge->calls) {
                if (call->is_switch)
                        holder = next = trace->n_frames;
                if (next < trace->n_frames || trace->answer.cut)
                        holder = next;
                call->holder = holder;
                if (call->is_entry && n_spare++ >= 0)
                        next = trace_find_interpreter(trace, next + 1);
        }
}

void merge_interleave(Merge *merge) {
        _cleanup_(array_cleanup) ARRAY(StackFrame) merged = {};
        Trace *trace = merge->trace;
        size_t n_native = 0;

        ARRAY_FOREACH(call, &merge->calls) {
                array_append(&merged, trace->frames + n_native, call->holder - n_native);
                n_native = call->holder;
                /* What is inlined at this point of the interpreter would seem to call the interpreted function. */
                if (n_native < trace->n_frames && trace->in_interpreter[n_native])
                        trace->frames[n_native] = trace->interpreter;
                if (!call->is_hidden)
                        array_push(&merged, call->frame);
        }
        /* What lies outside the last frame that was copied would seem to have called it. */
        if (merge->is_complete)
                array_append(&merged, trace->frames + n_native, trace->n_frames - n_native);
        if (!merge->is_complete || merged.n > STACK_FRAMES_MAX)
                trace->answer.cut = REASON_STACK_TOO_LARGE;

        trace->n_frames = MIN(merged.n, (size_t) STACK_FRAMES_MAX);
        for (size_t i = 0; i < trace->n_frames; i++)
                trace->frames[i] = merged.items[i];
}

void trace_add_placeholder(Trace *trace, StackFrame frame) {
        size_t at = trace->n_frames;

        while (at > 0 && !trace->in_interpreter[at - 1])
                at--;
        if (at > 0)
                trace_insert(trace, at, frame);
}
