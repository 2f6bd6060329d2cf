#include "daemon/resolver/runtimes/v8/code.h"

#include "daemon/resolver/runtimes/v8/maglev.h"
#include "proto/base/memory.h"
#include "proto/base/search.h"

#define CODE_ALIGNMENT 64
#define CODE_MAX_BYTES (512 * KIB)
#define INLININGS_MAX 1024
#define INLINING_BYTES 16

#define KIND_MASK 15
#define KIND_BUILTIN 2
#define TRAP 0xcc

/* Entries of DeoptimizationData, from its literals on. */
#define DEOPTIMIZATION_ID 3
#define DEOPTIMIZATION_SHARED 4
#define DEOPTIMIZATION_INLININGS 5
#define DEOPTIMIZATION_FIRST_EXIT 6
#define DEOPTIMIZATION_N_EAGER 7
#define DEOPTIMIZATION_N_LAZY 8
#define WRAPPER_SHARED 8

static size_t code_size_bytes(const V8Code *code) {
        return sizeof(*code) + code->positions.allocated * sizeof(V8PositionEntry) +
               code->inlinings.allocated * sizeof(V8Inlining) + code->chunk_hashes.allocated * sizeof(uint32_t);
}

static void code_free(V8Code *code) {
        array_deinit(&code->positions);
        array_deinit(&code->inlinings);
        array_deinit(&code->chunk_hashes);
        free(code);
}
DEFINE_CLEANUP(V8Code *, code_free)

void v8_codes_deinit(V8Codes *codes) {
        ARRAY_FOREACH(code, &codes->by_address)
                code_free(*code);
        array_deinit(&codes->by_address);
        v8_functions_deinit(&codes->functions);
}

static uint32_t chunk_read_hash(Process *process, uint64_t address) {
        __u64 words[V8_CHUNK_BYTES / 8];

        return process_read(process, address & -V8_CHUNK_BYTES, words, sizeof(words)) ? v8_chunk_hash(words) : 0;
}

static bool header_read(Process *process, uint64_t start, uint64_t ret_words[2]) {
        return process_read(process, start - v8_layout(process)->header_bytes + 8, ret_words, 2 * sizeof(uint64_t));
}

/* Instructions start at a multiple of the alignment, just after a header. Returns the Code, or 0. */
static uint64_t code_locate(V8Code *code, Process *process, uint64_t address) {
        const V8Layout *layout = v8_layout(process);

        for (code->start = address & -CODE_ALIGNMENT; address - code->start < CODE_MAX_BYTES;
             code->start -= CODE_ALIGNMENT) {
                uint64_t object = code->start - layout->header_bytes + V8_TAG;

                if (!header_read(process, code->start, code->header))
                        break;
                if (!v8_is_object(code->header[0]) ||
                    v8_type(process, object) != (layout->code_start ? layout->type_instructions : layout->type_code))
                        continue;

                if (layout->code_start) {
                        object = code->header[0];
                        if (v8_type(process, object) != layout->type_code ||
                            v8_field(process, object, layout->code_start) != code->start)
                                break;
                }
                code->size = v8_field32(process, object, layout->code_size);
                return address - code->start < code->size && code->size <= CODE_MAX_BYTES ? object : 0;
        }
        return 0;
}

static bool code_read_baseline(V8Code *code, Process *process, V8Function *function) {
        _cleanup_(array_cleanup) Bytes sizes = {}, bytes = {};
        const V8Layout *layout = v8_layout(process);
        uint64_t bytecode = v8_function_bytecode(process, function);
        uint64_t data = v8_field(process, code->object, layout->code_deoptimization);

        if (!bytecode || (data != bytecode && v8_field(process, data, 8) != bytecode))
                return false;

        v8_positions_decode_baseline(&code->positions, layout,
                                     v8_bytes(process, v8_field(process, code->object, layout->code_positions), &sizes),
                                     v8_bytes_at(process, bytecode, layout->bytecode_data, &bytes),
                                     v8_function_positions(process, function));
        return true;
}

/* The parts of code that has just died may already be other code's. Then its positions are not in its functions. */
static bool code_holds_position(const V8Code *code, V8Position position, size_t n_inlinings) {
        if (position.inlining < 0)
                return true;
        if ((size_t) position.inlining >= n_inlinings)
                return false;

        const V8Function *function = code->inlinings.items[position.inlining].function;
        return position.character <= 0 ||
               (position.character >= function->start && position.character <= function->end);
}

/* No other code of the thread has it. */
static uint64_t code_read_optimization_id(const V8Code *code, Process *process) {
        const V8Layout *layout = v8_layout(process);
        uint64_t data = v8_field(process, code->object, layout->code_deoptimization);

        return v8_element(process, data, layout->deoptimization_literals + DEOPTIMIZATION_ID);
}

static bool code_read_inlinings(V8Code *code, V8Functions *functions, uint64_t data) {
        _cleanup_(array_cleanup) Bytes buffer = {};
        Process *process = functions->process;
        uint64_t first = v8_layout(process)->deoptimization_literals, literals = v8_element(process, data, first);
        Cursor calls = v8_bytes(process, v8_element(process, data, first + DEOPTIMIZATION_INLININGS), &buffer);

        for (; calls.left >= INLINING_BYTES && code->inlinings.n < INLININGS_MAX; cursor_skip(&calls, INLINING_BYTES)) {
                V8Inlining inlining = { code->function, v8_position_unpack(cursor_peek(calls, 0, 8)) };
                int32_t literal = (int32_t) cursor_peek(calls, 8, 4);

                if (literal >= 0)
                        inlining.function = v8_functions_find_inlined(
                                functions, v8_element(process, literals, (uint64_t) literal), code->function);
                if (!inlining.function || !code_holds_position(code, inlining.call, code->inlinings.n))
                        return false;
                array_push(&code->inlinings, inlining);
        }
        return !calls.failed && calls.left == 0;
}

/* The size of what follows the instructions, which starts with the safepoints, is stored after theirs. */
static bool code_read_maglev(V8Code *code, Process *process, uint64_t data, Cursor instructions) {
        _cleanup_(array_cleanup) Bytes safepoints = {}, relocations = {};
        const V8Layout *layout = v8_layout(process);
        uint64_t first = layout->deoptimization_literals;
        V8MaglevParts parts = {
                instructions,
                process_bytes(process, code->start + code->size,
                              v8_field32(process, code->object, layout->code_size + 4), &safepoints),
                v8_bytes(process, code->header[1], &relocations),
                v8_element(process, data, first + DEOPTIMIZATION_FIRST_EXIT) >> 32,
                (v8_element(process, data, first + DEOPTIMIZATION_N_EAGER) +
                 v8_element(process, data, first + DEOPTIMIZATION_N_LAZY)) >>
                        32,
        };

        v8_maglev_find_positions(code, layout, &parts);
        return !parts.safepoints.failed && (code->positions.n > 1 || code->inlinings.n == 0);
}

static bool code_read_optimized(V8Code *code, V8Functions *functions, uint32_t kind, Cursor instructions) {
        _cleanup_(array_cleanup) Bytes buffer = {};
        Process *process = functions->process;
        const V8Layout *layout = v8_layout(process);
        uint64_t data = v8_field(process, code->object, layout->code_deoptimization);
        uint64_t shared = v8_element(process, data, layout->deoptimization_literals + DEOPTIMIZATION_SHARED);

        if (layout->type_shared_wrapper && v8_type(process, shared) == layout->type_shared_wrapper)
                shared = v8_field(process, shared, WRAPPER_SHARED);
        if (!v8_identity_equal(v8_identity_read(process, shared), code->function->identity) ||
            !code_read_inlinings(code, functions, data))
                return false;

        /* The code may be that of a successor at the function's address, which came between the two reads. */
        code->optimization_id = code_read_optimization_id(code, process);
        if (!v8_function_has_stayed(process, code->function))
                return false;

        Cursor table = v8_bytes(process, v8_field(process, code->object, layout->code_positions), &buffer);
        if (table.left == 0 && !table.failed && kind == layout->kind_baseline + 1)
                return code_read_maglev(code, process, data, instructions);

        v8_positions_decode(&code->positions, layout, table);
        ARRAY_FOREACH(entry, &code->positions)
                if (!code_holds_position(code, entry->position, code->inlinings.n))
                        return false;
        return !table.failed && (code->positions.n > 0 || code->inlinings.n == 0);
}

/* The kinds after baseline code are Maglev's and TurboFan's. */
static V8Code *code_read(V8Functions *functions, uint64_t address, V8Function *function) {
        _cleanup_(code_freep) V8Code *code = memory_new(V8Code, 1);
        _cleanup_(array_cleanup) Bytes buffer = {};
        Process *process = functions->process;
        const V8Layout *layout = v8_layout(process);

        code->object = code_locate(code, process, address);
        if (!code->object)
                return NULL;

        uint32_t kind = v8_field32(process, code->object, layout->code_flags) & KIND_MASK;
        Cursor bytes =
                process_bytes(process, code->start, (code->size + V8_CHUNK_BYTES - 1) & -V8_CHUNK_BYTES, &buffer);
        code->function = kind == KIND_BUILTIN ? NULL : function;
        code->is_erased = cursor_peek(bytes, 0, 1) == TRAP;
        if (bytes.failed || !(kind == layout->kind_baseline  ? code_read_baseline(code, process, function)
                              : kind > layout->kind_baseline ? code_read_optimized(code, functions, kind, bytes)
                                                             : kind == KIND_BUILTIN))
                return NULL;

        for (__u64 words[V8_CHUNK_BYTES / 8]; bytes.left > 0; cursor_skip(&bytes, sizeof(words)))
                array_push(&code->chunk_hashes, v8_chunk_hash(memcpy(words, bytes.bytes, sizeof(words))));
        return TAKE_PTR(code);
}

static uint32_t code_chunk_hash(const V8Code *code, uint64_t address) {
        return code->chunk_hashes.items[(address - code->start) / V8_CHUNK_BYTES];
}

static bool code_fits(const V8Code *code, Process *process, V8Place place) {
        return code_chunk_hash(code, place.address) ==
               (place.chunk_hash && !code->is_erased ? place.chunk_hash : chunk_read_hash(process, place.address));
}

static bool code_has_stayed(const V8Code *code, Process *process, bool if_unreadable) {
        uint64_t header[2];

        return header_read(process, code->start, header) ? memcmp(header, code->header, sizeof(header)) == 0
                                                         : if_unreadable;
}

static void codes_add(V8Codes *codes, V8Code *code) {
        size_t *state_bytes = &codes->functions.process->state_bytes;
        V8Code **all = codes->by_address.items;
        size_t at = COUNT_WHILE(i, codes->by_address.n, all[i]->start + all[i]->size <= code->start), end = at;

        for (; end < codes->by_address.n && all[end]->start < code->start + code->size; end++) {
                *state_bytes -= code_size_bytes(all[end]);
                code_free(all[end]);
        }
        array_remove(&codes->by_address, at, end - at);
        array_insert(&codes->by_address, at, code);
        *state_bytes += code_size_bytes(code);
}

static const V8Code *codes_at(const V8Codes *codes, uint64_t address) {
        size_t n = COUNT_WHILE(i, codes->by_address.n, codes->by_address.items[i]->start <= address);
        const V8Code *code = n > 0 ? codes->by_address.items[n - 1] : NULL;

        return code && address - code->start < code->size ? code : NULL;
}

const V8Code *v8_codes_recall(const V8Codes *codes, V8Place place) {
        Process *process = codes->functions.process;
        const V8Code *code = codes_at(codes, place.address);

        /* All erased code looks alike. */
        if (!code || code->is_erased || !code->optimization_id ||
            code_read_optimization_id(code, process) != code->optimization_id)
                return NULL;
        return code_fits(code, process, place) && code_has_stayed(code, process, false) ? code : NULL;
}

const V8Code *v8_codes_find(V8Codes *codes, V8Place place, V8Function *function) {
        Process *process = codes->functions.process;
        const V8Code *known = codes_at(codes, place.address);

        if (known && (!known->function || v8_identity_equal(known->function->identity, function->identity))) {
                /* Compiled again, a function may get the same address and nearly the same instructions. */
                if (code_fits(known, process, place) &&
                    (known->inlinings.n == 0 || code_has_stayed(known, process, true)))
                        return known;
                if (code_fits(known, process, (V8Place){ place.address }) && code_has_stayed(known, process, false))
                        return NULL; /* it has changed since the tick */
        } else if (v8_codes_recall(codes, place))
                return NULL;

        V8Code *code = code_read(&codes->functions, place.address, function);
        if (!code)
                return NULL;
        codes_add(codes, code);
        return code_fits(code, process, place) ? code : NULL;
}
