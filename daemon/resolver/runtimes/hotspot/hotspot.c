/* HotSpot, the JVM of OpenJDK. It needs nothing from BPF but the stack: frames are walked in the copy, and described
 * from the process's memory. */
#include "daemon/resolver/elf/symbols.h"
#include "daemon/resolver/runtimes/hotspot/frame.h"
#include "proto/base/memory.h"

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
        return jvm->pool.size_bytes + jvm->buffer.allocated + jvm->blobs.allocated * sizeof(Blob *) +
               (jvm->methods.n_slots + jvm->calls.n_slots) * (sizeof(BytecodePlace) + sizeof(void *));
}

static void trace_add_method(Trace *trace, const Walk *walk, const JavaMethod *method, uint16_t bci, bool inlined) {
        SourceFrame source = method ? java_method_frame(method, bci) : (SourceFrame){};

        source.inlined = inlined;
        trace_add_source(trace, walk, &source);
}

/* The stub through which native code calls Java is left out: it would follow the same function each time. */
static void trace_add_java(Trace *trace, const Walk *walk, Jvm *jvm, const JavaFrame *frame) {
        Blob *blob = frame->blob;

        if (blob_is_method(blob))
                for (uint32_t scope = frame->scope, more = true; more; scope = blob->scopes[scope].caller) {
                        more = blob->scopes[scope].caller != SCOPE_OUTERMOST;
                        trace_add_method(trace, walk, blob_scope_method(jvm, blob, scope), blob->scopes[scope].bci,
                                         more);
                }
        else if (frame->method)
                trace_add_method(trace, walk, frame->method, frame->bci, false);
        else if (blob->kind != BLOB_INTERPRETER && frame->at.pc != jvm->layout.call_stub_return)
                trace_add_source(trace, walk, &(SourceFrame){ .name = blob->name });
}

/* Walks up to the next native frame. If the frames stop fitting together before that, some of those that were read
 * after the sample may be others than were sampled, so all from the first of them on become one without a name. */
static Step hotspot_unwind_frame(Process *process, Walk *walk, Trace *trace) {
        uint64_t *registers = walk->machine->registers;
        size_t n_certain = SIZE_MAX;
        Jvm *jvm = process->state;
        JavaFrame frame, caller;

        if (!jvm_layout_heap(&jvm->layout, registers[REGISTER_PC]))
                return STEP_DECLINED;

        bool found = java_frame_first(jvm, walk, &frame);
        for (size_t i = 0; found && frame.blob && i < STACK_FRAMES_MAX && trace->n_frames < STACK_FRAMES_MAX; i++) {
                walk->machine->missed = false;
                found = java_frame_caller(jvm, walk, &frame, &caller);
                if (java_frame_is_young(jvm, &frame))
                        n_certain = MIN(n_certain, trace->n_frames);
                trace_add_java(trace, walk, jvm, &frame);
                frame = caller;
        }
        process->state_bytes = jvm_size_bytes(jvm);

        if (!found) {
                if (!walk->machine->missed)
                        trace->n_frames = MIN(trace->n_frames, n_certain);
                trace_add_source(trace, walk, &(SourceFrame){});
                return STEP_FAILED;
        }
        registers[REGISTER_PC] = frame.at.pc;
        registers[REGISTER_SP] = frame.at.sp;
        registers[REGISTER_FP] = frame.at.fp;
        return STEP_TAKEN;
}

const Runtime hotspot_runtime = {
        .placeholder = "[java]",
        .detect = hotspot_detect,
        .attach = hotspot_attach,
        .detach = hotspot_detach,
        .unwind_frame = hotspot_unwind_frame,
};
