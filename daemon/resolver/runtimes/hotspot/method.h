/* Java methods: their names, their lines, and what their bytecode calls. */
#pragma once

#include "daemon/resolver/runtimes/frames.h"
#include "daemon/resolver/runtimes/hotspot/jvm.h"

/* For a bytecode index: the method is being entered or left. */
#define BCI_NONE UINT16_MAX

typedef struct JavaLine {
        uint16_t bci, line;
} JavaLine;

typedef struct JavaMethod {
        Lifetime lifetime;
        uint64_t stamp;       /* a hash of what tells it from another at its address */
        uint64_t class_stamp; /* and one that tells its class from the same one loaded again */
        uint64_t constants, code;
        uint32_t code_size, n_lines;
        const char *selector; /* the name alone, interned */
        const char *name, *qualified, *file;
        const JavaLine *lines;

        /* See loop.h. */
        bool is_loop_known;
        uint16_t looped_bci;
        const struct JavaMethod *looped;
} JavaMethod;

/* From the address of a Method. NULL if it is none. */
JavaMethod *java_method_find(Jvm *jvm, uint64_t address);
JavaMethod *java_method_find_cached(const Jvm *jvm, uint64_t address);
/* Of an invokestatic or an invokespecial. NULL until it has run. */
const JavaMethod *java_method_find_callee(Jvm *jvm, const JavaMethod *caller, uint16_t bci);
SourceFrame java_method_frame(const JavaMethod *method, uint16_t bci);
/* False if the bytecode is known to be no call, or the call of a method with another name. */
bool java_method_may_call(Jvm *jvm, const JavaMethod *caller, uint16_t bci, const JavaMethod *callee);
/* Reads what the others would, of the method and of its call at the pointer `bcp` or else at `bci`. It caches nothing,
 * as the address may be of one that has been freed. */
void java_method_prefetch(Jvm *jvm, uint64_t address, uint64_t bcp, uint16_t bci);

/* The key of Jvm.calls. */
typedef struct BytecodePlace {
        const JavaMethod *method;
        uint64_t bci;
} BytecodePlace;
