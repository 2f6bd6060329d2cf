#include "daemon/resolver/runtimes/v8/code.h"

#include "proto/base/memory.h"
#include "proto/base/search.h"

#define CODE_ALIGNMENT 64
#define CODE_MAX_BYTES (512 * KIB)
/* Code that has no JavaScript frame may be WebAssembly's, with no header to find; or else it is in its prologue. */
#define PROLOGUE_MAX_BYTES 256
#define INLININGS_MAX 1024
#define INLINING_BYTES 16

#define KIND_MASK 15
#define KIND_BUILTIN 2

/* Entries of DeoptimizationData, from its literals on. */
#define DEOPTIMIZATION_SHARED 4
#define DEOPTIMIZATION_INLININGS 5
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

/* The two words after the map, which point at the code's other parts. */
static bool header_read(Process *process, uint64_t start, uint64_t ret_words[2]) {
        return process_read(process, start - v8_layout(process)->header_bytes + 8, ret_words, 2 * sizeof(uint64_t));
}

/* Instructions start at a multiple of the alignment, just after a header. Returns the Code, or 0. */
static uint64_t code_locate(V8Code *code, Process *process, uint64_t address, uint64_t reach_bytes) {
        const V8Layout *layout = v8_layout(process);

        for (code->start = address & -CODE_ALIGNMENT; address - code->start < reach_bytes;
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

static bool code_read_baseline(V8Code *code, Process *process, uint64_t object, V8Function *function) {
        _cleanup_(array_cleanup) Bytes sizes = {}, bytes = {};
        const V8Layout *layout = v8_layout(process);
        uint64_t bytecode = function ? v8_function_bytecode(process, function) : 0;
        uint64_t data = v8_field(process, object, layout->code_deoptimization);

        if (!bytecode || (data != bytecode && v8_field(process, data, 8) != bytecode))
                return false;

        code->function = function;
        v8_positions_decode_baseline(&code->positions, layout,
                                     v8_bytes(process, v8_field(process, object, layout->code_positions), &sizes),
                                     v8_bytes_at(process, bytecode, layout->bytecode_data, &bytes),
                                     v8_function_positions(process, function));
        return true;
}

static const V8Function *functions_find_shared(V8Functions *functions, uint64_t shared) {
        Process *process = functions->process;

        if (v8_layout(process)->type_shared_wrapper &&
            v8_type(process, shared) == v8_layout(process)->type_shared_wrapper)
                shared = v8_field(process, shared, WRAPPER_SHARED);
        return v8_functions_find(functions, v8_identity_read(process, shared));
}

/* The parts of code that has just died may already be other code's. Then its positions are not in its functions. */
static bool code_holds_position(const V8Code *code, V8Position position, size_t n_inlinings) {
        if (position.inlining < 0)
                return true;
        if ((size_t) position.inlining >= n_inlinings)
                return false;

        const V8Function *function = code->inlinings.items[position.inlining].function;
        return !function || position.character < 0 ||
               (position.character >= function->start && position.character <= function->end);
}

static bool code_read_optimized(V8Code *code, V8Functions *functions, uint64_t object) {
        _cleanup_(array_cleanup) Bytes buffer = {};
        Process *process = functions->process;
        const V8Layout *layout = v8_layout(process);
        uint64_t data = v8_field(process, object, layout->code_deoptimization), first = layout->deoptimization_literals;
        uint64_t literals = v8_element(process, data, first);

        code->function = functions_find_shared(functions, v8_element(process, data, first + DEOPTIMIZATION_SHARED));
        if (!code->function)
                return false;

        Cursor calls = v8_bytes(process, v8_element(process, data, first + DEOPTIMIZATION_INLININGS), &buffer);
        if (calls.failed || calls.left > INLININGS_MAX * INLINING_BYTES)
                return false;
        for (; calls.left >= INLINING_BYTES; cursor_skip(&calls, INLINING_BYTES)) {
                V8Inlining inlining = { code->function, v8_position_unpack(cursor_peek(calls, 0, 8)) };
                int32_t literal = (int32_t) cursor_peek(calls, 8, 4);

                if (literal >= 0)
                        inlining.function =
                                functions_find_shared(functions, v8_element(process, literals, (uint64_t) literal));
                if (!inlining.function || !code_holds_position(code, inlining.call, code->inlinings.n))
                        return false;
                array_push(&code->inlinings, inlining);
        }

        Cursor table = v8_bytes(process, v8_field(process, object, layout->code_positions), &buffer);
        v8_positions_decode(&code->positions, layout, table);
        ARRAY_FOREACH(entry, &code->positions)
                if (!code_holds_position(code, entry->position, code->inlinings.n))
                        return false;
        return !table.failed && (code->positions.n > 0 || code->inlinings.n == 0);
}

static bool code_read_hashes(V8Code *code, Process *process) {
        _cleanup_(array_cleanup) Bytes buffer = {};
        Cursor bytes =
                process_bytes(process, code->start, (code->size + V8_CHUNK_BYTES - 1) & -V8_CHUNK_BYTES, &buffer);

        for (__u64 words[V8_CHUNK_BYTES / 8]; bytes.left > 0; cursor_skip(&bytes, sizeof(words)))
                array_push(&code->chunk_hashes, v8_chunk_hash(memcpy(words, bytes.bytes, sizeof(words))));
        return !bytes.failed;
}

static V8Code *code_read(V8Functions *functions, V8CodeQuery query) {
        _cleanup_(code_freep) V8Code *code = memory_new(V8Code, 1);
        Process *process = functions->process;
        const V8Layout *layout = v8_layout(process);
        uint64_t object =
                code_locate(code, process, query.address, query.function ? CODE_MAX_BYTES : PROLOGUE_MAX_BYTES);

        if (!object)
                return NULL;

        uint32_t kind = v8_field32(process, object, layout->code_flags) & KIND_MASK;
        bool is_read = kind == layout->kind_baseline  ? code_read_baseline(code, process, object, query.function)
                       : kind > layout->kind_baseline ? code_read_optimized(code, functions, object)
                                                      : kind == KIND_BUILTIN;
        return is_read && code_read_hashes(code, process) ? TAKE_PTR(code) : NULL;
}

static bool code_has_chunk(const V8Code *code, V8CodeQuery query) {
        return query.address - code->start < code->size &&
               code->chunk_hashes.items[(query.address - code->start) / V8_CHUNK_BYTES] == query.chunk_hash;
}

/* A function that is compiled again may get the same address and nearly the same instructions, with others inlined. */
static bool code_is_current(const V8Code *code, Process *process, V8CodeQuery query) {
        uint64_t header[2];

        return code_has_chunk(code, query) && (code->inlinings.n == 0 || !header_read(process, code->start, header) ||
                                               memcmp(header, code->header, sizeof(header)) == 0);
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
        array_push(&codes->by_address, code);

        all = codes->by_address.items;
        memmove(all + at + 1, all + at, (codes->by_address.n - 1 - at) * sizeof(V8Code *));
        all[at] = code;
        *state_bytes += code_size_bytes(code);
}

const V8Code *v8_codes_find(V8Codes *codes, V8CodeQuery query) {
        Process *process = codes->functions.process;
        size_t n = COUNT_WHILE(i, codes->by_address.n, codes->by_address.items[i]->start <= query.address);
        V8Code *code = n > 0 ? codes->by_address.items[n - 1] : NULL;

        if (!query.chunk_hash)
                query.chunk_hash = chunk_read_hash(process, query.address);
        if (code && code_is_current(code, process, query) &&
            (!query.function || !code->function ||
             v8_identity_equal(code->function->identity, query.function->identity)))
                return code;

        V8Code *fresh = code_read(&codes->functions, query);
        if (!fresh)
                return NULL;
        codes_add(codes, fresh);
        return code_has_chunk(fresh, query) ? fresh : NULL;
}
