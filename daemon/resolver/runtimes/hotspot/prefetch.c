#include "daemon/resolver/runtimes/hotspot/prefetch.h"

#define FRAMES_MAX 256
#define PASSES_MAX 16

typedef struct Prefetch {
        Jvm *jvm;
        const Walk *walk;
        FrameRegisters next;      /* whose blob is not known yet */
        ARRAY(JavaFrame) waiting; /* for memory */
} Prefetch;

static void compiled_prefetch(Jvm *jvm, const Blob *blob, uint64_t pc) {
        const Safepoint *safepoint = blob_next_safepoint(blob, pc);

        for (uint32_t at = safepoint ? safepoint->scope : SCOPE_OUTERMOST; at != SCOPE_OUTERMOST;
             at = blob->scopes[at].caller) {
                const BlobMethod *entry = &blob->methods[blob->scopes[at].method];

                if (!entry->method)
                        java_method_prefetch(jvm, entry->address, 0,
                                             at == safepoint->scope ? blob->scopes[at].bci : BCI_NONE);
        }
}

/* Returns whether it has missed anything. */
static bool frame_prefetch(const Prefetch *prefetch, const JavaFrame *frame) {
        Machine *machine = prefetch->walk->machine;
        Jvm *jvm = prefetch->jvm;

        process_begin_gathering(jvm->process);
        if (frame->blob->kind == BLOB_INTERPRETER)
                java_method_prefetch(jvm, interpreted_frame_method(machine, frame->at.fp),
                                     interpreted_frame_bcp(jvm, machine, frame->at.fp), BCI_NONE);
        else if (blob_is_method(frame->blob))
                compiled_prefetch(jvm, frame->blob, frame->at.pc);
        return process_end_gathering(jvm->process);
}

/* Returns whether it has stopped for want of memory. */
static bool prefetch_walk_on(Prefetch *prefetch) {
        Jvm *jvm = prefetch->jvm;

        for (size_t i = 0; i < FRAMES_MAX && prefetch->waiting.n < FRAMES_MAX; i++) {
                JavaFrame frame = { prefetch->next };

                process_begin_gathering(jvm->process);
                frame.blob = blob_find_cached(jvm, frame.at.pc - 1) ?: blob_find(jvm, frame.at.pc - 1);
                if (process_end_gathering(jvm->process))
                        return true;
                if (!frame.blob)
                        break;
                if (frame_prefetch(prefetch, &frame))
                        array_push(&prefetch->waiting, frame);
                prefetch->next = java_frame_guess_caller(jvm, prefetch->walk, &frame);
        }
        prefetch->next.pc = 0;
        return false;
}

void jvm_prefetch(Jvm *jvm, const Walk *walk, FrameRegisters first) {
        Trial trial;
        Prefetch prefetch = { jvm, trial_init(&trial, walk), first };

        for (unsigned n = 0; n < PASSES_MAX; n++) {
                size_t n_left = 0;

                ARRAY_FOREACH(frame, &prefetch.waiting)
                        if (frame_prefetch(&prefetch, frame))
                                prefetch.waiting.items[n_left++] = *frame;
                prefetch.waiting.n = n_left;
                if ((!prefetch_walk_on(&prefetch) && prefetch.waiting.n == 0) || !process_fetch_gathered(jvm->process))
                        break;
        }
        array_deinit(&prefetch.waiting);
}
