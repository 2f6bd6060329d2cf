/* HotSpot, the JVM of OpenJDK. It needs nothing from BPF but the stack: frames are walked in the copy, and described
 * from the process's memory. */
#include "daemon/resolver/elf/symbols.h"
#include "daemon/resolver/runtimes/hotspot/frame.h"
#include "daemon/resolver/runtimes/hotspot/loop.h"
#include "daemon/resolver/runtimes/hotspot/prefetch.h"
#include "proto/base/memory.h"

/* A walk that fails is made up for by this many that do not. */
#define MISFIT_WEIGHT 16
#define MISFIT_LEVEL_MAX (16 * MISFIT_WEIGHT)
/* After this many walks that met nothing new, the next is not expected to. */
#define PREFETCHED_WALKS 4

static bool hotspot_detect(const Image *image, RuntimeFile *file) {
        ElfSymbol symbol;

        if (!symbol_find_exported(image, "gHotSpotVMStructs", &symbol))
                return false;
        if (image->header.e_machine != EM_X86_64)
                snprintf(file->unsupported, sizeof(file->unsupported), "HotSpot on %s",
                         image->header.e_machine == EM_AARCH64 ? "arm64" : "a 32-bit processor");
        return true;
}

static bool hotspot_attach(Process *process) {
        Jvm *jvm = process->state = memory_new(Jvm, 1);

        jvm->process = process;
        jvm->methods = TABLE_INIT(uint64_t, JavaMethod *);
        jvm->calls = TABLE_INIT(BytecodePlace, const char *);
        jvm->pool.only_grows = true;
        return jvm_layout_read(process, &jvm->layout);
}

static void hotspot_detach(void *state) {
        Jvm *jvm = state;

        array_deinit(&jvm->blobs);
        table_deinit(&jvm->methods);
        table_deinit(&jvm->calls);
        pool_deinit(&jvm->pool);
        array_deinit(&jvm->buffer);
        free(jvm);
}

static size_t jvm_size_bytes(const Jvm *jvm) {
        return sizeof(*jvm) + jvm->pool.size_bytes + jvm->buffer.allocated + jvm->blobs.allocated * sizeof(Blob *) +
               (jvm->methods.n_slots + jvm->calls.n_slots) * (sizeof(BytecodePlace) + sizeof(void *));
}

static void trace_add_method(Trace *trace, const Walk *walk, const Jvm *jvm, const JavaMethod *method, uint16_t bci,
                             bool inlined) {
        SourceFrame source = method && !lifetime_is_doubtful(&method->lifetime, jvm) ? java_method_frame(method, bci)
                                                                                     : (SourceFrame){};

        source.inlined = inlined;
        trace_add_source(trace, walk, &source);
}

static void trace_add_compiled(Trace *trace, const Walk *walk, Jvm *jvm, const JavaFrame *frame) {
        Blob *blob = frame->blob;
        uint32_t scope = frame->scope;
        uint16_t bci = blob->scopes[scope].bci;
        const JavaMethod *looped =
                frame->is_interrupted && frame->is_whole ? loop_infer_callee(jvm, blob, scope) : NULL;

        if (looped) {
                trace_add_method(trace, walk, jvm, looped, BCI_NONE, true);
                trace->frames[trace->n_frames - 1].inferred = true;
                bci = blob_scope_method(jvm, blob, scope)->looped_bci;
        }
        do {
                uint32_t caller = blob->scopes[scope].caller;

                trace_add_method(trace, walk, jvm, blob_scope_method(jvm, blob, scope), bci, caller != SCOPE_OUTERMOST);
                scope = caller;
                bci = blob->scopes[scope].bci;
        } while (scope != SCOPE_OUTERMOST);
}

static void trace_add_java(Trace *trace, const Walk *walk, Jvm *jvm, const JavaFrame *frame) {
        Blob *blob = frame->blob;

        /* The stub through which native code calls Java would follow the same function each time. */
        if (frame->at.pc == jvm->layout.call_stub_return || (blob->kind == BLOB_INTERPRETER && !frame->method))
                return;

        if (lifetime_is_doubtful(java_frame_lifetime(frame), jvm))
                trace_add_source(trace, walk, &(SourceFrame){});
        else if (blob_is_method(blob))
                trace_add_compiled(trace, walk, jvm, frame);
        else if (frame->method)
                trace_add_method(trace, walk, jvm, frame->method, frame->bci, false);
        else
                trace_add_source(trace, walk, &(SourceFrame){ .name = blob->name });
}

/* The signs are that classes have just been unloaded, or that one walk after another fails. */
static void jvm_check_reuse(Jvm *jvm) {
        uint64_t n_unloaded;

        if (EXCHANGE(jvm->has_read_more, false))
                process_expire(jvm->process, jvm->layout.unloaded_classes);
        if (process_read(jvm->process, jvm->layout.unloaded_classes, &n_unloaded, sizeof(n_unloaded)) &&
            EXCHANGE(jvm->n_unloaded, n_unloaded) != n_unloaded)
                jvm->unloaded_ns = clock_now_ns(CLOCK_BOOTTIME);
        jvm->is_reusing_memory =
                jvm->misfit_level > 2 * MISFIT_WEIGHT || jvm->process->sample_ns < jvm->unloaded_ns + JVM_RECENT_NS;
}

/* Walks up to the next native frame. If the frames stop fitting together before that, some of those that were read
 * after the sample may be others than were sampled, so all from the first of them on become one without a name. */
static bool jvm_walk(Jvm *jvm, const Walk *walk, Trace *trace, FrameRegisters *ret_caller) {
        size_t n_certain = SIZE_MAX;
        bool prefetches = jvm->n_walks_since_reading++ < PREFETCHED_WALKS;
        JavaFrame frame, caller;

        if (prefetches)
                jvm_prefetch(jvm, walk, frame_registers(walk->machine));

        bool found = java_frame_first(jvm, walk, &frame);
        for (size_t i = 0; found && frame.blob && i < STACK_FRAMES_MAX && trace->n_frames < STACK_FRAMES_MAX; i++) {
                walk->machine->missed = false;
                found = java_frame_caller(jvm, walk, &frame, &caller);
                /* The first frame may have been half built, and have misled the quick walk. */
                if (prefetches && i == 0 && found && caller.at.sp != java_frame_guess_caller(jvm, walk, &frame).sp)
                        jvm_prefetch(jvm, walk, caller.at);
                if (lifetime_is_young(java_frame_lifetime(&frame), jvm))
                        n_certain = MIN(n_certain, trace->n_frames);
                trace_add_java(trace, walk, jvm, &frame);
                if (found)
                        frame = caller;
        }
        *ret_caller = frame.at;
        if (found) {
                jvm->misfit_level -= jvm->misfit_level > 0;
                return true;
        }
        if (!walk->machine->missed) {
                trace->n_frames = MIN(trace->n_frames, n_certain);
                jvm->misfit_level = MIN(jvm->misfit_level + MISFIT_WEIGHT, (unsigned) MISFIT_LEVEL_MAX);
        }
        trace_add_source(trace, walk, &(SourceFrame){});
        return false;
}

/* Classes may be unloaded while they are being read, so they are counted before and after. */
static Step hotspot_unwind_frame(Process *process, Walk *walk, Trace *trace) {
        uint64_t *registers = walk->machine->registers;
        size_t n_frames = trace->n_frames;
        Jvm *jvm = process->state;
        FrameRegisters caller;

        if (!jvm_layout_heap(&jvm->layout, registers[REGISTER_PC]))
                return STEP_DECLINED;

        jvm_check_reuse(jvm);
        bool was_reusing_memory = jvm->is_reusing_memory, found = jvm_walk(jvm, walk, trace, &caller);
        if (!was_reusing_memory && jvm->has_read_more) {
                jvm_check_reuse(jvm);
                if (jvm->is_reusing_memory) {
                        trace->n_frames = n_frames;
                        found = jvm_walk(jvm, walk, trace, &caller);
                }
        }
        process->state_bytes = jvm_size_bytes(jvm);
        if (!found)
                return STEP_FAILED;

        registers[REGISTER_PC] = caller.pc;
        registers[REGISTER_SP] = caller.sp;
        registers[REGISTER_FP] = caller.fp;
        return STEP_TAKEN;
}

const Runtime hotspot_runtime = {
        .placeholder = "[java]",
        .detect = hotspot_detect,
        .attach = hotspot_attach,
        .detach = hotspot_detach,
        .unwind_frame = hotspot_unwind_frame,
};
