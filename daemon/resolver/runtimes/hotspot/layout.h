/* Where a JVM keeps what. libjvm.so describes its own structures, for the JDK's debugger, in gHotSpotVMStructs and
 * gHotSpotVMTypes. A member here is a field's offset, a static field's address, or a type's size; it is 0 where the
 * version has no such thing. */
#pragma once

#include "daemon/resolver/runtimes/process.h"

#define CODE_HEAPS_MAX 8

typedef struct CodeHeap {
        uint64_t start, end;
        uint64_t segment_map;
        unsigned segment_shift;
} CodeHeap;

typedef struct JvmLayout {
        struct {
                uint64_t major, release, call_stub_return, heap, heaps, counters;
        } statics;
        struct {
                uint64_t growable, words;
        } array_data;
        struct {
                uint64_t memory, segment_map, segment_shift, end, block_used, block_bytes;
        } heap;
        struct {
                uint64_t name, size, frame_size, code_begin, code_offset, data_offset;
                uint64_t mutable_data, mutable_size, relocation_size;
        } blob;
        struct {
                uint64_t method, compile_id, state, original_pc_offset;
                uint64_t deopt_begin[2], deopt_offset[2];
                uint64_t metadata_offset, scopes_begin, scopes_offset, pcs_offset, dependencies_offset;
                uint64_t immutable_data, immutable_size;
        } nmethod;
        struct {
                uint64_t scope, bytes;
        } pc_desc;
        struct {
                uint64_t body, constants, size, flags, code_size, name, signature, body_bytes;
        } method;
        struct {
                uint64_t holder, cache, length, source_file, bytes;
        } constants;
        struct {
                uint64_t bytes, methods, entry_bytes, entry_index, entry_method;
        } cache;
        struct {
                uint64_t name, methods, source_file, bytes;
        } klass;
        struct {
                uint64_t length, text;
        } symbol;

        unsigned version;
        uint64_t call_stub_return; /* what a Java method returns to if native code has called it */
        uint64_t unloaded_classes; /* the address of their count; 0 with -XX:-UsePerfData */
        size_t n_heaps;
        CodeHeap heaps[CODE_HEAPS_MAX];
} JvmLayout;

/* Fails until the JVM has begun to generate code; and for good if it sets `process->unsupported`. */
bool jvm_layout_read(Process *process, JvmLayout *layout);
/* The heap that the address is in, or NULL. */
const CodeHeap *jvm_layout_heap(const JvmLayout *layout, uint64_t address);
/* A number in a CompressedStream, as in line tables and scopes. */
uint32_t jvm_layout_number(const JvmLayout *layout, Cursor *stream);
