#include "daemon/resolver/runtimes/hotspot/blob.h"

#include "proto/base/search.h"
#include "proto/base/text.h"

#define SEGMENT_FREE UINT8_MAX
#define SEGMENT_HOPS_MAX 4096
#define FRAME_MAX_WORDS (RECORD_STACK_MAX_BYTES / 8)
#define INLINED_DEPTH_MAX 256
#define STATE_NOT_INSTALLED UINT8_MAX

typedef struct Span {
        uint64_t start, end;
} Span;

/* The debug information of a compiled method, on its way into a Blob. */
typedef struct DebugInfo {
        const JvmLayout *layout;
        Bytes buffers[3];
        Cursor metadata, stream, pcs;
        Table scope_by_offset, method_by_index; /* uint32_t → uint32_t */
        ARRAY(Safepoint) safepoints;
        ARRAY(Scope) scopes;
        ARRAY(BlobMethod) methods;
        bool is_damaged;
} DebugInfo;

static void debug_info_deinit(DebugInfo *info) {
        for (size_t i = 0; i < ELEMENTSOF(info->buffers); i++)
                array_deinit(&info->buffers[i]);
        table_deinit(&info->scope_by_offset);
        table_deinit(&info->method_by_index);
        array_deinit(&info->safepoints);
        array_deinit(&info->scopes);
        array_deinit(&info->methods);
}

static uint64_t blob_int(Jvm *jvm, const Blob *blob, uint64_t field) {
        return process_unsigned(jvm->process, blob->start + field, 4);
}

static uint64_t blob_word(Jvm *jvm, const Blob *blob, uint64_t field) {
        return process_word(jvm->process, blob->start + field);
}

/* Versions have either a pointer or an offset from the blob. */
static uint64_t blob_address(Jvm *jvm, const Blob *blob, uint64_t pointer_field, uint64_t offset_field) {
        return pointer_field ? blob_word(jvm, blob, pointer_field) : blob->start + blob_int(jvm, blob, offset_field);
}

/* At first all three parts were in the blob. 23 moved scopes and PcDescs to the C heap, and 25 the metadata. */
static void debug_info_fetch(Jvm *jvm, const Blob *blob, DebugInfo *info) {
        const JvmLayout *layout = &jvm->layout;
        Span metadata, stream, pcs;

        if (!layout->nmethod.immutable_data) {
                metadata.start = blob_address(jvm, blob, 0, layout->nmethod.metadata_offset);
                stream.start = blob_address(jvm, blob, layout->nmethod.scopes_begin, layout->nmethod.scopes_offset);
                pcs.start = blob_address(jvm, blob, 0, layout->nmethod.pcs_offset);
                pcs.end = blob_address(jvm, blob, 0, layout->nmethod.dependencies_offset);
                metadata.end = stream.start;
                stream.end = pcs.start;
        } else {
                uint64_t data = blob_word(jvm, blob, layout->nmethod.immutable_data);

                pcs.start = data + blob_int(jvm, blob, layout->nmethod.pcs_offset);
                pcs.end = stream.start = data + blob_int(jvm, blob, layout->nmethod.scopes_offset);
                stream.end = data + blob_int(jvm, blob, layout->nmethod.immutable_size);
                if (layout->blob.mutable_data) {
                        data = blob_word(jvm, blob, layout->blob.mutable_data);
                        metadata.start = data + blob_int(jvm, blob, layout->blob.relocation_size);
                        metadata.end = data + blob_int(jvm, blob, layout->blob.mutable_size);
                } else {
                        metadata.start = blob_address(jvm, blob, 0, layout->blob.data_offset) +
                                         (uint16_t) blob_int(jvm, blob, layout->nmethod.metadata_offset);
                        metadata.end = blob->start + blob->identity.size;
                }
        }
        info->metadata = process_bytes(jvm->process, metadata.start, metadata.end - metadata.start, &info->buffers[0]);
        info->stream = process_bytes(jvm->process, stream.start, stream.end - stream.start, &info->buffers[1]);
        info->pcs = process_bytes(jvm->process, pcs.start, pcs.end - pcs.start, &info->buffers[2]);
}

/* Indexes into the metadata count from 1. */
static uint16_t debug_info_add_method(DebugInfo *info, uint32_t index) {
        uint32_t *known = table_put(&info->method_by_index, &index);

        if (!*known) {
                uint64_t address = cursor_peek(info->metadata, 8 * (uint64_t) (index - 1), 8);

                *known = info->methods.n;
                info->is_damaged |= !address || *known == UINT16_MAX;
                array_push(&info->methods, (BlobMethod){ address });
        }
        return *known;
}

/* A scope starts with the offset of its caller's or 0, its method, and its bytecode index plus 1. */
static uint32_t debug_info_add_scope(DebugInfo *info, uint32_t offset, unsigned depth) {
        const uint32_t *known = table_get(&info->scope_by_offset, &offset);
        Cursor stream = cursor_at(info->stream, offset);

        if (offset == 0 || known)
                return known ? *known : SCOPE_OUTERMOST;

        uint32_t caller = jvm_layout_number(info->layout, &stream);
        Scope scope = { .method = debug_info_add_method(info, jvm_layout_number(info->layout, &stream)) };
        scope.bci = jvm_layout_number(info->layout, &stream) - 1;
        info->is_damaged |= stream.failed || depth == INLINED_DEPTH_MAX;
        if (info->is_damaged)
                return SCOPE_OUTERMOST;

        scope.caller = debug_info_add_scope(info, caller, depth + 1);
        array_push(&info->scopes, scope);
        return *(uint32_t *) table_put(&info->scope_by_offset, &offset) = info->scopes.n - 1;
}

static bool blob_read_method(Jvm *jvm, Blob *blob) {
        const JvmLayout *layout = &jvm->layout;
        _cleanup_(debug_info_deinit) DebugInfo info = {
                .layout = layout,
                .scope_by_offset = TABLE_INIT(uint32_t, uint32_t),
                .method_by_index = TABLE_INIT(uint32_t, uint32_t),
        };

        array_push(&info.methods, (BlobMethod){ blob->identity.method });
        array_push(&info.scopes, (Scope){ .bci = BCI_NONE });
        if (blob->kind == BLOB_COMPILED) {
                blob->code = blob_address(jvm, blob, layout->blob.code_begin, layout->blob.code_offset);
                blob->original_pc_offset = blob_int(jvm, blob, layout->nmethod.original_pc_offset);
                for (size_t i = 0; i < ELEMENTSOF(blob->deopt_handlers); i++)
                        blob->deopt_handlers[i] = blob_address(jvm, blob, layout->nmethod.deopt_begin[i],
                                                               layout->nmethod.deopt_offset[i]);
                debug_info_fetch(jvm, blob, &info);
        }
        /* A PcDesc starts with its offset. Those that mark the table's ends have no scope. */
        for (; info.pcs.left > 0 && !info.is_damaged; cursor_skip(&info.pcs, layout->pc_desc.bytes)) {
                uint32_t scope = debug_info_add_scope(&info, cursor_peek(info.pcs, layout->pc_desc.scope, 4), 0);

                if (scope != SCOPE_OUTERMOST)
                        array_push(&info.safepoints, (Safepoint){ cursor_peek(info.pcs, 0, 4), scope });
        }
        if (info.is_damaged || !blob->identity.method ||
            (uint8_t) blob_int(jvm, blob, layout->nmethod.state) == STATE_NOT_INSTALLED || jvm->process->failed)
                return false;

        blob->n_safepoints = info.safepoints.n;
        blob->n_scopes = info.scopes.n;
        blob->safepoints = jvm_keep(jvm, info.safepoints.items, info.safepoints.n * sizeof(Safepoint));
        blob->scopes = jvm_keep(jvm, info.scopes.items, info.scopes.n * sizeof(Scope));
        blob->methods = jvm_keep(jvm, info.methods.items, info.methods.n * sizeof(BlobMethod));
        return true;
}

/* All zeroes if its block is free. A method's address is cleared when its class is unloaded. */
static BlobIdentity blob_read_identity(Jvm *jvm, const Blob *blob) {
        const JvmLayout *layout = &jvm->layout;

        if (!process_unsigned(jvm->process, blob->start - layout->heap.block_bytes + layout->heap.block_used, 1))
                return (BlobIdentity){};
        return (BlobIdentity){
                .name = blob_word(jvm, blob, layout->blob.name),
                .size = blob_int(jvm, blob, layout->blob.size),
                .method = blob_is_method(blob) ? blob_word(jvm, blob, layout->nmethod.method) : 0,
                .compile_id = blob_is_method(blob) ? blob_int(jvm, blob, layout->nmethod.compile_id) : 0,
        };
}

static BlobKind blob_kind(const char *name, uint32_t frame_bytes) {
        if (strcmp(name, "nmethod") == 0)
                return BLOB_COMPILED;
        if (strcmp(name, "native nmethod") == 0)
                return BLOB_NATIVE_WRAPPER;
        if (strcmp(name, "Interpreter") == 0)
                return BLOB_INTERPRETER;
        return !frame_bytes && (text_after(name, "StubRoutines") || strcasestr(name, "upcall")) ? BLOB_CALLING_STUB
                                                                                                : BLOB_STUB;
}

/* The segment map has a byte for each segment: how far to go back towards the first one of its block. */
static uint64_t heap_find_blob(Jvm *jvm, const CodeHeap *heap, uint64_t address) {
        uint64_t segment = (address - heap->start) >> heap->segment_shift;

        for (size_t i = 0; i < SEGMENT_HOPS_MAX; i++) {
                uint8_t back = process_unsigned(jvm->process, heap->segment_map + segment, 1);

                if (jvm->process->failed || back == SEGMENT_FREE || back > segment)
                        break;
                if (back == 0)
                        return heap->start + (segment << heap->segment_shift) + jvm->layout.heap.block_bytes;
                segment -= back;
        }
        return 0;
}

static Blob *blob_read(Jvm *jvm, const CodeHeap *heap, uint64_t address) {
        Blob blob = { .start = heap_find_blob(jvm, heap, address) };
        char name[64], shown[sizeof(name) + 2];

        if (jvm_is_full(jvm) || !blob.start || !blob_read_identity(jvm, &blob).name)
                return NULL;

        uint64_t frame_words = blob_int(jvm, &blob, jvm->layout.blob.frame_size);
        process_string(jvm->process, blob_word(jvm, &blob, jvm->layout.blob.name), name, sizeof(name));
        blob.frame_bytes = frame_words < FRAME_MAX_WORDS ? 8 * frame_words : 0;
        blob.kind = blob_kind(name, blob.frame_bytes);
        blob.identity = blob_read_identity(jvm, &blob);
        if (jvm->process->failed || address < blob.start || address - blob.start >= blob.identity.size ||
            blob.identity.size > heap->end - blob.start || (blob_is_method(&blob) && !blob_read_method(jvm, &blob)))
                return NULL;

        snprintf(shown, sizeof(shown), "[%s]", name);
        blob.name = jvm_intern(jvm, shown);
        blob.lifetime = lifetime_begin(jvm);
        return jvm_keep(jvm, &blob, sizeof(blob));
}

/* The index of the first blob that ends after the address. */
static size_t blobs_search(const Jvm *jvm, uint64_t address) {
        return COUNT_WHILE(i, jvm->blobs.n, jvm->blobs.items[i]->start + jvm->blobs.items[i]->identity.size <= address);
}

static void blobs_insert(Jvm *jvm, Blob *blob) {
        size_t at = blobs_search(jvm, blob->start), end = at;

        for (; end < jvm->blobs.n && jvm->blobs.items[end]->start < blob->start + blob->identity.size; end++)
                lifetime_replace(&blob->lifetime, &jvm->blobs.items[end]->lifetime, jvm);
        array_remove(&jvm->blobs, at, end - at);
        array_insert(&jvm->blobs, at, blob);
}

Blob *blob_find_cached(const Jvm *jvm, uint64_t address) {
        size_t at = blobs_search(jvm, address);

        return at < jvm->blobs.n && jvm->blobs.items[at]->start <= address ? jvm->blobs.items[at] : NULL;
}

Blob *blob_find(Jvm *jvm, uint64_t address) {
        const CodeHeap *heap = jvm_layout_heap(&jvm->layout, address);

        if (!heap)
                return NULL;

        Blob *blob = blob_find_cached(jvm, address);
        jvm->process->failed = false;
        BlobIdentity identity = blob ? blob_read_identity(jvm, blob) : (BlobIdentity){};

        if (blob && jvm->process->failed)
                return lifetime_is_after_unloading(&blob->lifetime, jvm) ? blob : NULL;
        if (!blob || memcmp(&identity, &blob->identity, sizeof(identity)) != 0) {
                blob = blob_read(jvm, heap, address);
                if (blob)
                        blobs_insert(jvm, blob);
        }
        if (blob)
                lifetime_set_checked(&blob->lifetime, jvm);
        return blob;
}

const Safepoint *blob_next_safepoint(const Blob *blob, uint64_t address) {
        size_t n = COUNT_WHILE(i, blob->n_safepoints, blob->code + blob->safepoints[i].offset < address);

        return n < blob->n_safepoints ? &blob->safepoints[n] : NULL;
}

/* Methods outlive the code that was compiled from them, so these need no check of their own. */
JavaMethod *blob_scope_method(Jvm *jvm, Blob *blob, uint32_t scope) {
        BlobMethod *entry = &blob->methods[blob->scopes[scope].method];

        if (!entry->method)
                entry->method = java_method_find(jvm, entry->address);
        return entry->method;
}
