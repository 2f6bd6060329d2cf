#include "daemon/resolver/runtimes/hotspot/loop.h"

#define LOOP_METHOD_MAX_BYTES 128

typedef enum Effect {
        EFFECT_OTHER,
        EFFECT_MOVE, /* of a constant or a local, which compiles to next to nothing */
        EFFECT_ONCE, /* costs little, unless it is in the loop */
        EFFECT_TEST,
        EFFECT_JUMP,
        EFFECT_CALL, /* with one possible target */
} Effect;

typedef struct Opcodes {
        uint8_t first, last, size;
        Effect effect;
} Opcodes;

static const Opcodes opcodes[] = {
        { 0x00, 0x0f, 1, EFFECT_MOVE }, /* nop, aconst_null to dconst_1 */
        { 0x10, 0x10, 2, EFFECT_MOVE }, /* bipush */
        { 0x11, 0x11, 3, EFFECT_MOVE }, /* sipush */
        { 0x12, 0x12, 2, EFFECT_MOVE }, /* ldc */
        { 0x13, 0x14, 3, EFFECT_MOVE }, /* ldc_w, ldc2_w */
        { 0x15, 0x19, 2, EFFECT_MOVE }, /* iload to aload */
        { 0x1a, 0x2d, 1, EFFECT_MOVE }, /* iload_0 to aload_3 */
        { 0x36, 0x3a, 2, EFFECT_MOVE }, /* istore to astore */
        { 0x3b, 0x4e, 1, EFFECT_MOVE }, /* istore_0 to astore_3 */
        { 0x84, 0x84, 3, EFFECT_MOVE }, /* iinc */
        { 0x99, 0xa4, 3, EFFECT_TEST }, /* ifeq to if_icmple */
        { 0xa7, 0xa7, 3, EFFECT_JUMP }, /* goto */
        { 0xac, 0xb1, 1, EFFECT_ONCE }, /* ireturn to return */
        { 0xb2, 0xb5, 3, EFFECT_ONCE }, /* getstatic to putfield */
        { 0xb7, 0xb8, 3, EFFECT_CALL }, /* invokespecial, invokestatic */
};

/* The index of the method's only call, if that is all that its only loop does; else BCI_NONE. */
static uint16_t bytecode_find_looped_call(Cursor code) {
        size_t counts[EFFECT_CALL + 1] = {}, call = 0, start = 0, end = 0;
        uint8_t effects[LOOP_METHOD_MAX_BYTES] = {};

        for (size_t bci = 0; bci < code.left;) {
                const Opcodes *row = opcodes;
                uint8_t opcode = code.bytes[bci];

                while (row < opcodes + ELEMENTSOF(opcodes) - 1 && row->last < opcode)
                        row++;
                if (opcode < row->first || opcode > row->last)
                        return BCI_NONE;

                int16_t offset = (int16_t) __builtin_bswap16(cursor_peek(code, bci + 1, 2));
                if ((row->effect == EFFECT_TEST || row->effect == EFFECT_JUMP) && offset < 0)
                        start = bci + (size_t) offset, end = bci;
                if (row->effect == EFFECT_CALL)
                        call = bci;
                counts[effects[bci] = row->effect]++;
                bci += row->size;
        }
        return counts[EFFECT_CALL] == 1 && counts[EFFECT_TEST] == 1 && counts[EFFECT_JUMP] <= 1 && start <= call &&
                               call < end && !memchr(effects + start, EFFECT_ONCE, end - start)
                       ? call
                       : BCI_NONE;
}

const JavaMethod *loop_infer_callee(Jvm *jvm, Blob *blob, uint32_t scope) {
        JavaMethod *loop = blob_scope_method(jvm, blob, scope);

        if (loop && !loop->is_loop_known && loop->code_size <= LOOP_METHOD_MAX_BYTES) {
                jvm->process->failed = false;
                loop->looped_bci = bytecode_find_looped_call(
                        process_bytes(jvm->process, loop->code, loop->code_size, &jvm->buffer));
                if (loop->looped_bci != BCI_NONE)
                        loop->looped = java_method_find_callee(jvm, loop, loop->looped_bci);
                loop->is_loop_known = !jvm->process->failed;
        }
        if (!loop || !loop->looped)
                return NULL;

        /* If the call is still there, or the callee has safepoints, it needs no inference. */
        for (const Scope *other = blob->scopes; other < blob->scopes + blob->n_scopes; other++)
                if (other->bci == loop->looped_bci &&
                    blob->methods[other->method].address == blob->methods[blob->scopes[scope].method].address)
                        return NULL;
        return loop->looped;
}
