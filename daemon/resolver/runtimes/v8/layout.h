/* Where V8 keeps things, in one file's build of it. Node exports part of that as `v8dbg_*`; the rest goes by version.
 */
#pragma once

#include "bpf/runtimes/v8-payload.h"
#include "daemon/resolver/runtimes/runtime.h"

#define V8_BYTECODES_MAX 256

typedef struct V8Layout {
        uint32_t version; /* 100 × major + minor */

        /* By version. */
        uint32_t code_deoptimization, code_positions, code_flags, code_size;
        uint32_t code_start; /* 0 if a Code holds its own instructions, and no InstructionStream does */
        uint32_t bytecode_positions;
        uint32_t deoptimization_literals; /* an index, which those of later entries follow */
        uint32_t scope_flags, safepoints_length;
        uint32_t position_flag_bits; /* below each offset in a table of positions */

        /* Exported. */
        uint32_t word_bytes;
        uint32_t function_shared, shared_scope, shared_script, scope_first_local, bytecode_data, header_bytes;
        uint32_t type_bytecode, type_code, type_debug_info, type_instructions, type_interpreter_data, type_scope,
                type_script, type_shared, type_shared_wrapper;
        uint32_t kind_baseline, frame_regexp;

        /* By the width of the operands, and the opcode. All 0 if the file has no symbol for them. */
        uint8_t bytecode_sizes[3][V8_BYTECODES_MAX];
} V8Layout;

/* Leaves a V8Layout as the file's state, if the version is known. */
bool v8_detect(const Image *image, RuntimeFile *file);

static inline uint32_t v8_layout_offsets(const V8Layout *layout) {
        return (union v8_offsets){ .function_shared = layout->function_shared,
                                   .shared_script = layout->shared_script,
                                   .shared_scope = layout->shared_scope,
                                   .scope_flags = layout->scope_flags,
                                   .scope_first_local = layout->scope_first_local }
                .all;
}
