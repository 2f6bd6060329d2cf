#include "daemon/resolver/runtimes/hotspot/layout.h"

#include <stddef.h>

#define ENTRIES_MAX 4096
#define VERSION_FIRST 8
#define VERSION_LAST 25

typedef struct Field {
        const char *type;
        const char *name; /* "" for the size of the type */
        size_t member;
        bool is_required;
} Field;

#define REQUIRED(member) offsetof(JvmLayout, member), true
#define OPTIONAL(member) offsetof(JvmLayout, member), false

/* A member with two rows has moved or been renamed. */
static const Field fields[] = {
        { "Abstract_VM_Version", "_vm_major_version", REQUIRED(statics.major) },
        { "Abstract_VM_Version", "_s_vm_release", REQUIRED(statics.release) },
        { "StubRoutines", "_call_stub_return_address", REQUIRED(statics.call_stub_return) },
        { "CodeCache", "_heap", OPTIONAL(statics.heap) },
        { "CodeCache", "_heaps", OPTIONAL(statics.heaps) },
        { "PerfMemory", "_prologue", OPTIONAL(statics.counters) },
        { "GrowableArray<int>", "_data", REQUIRED(array_data.growable) },
        { "Array<Method*>", "_data", REQUIRED(array_data.words) },

        { "CodeHeap", "_memory", OPTIONAL(heap.memory) },
        { "CodeHeap", "_segmap", REQUIRED(heap.segment_map) },
        { "CodeHeap", "_log2_segment_size", REQUIRED(heap.segment_shift) },
        { "VirtualSpace", "_high_boundary", REQUIRED(heap.end) },
        { "HeapBlock::Header", "_used", REQUIRED(heap.block_used) },
        { "HeapBlock", "", REQUIRED(heap.block_bytes) },

        { "CodeBlob", "_name", REQUIRED(blob.name) },
        { "CodeBlob", "_size", REQUIRED(blob.size) },
        { "CodeBlob", "_frame_size", REQUIRED(blob.frame_size) },
        { "CodeBlob", "_code_begin", OPTIONAL(blob.code_begin) },
        { "CodeBlob", "_code_offset", OPTIONAL(blob.code_offset) },
        { "CodeBlob", "_data_offset", REQUIRED(blob.data_offset) },
        { "CodeBlob", "_mutable_data", OPTIONAL(blob.mutable_data) },
        { "CodeBlob", "_mutable_data_size", OPTIONAL(blob.mutable_size) },
        { "CodeBlob", "_relocation_size", OPTIONAL(blob.relocation_size) },

        { "nmethod", "_method", REQUIRED(nmethod.method) },
        { "CompiledMethod", "_method", REQUIRED(nmethod.method) },
        { "nmethod", "_compile_id", REQUIRED(nmethod.compile_id) },
        { "nmethod", "_state", REQUIRED(nmethod.state) },
        { "nmethod", "_orig_pc_offset", REQUIRED(nmethod.original_pc_offset) },
        { "CompiledMethod", "_deopt_handler_begin", OPTIONAL(nmethod.deopt_begin[0]) },
        { "CompiledMethod", "_deopt_mh_handler_begin", OPTIONAL(nmethod.deopt_begin[1]) },
        { "nmethod", "_deoptimize_offset", OPTIONAL(nmethod.deopt_offset[0]) },
        { "nmethod", "_deoptimize_mh_offset", OPTIONAL(nmethod.deopt_offset[1]) },
        { "nmethod", "_deopt_handler_offset", OPTIONAL(nmethod.deopt_offset[0]) },
        { "nmethod", "_deopt_mh_handler_offset", OPTIONAL(nmethod.deopt_offset[1]) },
        { "nmethod", "_metadata_offset", OPTIONAL(nmethod.metadata_offset) },
        { "CompiledMethod", "_scopes_data_begin", OPTIONAL(nmethod.scopes_begin) },
        { "nmethod", "_scopes_data_offset", OPTIONAL(nmethod.scopes_offset) },
        { "nmethod", "_scopes_pcs_offset", REQUIRED(nmethod.pcs_offset) },
        { "nmethod", "_dependencies_offset", OPTIONAL(nmethod.dependencies_offset) },
        { "nmethod", "_immutable_data", OPTIONAL(nmethod.immutable_data) },
        { "nmethod", "_immutable_data_size", OPTIONAL(nmethod.immutable_size) },
        { "PcDesc", "_scope_decode_offset", REQUIRED(pc_desc.scope) },
        { "PcDesc", "", REQUIRED(pc_desc.bytes) },

        { "Method", "_constMethod", REQUIRED(method.body) },
        { "ConstMethod", "_constants", REQUIRED(method.constants) },
        { "ConstMethod", "_constMethod_size", REQUIRED(method.size) },
        { "ConstMethod", "_flags", REQUIRED(method.flags) },
        { "ConstMethod", "_flags._flags", REQUIRED(method.flags) },
        { "ConstMethod", "_code_size", REQUIRED(method.code_size) },
        { "ConstMethod", "_name_index", REQUIRED(method.name) },
        { "ConstMethod", "_signature_index", REQUIRED(method.signature) },
        { "ConstMethod", "", REQUIRED(method.body_bytes) },

        { "ConstantPool", "_pool_holder", REQUIRED(constants.holder) },
        { "ConstantPool", "_cache", REQUIRED(constants.cache) },
        { "ConstantPool", "_length", REQUIRED(constants.length) },
        { "ConstantPool", "_source_file_name_index", OPTIONAL(constants.source_file) },
        { "ConstantPool", "", REQUIRED(constants.bytes) },
        { "ConstantPoolCache", "", REQUIRED(cache.bytes) },
        { "ConstantPoolCache", "_resolved_method_entries", OPTIONAL(cache.methods) },
        { "ConstantPoolCacheEntry", "", REQUIRED(cache.entry_bytes) },
        { "ConstantPoolCacheEntry", "_f1", OPTIONAL(cache.entry_method) },
        { "ResolvedMethodEntry", "", REQUIRED(cache.entry_bytes) },
        { "ResolvedMethodEntry", "_cpool_index", OPTIONAL(cache.entry_index) },

        { "Klass", "_name", REQUIRED(klass.name) },
        { "Klass", "", REQUIRED(klass.bytes) },
        { "InstanceKlass", "_methods", REQUIRED(klass.methods) },
        { "InstanceKlass", "_source_file_name_index", OPTIONAL(klass.source_file) },
        { "Symbol", "_length", OPTIONAL(symbol.length) },
        { "Symbol", "_body", REQUIRED(symbol.text) },
};

static uint64_t *field_member(const Field *field, JvmLayout *layout) {
        return (uint64_t *) ((char *) layout + field->member);
}

static uint64_t exported_word(Process *process, const char *name) {
        return process_word(process, process_symbol(process, name));
}

/* The tables' strings are constants, which cost less to take from the file. */
static const char *constant_string(Process *process, uint64_t pointer) {
        return cursor_string_at(image_at(process->image, process_word(process, pointer) - process->bias), 0);
}

static void layout_set(JvmLayout *layout, const char *type, const char *name, uint64_t value) {
        for (const Field *field = fields; field < fields + ELEMENTSOF(fields); field++)
                if (strcmp(field->type, type) == 0 && strcmp(field->name, name) == 0)
                        *field_member(field, layout) = value;
}

static void layout_read_fields(Process *process, JvmLayout *layout) {
        uint64_t entry = exported_word(process, "gHotSpotVMStructs"),
                 stride = exported_word(process, "gHotSpotVMStructEntryArrayStride"),
                 type_at = exported_word(process, "gHotSpotVMStructEntryTypeNameOffset"),
                 name_at = exported_word(process, "gHotSpotVMStructEntryFieldNameOffset"),
                 offset_at = exported_word(process, "gHotSpotVMStructEntryOffsetOffset"),
                 address_at = exported_word(process, "gHotSpotVMStructEntryAddressOffset");

        for (size_t i = 0; i < ENTRIES_MAX; i++, entry += stride) {
                const char *type = constant_string(process, entry + type_at),
                           *name = constant_string(process, entry + name_at);

                if (!type || !name)
                        return;
                layout_set(layout, type, name,
                           process_word(process, entry + address_at) ?: process_word(process, entry + offset_at));
        }
}

static void layout_read_sizes(Process *process, JvmLayout *layout) {
        uint64_t entry = exported_word(process, "gHotSpotVMTypes"),
                 stride = exported_word(process, "gHotSpotVMTypeEntryArrayStride"),
                 type_at = exported_word(process, "gHotSpotVMTypeEntryTypeNameOffset"),
                 size_at = exported_word(process, "gHotSpotVMTypeEntrySizeOffset");
        const char *type;

        for (size_t i = 0; i < ENTRIES_MAX && (type = constant_string(process, entry + type_at)); i++, entry += stride)
                layout_set(layout, type, "", process_word(process, entry + size_at));
}

static bool layout_is_known(JvmLayout *layout) {
        for (const Field *field = fields; field < fields + ELEMENTSOF(fields); field++)
                if (field->is_required && !*field_member(field, layout))
                        return false;
        return layout->version >= VERSION_FIRST && layout->version <= VERSION_LAST &&
               (layout->nmethod.metadata_offset || layout->blob.mutable_data) && layout->pc_desc.bytes <= 64;
}

/* A VirtualSpace starts with its lower bound, and a GrowableArray with its length. */
static void layout_read_heaps(Process *process, JvmLayout *layout) {
        uint64_t pointers = layout->statics.heap;

        layout->n_heaps = 1;
        if (!pointers) {
                uint64_t array = process_word(process, layout->statics.heaps);

                layout->n_heaps = MIN(process_unsigned(process, array, 4), (uint64_t) CODE_HEAPS_MAX);
                pointers = process_word(process, array + layout->array_data.growable);
        }
        for (size_t i = 0; i < layout->n_heaps; i++) {
                uint64_t heap = process_word(process, pointers + 8 * i);

                layout->heaps[i] = (CodeHeap){
                        .start = process_word(process, heap + layout->heap.memory),
                        .end = process_word(process, heap + layout->heap.memory + layout->heap.end),
                        .segment_map = process_word(process, heap + layout->heap.segment_map),
                        .segment_shift = process_unsigned(process, heap + layout->heap.segment_shift, 4) % 16,
                };
        }
}

/* Among the counters that jstat shows. Their header has the first one's offset at 24, and their number at 28. Each
 * starts with its size and its name's offset, and has its value's at 16. */
static uint64_t layout_find_counter(Process *process, const JvmLayout *layout, const char *wanted) {
        uint64_t header = layout->statics.counters ? process_word(process, layout->statics.counters) : 0;
        char name[64];

        if (!header)
                return 0;

        uint64_t entry = header + process_unsigned(process, header + 24, 4),
                 n = process_unsigned(process, header + 28, 4);
        for (size_t i = 0; i < n && i < ENTRIES_MAX; i++, entry += process_unsigned(process, entry, 4))
                if (process_string(process, entry + process_unsigned(process, entry + 4, 4), name, sizeof(name)) &&
                    strcmp(name, wanted) == 0)
                        return entry + process_unsigned(process, entry + 16, 4);
        return 0;
}

bool jvm_layout_read(Process *process, JvmLayout *layout) {
        char release[RUNTIME_VERSION_BYTES - sizeof("HotSpot")];

        layout_read_fields(process, layout);
        layout->call_stub_return = process_word(process, layout->statics.call_stub_return);
        if (!layout->call_stub_return)
                return false;

        /* Before 9, HotSpot had numbers of its own, and a single heap. That of Java 8 is 25. */
        layout->version = process_unsigned(process, layout->statics.major, 4);
        if (layout->statics.heap)
                layout->version = layout->version == 25 ? 8 : 0;
        process_string(process, process_word(process, layout->statics.release), release, sizeof(release));
        if (layout->version <= VERSION_LAST)
                layout_read_sizes(process, layout);
        if (process->failed)
                return false;

        if (!layout_is_known(layout)) {
                snprintf(process->unsupported, sizeof(process->unsupported), "HotSpot %s", release);
                return false;
        }
        layout_read_heaps(process, layout);
        layout->unloaded_classes = layout_find_counter(process, layout, "java.cls.unloadedClasses");
        return !process->failed && jvm_layout_heap(layout, layout->call_stub_return);
}

const CodeHeap *jvm_layout_heap(const JvmLayout *layout, uint64_t address) {
        for (const CodeHeap *heap = layout->heaps; heap < layout->heaps + layout->n_heaps; heap++)
                if (address >= heap->start && address < heap->end)
                        return heap;
        return NULL;
}

/* Pack200's UNSIGNED5: up to five digits in base 64, of which one below 192 is the last. From 20 on, each digit is
 * stored plus one. */
uint32_t jvm_layout_number(const JvmLayout *layout, Cursor *stream) {
        uint32_t sum = 0, digit = UINT8_MAX;

        for (unsigned shift = 0; shift < 30 && digit >= 192; shift += 6) {
                digit = cursor_unsigned(stream, 1);
                sum += (digit - (layout->version >= 20)) << shift;
        }
        return sum;
}
