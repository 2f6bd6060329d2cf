/* The frames of generated code on x86-64, and how to get from each to its caller.
 *
 * A frame that has called a Java method is whole, and has one possible caller. Any other may be half built or half
 * gone, or have more on the stack than it should. For those, each place where the return address can be is tried, and
 * the first is taken that leads to a call of this very method, in a frame that has a proper caller itself. */
#pragma once

#include "daemon/resolver/runtimes/hotspot/blob.h"
#include "daemon/resolver/unwind/unwind.h"

typedef struct FrameRegisters {
        uint64_t pc, sp, fp;
} FrameRegisters;

static inline FrameRegisters frame_registers(const Machine *machine) {
        const uint64_t *registers = machine->registers;

        return (FrameRegisters){ registers[REGISTER_PC], registers[REGISTER_SP], registers[REGISTER_FP] };
}

/* It stands for several calls if methods were inlined. */
typedef struct JavaFrame {
        FrameRegisters at;
        Blob *blob;         /* NULL for a native caller */
        JavaMethod *method; /* the outermost; NULL in a stub */
        uint32_t scope;     /* if it is compiled */
        uint16_t bci;       /* if it is interpreted */
        bool is_interrupted;
        bool is_whole;
        bool is_at_call; /* of the kind that the JVM can walk from */
} JavaFrame;

/* The frame that the walk has reached. */
bool java_frame_first(Jvm *jvm, const Walk *walk, JavaFrame *ret_frame);
/* It also finds whether a compiled frame is whole, and corrects its scope if not. */
bool java_frame_caller(Jvm *jvm, const Walk *walk, JavaFrame *frame, JavaFrame *ret_caller);
/* From `at` and `blob`, as if the frame were whole. */
FrameRegisters java_frame_guess_caller(Jvm *jvm, const Walk *walk, const JavaFrame *frame);
/* That of what names it. */
Lifetime *java_frame_lifetime(const JavaFrame *frame);

/* The addresses of its Method and of its bytecode at hand; 0 if they were not copied. */
uint64_t interpreted_frame_method(Machine *machine, uint64_t fp);
uint64_t interpreted_frame_bcp(const Jvm *jvm, Machine *machine, uint64_t fp);
