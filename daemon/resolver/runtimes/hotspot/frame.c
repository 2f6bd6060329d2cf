#include "daemon/resolver/runtimes/hotspot/frame.h"

#include "daemon/resolver/arch.h"

/* Enough for a stub that saves all vector registers. */
#define SEARCH_MAX_BYTES (4 * KIB)

/* By their DWARF numbers, and by what the interpreter keeps in them. */
enum {
        REGISTER_RETURN = 0, /* rax: the return address, while locals are being pushed */
        REGISTER_METHOD = 3, /* rbx: on entry; and on return the caller's stack pointer */
        REGISTER_BCP = 13,   /* on entry the caller's stack pointer, and on return the return address */
};

/* Words from an interpreted frame's frame pointer. 9 added one above the bytecode pointer. */
enum {
        SLOT_RETURN = 1,
        SLOT_CALLER_SP = -1,
        SLOT_LAST_SP = -2, /* 0 unless it is calling a Java method */
        SLOT_METHOD = -3,
        SLOT_BCP = -8,
};

typedef struct Unwinder {
        Jvm *jvm;
        const Walk *walk;
        const uint64_t *registers; /* of the first frame */
        bool is_trusting;          /* what is cached is not compared with the process */
} Unwinder;

static uint64_t stack_word(const Unwinder *unwinder, uint64_t base, int slot) {
        return machine_peek(unwinder->walk->machine, base + (uint64_t) (8 * slot));
}

static FrameRegisters registers_by_fp(const Unwinder *unwinder, uint64_t fp) {
        return (FrameRegisters){ stack_word(unwinder, fp, SLOT_RETURN), fp + 16, stack_word(unwinder, fp, 0) };
}

/* Of a frame that is whole. Compiled code saves the frame pointer, but does not set it. The method that enters a
 * continuation does, and has its callee's arguments below its stack pointer. */
static FrameRegisters frame_caller_registers(const Unwinder *unwinder, const JavaFrame *frame) {
        const Blob *blob = frame->blob;
        bool by_size = blob->frame_bytes > 0 && !(blob->kind == BLOB_NATIVE_WRAPPER && frame->is_whole);
        FrameRegisters caller =
                registers_by_fp(unwinder, by_size ? frame->at.sp + blob->frame_bytes - 16 : frame->at.fp);

        if (blob->kind == BLOB_INTERPRETER)
                caller.sp = stack_word(unwinder, frame->at.fp, SLOT_CALLER_SP);
        return caller;
}

FrameRegisters java_frame_guess_caller(Jvm *jvm, const Walk *walk, const JavaFrame *frame) {
        return frame_caller_registers(&(Unwinder){ jvm, walk }, frame);
}

static uint64_t bcp_address(const Jvm *jvm, uint64_t fp) {
        return fp + (uint64_t) (8 * (SLOT_BCP + (jvm->layout.version == 8)));
}

uint64_t interpreted_frame_bcp(const Jvm *jvm, Machine *machine, uint64_t fp) {
        return machine_peek(machine, bcp_address(jvm, fp));
}

uint64_t interpreted_frame_method(Machine *machine, uint64_t fp) {
        return machine_peek(machine, fp + (uint64_t) (8 * SLOT_METHOD));
}

static bool frame_set_bci(JavaFrame *frame, uint64_t bcp) {
        if (bcp - frame->method->code >= frame->method->code_size)
                return false;
        frame->bci = bcp - frame->method->code;
        return true;
}

static bool frame_decode_interpreted(const Unwinder *unwinder, JavaFrame *frame) {
        unsigned version = unwinder->jvm->layout.version;
        uint64_t bcp = interpreted_frame_bcp(unwinder->jvm, unwinder->walk->machine, frame->at.fp);

        if (frame->at.sp > bcp_address(unwinder->jvm, frame->at.fp))
                return false;

        uint64_t method = interpreted_frame_method(unwinder->walk->machine, frame->at.fp);
        frame->method = unwinder->is_trusting ? java_method_find_cached(unwinder->jvm, method)
                                              : java_method_find(unwinder->jvm, method);
        frame->is_at_call = stack_word(unwinder, frame->at.fp, SLOT_LAST_SP) != 0;
        /* A native method has no bytecode; and in 8, a collection leaves an index in place of the pointer. */
        return frame->method && (frame->method->code_size == 0 || frame_set_bci(frame, bcp) ||
                                 (version == 8 && frame_set_bci(frame, frame->method->code + bcp)));
}

/* Between safepoints, the next one is the best guess at what is inlined. */
static bool frame_decode_compiled(const Unwinder *unwinder, JavaFrame *frame) {
        const Blob *blob = frame->blob;
        uint64_t pc = frame->at.pc;

        if (pc == blob->deopt_handlers[0] || pc == blob->deopt_handlers[1])
                pc = stack_word(unwinder, frame->at.sp + blob->original_pc_offset, 0);

        const Safepoint *safepoint = blob_next_safepoint(blob, pc + frame->is_interrupted);
        if (safepoint) {
                frame->scope = safepoint->scope;
                frame->is_at_call = blob->code + safepoint->offset == pc;
        }
        frame->method = blob_scope_method(unwinder->jvm, frame->blob, SCOPE_OUTERMOST);
        return frame->method;
}

/* From `at` and `is_interrupted`. */
static bool frame_decode(const Unwinder *unwinder, JavaFrame *frame) {
        uint64_t address = frame->at.pc - !frame->is_interrupted;

        frame->bci = BCI_NONE;
        frame->blob =
                unwinder->is_trusting ? blob_find_cached(unwinder->jvm, address) : blob_find(unwinder->jvm, address);
        if (!frame->blob)
                return false;
        if (frame->blob->kind == BLOB_INTERPRETER)
                return frame_decode_interpreted(unwinder, frame);
        return !blob_is_method(frame->blob) || frame_decode_compiled(unwinder, frame);
}

static bool frame_may_call(const Unwinder *unwinder, const JavaFrame *frame, const JavaMethod *callee) {
        Jvm *jvm = unwinder->jvm;

        switch (frame->blob->kind) {
        case BLOB_INTERPRETER:
                return java_method_may_call(jvm, frame->method, frame->bci, callee);
        case BLOB_COMPILED: {
                const JavaMethod *caller = frame->is_at_call ? blob_scope_method(jvm, frame->blob, frame->scope) : NULL;

                return caller && java_method_may_call(jvm, caller, frame->blob->scopes[frame->scope].bci, callee);
        }
        case BLOB_NATIVE_WRAPPER:
                return strcmp(frame->method->selector, "enterSpecial") == 0;
        default:
                return frame->blob->kind == BLOB_CALLING_STUB;
        }
}

static bool is_native_return_address(const Unwinder *unwinder, uint64_t pc) {
        Trial trial;
        Walk *walk = trial_init(&trial, unwinder->walk);
        uint64_t address;

        trial.machine.registers[REGISTER_PC] = pc;
        walk->exact = false;
        return walk_locate(walk) && walk_code_address(walk, &address) &&
               arch_follows_call(walk->binary->image, address);
}

static uint64_t call_hash(const JavaFrame *caller, const JavaFrame *callee) {
        uint64_t parts[] = { (uintptr_t) java_frame_lifetime(caller), caller->at.pc, caller->bci,
                             (uintptr_t) callee->method };

        return hash_bytes(parts, sizeof(parts));
}

/* Reading each frame of each sample would cost too much. Other code in the caller's place would have to call the very
 * same method from the same address. */
static bool frame_decode_known_caller(const Unwinder *unwinder, const JavaFrame *callee, JavaFrame *frame) {
        Unwinder trusting = *unwinder;
        JavaFrame caller = *frame;
        Jvm *jvm = unwinder->jvm;

        trusting.is_trusting = true;
        if (!frame_decode(&trusting, &caller) || !lifetime_is_trusted(java_frame_lifetime(&caller), jvm))
                return false;

        uint64_t hash = call_hash(&caller, callee);
        if (jvm->known_calls[hash % JVM_KNOWN_CALLS] != hash >> 32)
                return false;
        java_frame_lifetime(&caller)->used_ns = jvm->process->sample_ns;
        *frame = caller;
        return true;
}

/* Whether `callee` can have been called from these registers. Native code calls only stubs. */
static bool frame_return_to(const Unwinder *unwinder, const JavaFrame *callee, FrameRegisters at,
                            JavaFrame *ret_caller) {
        *ret_caller = (JavaFrame){ .at = at, .is_whole = callee->method != NULL };
        if (at.sp < callee->at.sp + !callee->is_interrupted)
                return false;
        if (!jvm_layout_heap(&unwinder->jvm->layout, at.pc))
                return !callee->method && is_native_return_address(unwinder, at.pc);
        if (!callee->method)
                return frame_decode(unwinder, ret_caller);
        if (frame_decode_known_caller(unwinder, callee, ret_caller))
                return true;
        if (!frame_decode(unwinder, ret_caller) || !frame_may_call(unwinder, ret_caller, callee->method))
                return false;

        uint64_t hash = call_hash(ret_caller, callee);
        unwinder->jvm->known_calls[hash % JVM_KNOWN_CALLS] = hash >> 32;
        return true;
}

/* As that, for registers that are a guess. */
static bool frame_try(const Unwinder *unwinder, const JavaFrame *callee, FrameRegisters at, JavaFrame *ret_caller) {
        JavaFrame outer;

        if (!frame_return_to(unwinder, callee, at, ret_caller))
                return false;
        return !ret_caller->blob ||
               frame_return_to(unwinder, ret_caller, frame_caller_registers(unwinder, ret_caller), &outer);
}

/* For a return address just below `sp`, with the frame pointer saved below it or still in its register. */
static bool frame_try_slot(const Unwinder *unwinder, const JavaFrame *frame, uint64_t sp, JavaFrame *ret_caller) {
        FrameRegisters saved = registers_by_fp(unwinder, sp - 16), live = { saved.pc, sp, frame->at.fp };
        bool is_saved = sp - 16 >= frame->at.sp && (frame->method || frame->at.fp < sp);

        return (is_saved && frame_try(unwinder, frame, saved, ret_caller)) ||
               frame_try(unwinder, frame, live, ret_caller);
}

/* If young code is not what was sampled, a search would sooner or later find a caller that fits it. But if there
 * are several heaps, stubs have their own, and are never in a method's place. */
static bool frame_search(const Unwinder *unwinder, const JavaFrame *frame, JavaFrame *ret_caller) {
        bool is_doubtful = lifetime_is_young(java_frame_lifetime(frame), unwinder->jvm) &&
                           (frame->method || unwinder->jvm->layout.n_heaps == 1);
        uint64_t limit = is_doubtful ? 16 : SEARCH_MAX_BYTES;

        for (uint64_t depth = 8; depth <= limit; depth += 8)
                if (frame_try_slot(unwinder, frame, frame->at.sp + depth, ret_caller))
                        return true;
        return false;
}

/* Whether the next instruction is one that runs with only the frame pointer on top of the return address. */
static bool frame_has_only_fp(const Unwinder *unwinder, const JavaFrame *frame) {
        uint32_t code = process_unsigned(unwinder->jvm->process, frame->at.pc, 3);

        return (code & 0xff) == 0x5d ||                /* pop %rbp */
               code == 0xec8348 || code == 0xec8148 || /* sub $N, %rsp */
               code == 0xec8b48;                       /* mov %rsp, %rbp */
}

/* A whole frame keeps the stack aligned to 16, so one that has only its return address shows by that. */
static bool compiled_find_caller(const Unwinder *unwinder, JavaFrame *frame, JavaFrame *ret_caller) {
        uint64_t sp = frame->at.sp, top = sp + frame->blob->frame_bytes;
        bool may_have_only_fp = frame->is_interrupted && sp % 16 == 0 &&
                                jvm_layout_heap(&unwinder->jvm->layout, stack_word(unwinder, sp, 1));

        bool found = (may_have_only_fp && frame_has_only_fp(unwinder, frame) &&
                      frame_try_slot(unwinder, frame, sp + 16, ret_caller)) ||
                     (sp % 16 == 0 &&
                      (frame_try_slot(unwinder, frame, top, ret_caller) ||
                       frame_return_to(unwinder, frame, frame_caller_registers(unwinder, frame), ret_caller))) ||
                     frame_search(unwinder, frame, ret_caller);
        frame->is_whole = found && ret_caller->at.sp >= top;
        if (found && !frame->is_whole)
                frame->scope = SCOPE_OUTERMOST;
        return found;
}

/* Most stubs have no frame, or set the frame pointer. If they do not, that may be an outer frame's: then its caller is
 * in a call of a Java method, or is native. An adapter takes the return address off the stack for a while. */
static bool stub_find_caller(const Unwinder *unwinder, const JavaFrame *frame, JavaFrame *ret_caller) {
        const uint64_t *registers = unwinder->registers;
        FrameRegisters at = frame->at, adapted = { registers[REGISTER_RETURN], registers[REGISTER_BCP], at.fp };

        if (!frame->is_interrupted && frame->blob->frame_bytes > 0 &&
            frame_try(unwinder, frame, frame_caller_registers(unwinder, frame), ret_caller))
                return true;
        if (frame->is_interrupted && frame_try_slot(unwinder, frame, at.sp + 8, ret_caller))
                return true;
        if (frame_try(unwinder, frame, registers_by_fp(unwinder, at.fp), ret_caller) && ret_caller->method &&
            !ret_caller->is_at_call)
                return true;
        if (frame->is_interrupted && jvm_layout_heap(&unwinder->jvm->layout, adapted.pc) &&
            (frame_try(unwinder, frame, adapted, ret_caller) ||
             frame_try(unwinder, frame, (FrameRegisters){ adapted.pc, at.sp, at.fp }, ret_caller)))
                return true;
        return frame_search(unwinder, frame, ret_caller);
}

/* The interpreter is between two methods, and the frame pointer is not, or not yet, that of a whole frame of its own.
 */
static bool interpreter_find_caller(const Unwinder *unwinder, JavaFrame *frame, JavaFrame *ret_caller) {
        const uint64_t *registers = unwinder->registers;
        uint64_t sp = frame->at.sp, fp = frame->at.fp, top = stack_word(unwinder, sp, 0);
        FrameRegisters linked = registers_by_fp(unwinder, fp);

        linked.sp = sp < fp ? stack_word(unwinder, fp, SLOT_CALLER_SP) : registers[REGISTER_BCP];
        frame->method = java_method_find(unwinder->jvm, registers[REGISTER_METHOD]);
        if (frame->method &&
            ((fp - sp < 8 * -SLOT_BCP && frame_try(unwinder, frame, linked, ret_caller)) ||
             frame_try(unwinder, frame, (FrameRegisters){ registers[REGISTER_RETURN], registers[REGISTER_BCP], fp },
                       ret_caller) ||
             frame_try(unwinder, frame, (FrameRegisters){ top, registers[REGISTER_BCP], fp }, ret_caller)))
                return true;

        frame->method = NULL;
        return frame_try(unwinder, frame, (FrameRegisters){ top, registers[REGISTER_METHOD], fp }, ret_caller) ||
               frame_try(unwinder, frame, (FrameRegisters){ registers[REGISTER_BCP], registers[REGISTER_METHOD], fp },
                         ret_caller) ||
               frame_try(unwinder, frame, frame->at, ret_caller);
}

bool java_frame_first(Jvm *jvm, const Walk *walk, JavaFrame *ret_frame) {
        const uint64_t *registers = walk->machine->registers;
        Unwinder unwinder = { jvm, walk, registers };
        JavaFrame frame = {
                .at = frame_registers(walk->machine),
                .is_interrupted = walk->exact,
        };
        bool is_decoded = frame_decode(&unwinder, &frame);

        if (frame.blob && frame.blob->kind == BLOB_INTERPRETER) {
                frame.is_whole = is_decoded && !(frame.is_interrupted && frame.is_at_call);
                /* The frame has the bytecode pointer as of the last call. */
                if (frame.is_whole)
                        frame_set_bci(&frame, registers[REGISTER_BCP]);
                else
                        frame.method = NULL, frame.bci = BCI_NONE;
                is_decoded |= frame.is_interrupted;
        }
        *ret_frame = frame;
        return is_decoded;
}

bool java_frame_caller(Jvm *jvm, const Walk *walk, JavaFrame *frame, JavaFrame *ret_caller) {
        Unwinder unwinder = { jvm, walk, walk->machine->registers };

        if (frame->is_whole || (frame->blob->kind == BLOB_INTERPRETER && frame->method))
                return frame_return_to(&unwinder, frame, frame_caller_registers(&unwinder, frame), ret_caller);
        if (frame->blob->kind == BLOB_INTERPRETER)
                return interpreter_find_caller(&unwinder, frame, ret_caller);
        return frame->method ? compiled_find_caller(&unwinder, frame, ret_caller)
                             : stub_find_caller(&unwinder, frame, ret_caller);
}

Lifetime *java_frame_lifetime(const JavaFrame *frame) {
        return frame->blob->kind == BLOB_INTERPRETER && frame->method ? &frame->method->lifetime
                                                                      : &frame->blob->lifetime;
}
