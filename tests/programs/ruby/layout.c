/* Built against one Ruby's installed headers and the top folder of its source. Prints each number in
 * bpf/runtimes/ruby-layout.h beside what they say. */
#include <ruby.h>
#include <ruby/version.h>
#include <vm_core.h>
/* These need the one before. */
#include <internal/class.h>
#include <iseq.h>

#include "../../../bpf/runtimes/ruby-layout.h"
#include "../layout-check.h"

#define VERSION INTERPRETER_VERSION(RUBY_API_VERSION_MAJOR, RUBY_API_VERSION_MINOR)

typedef struct rb_iseq_constant_body Body;

static void show_walk(const struct ruby_layout *layout) {
        SHOW(layout->thread_context, offsetof(rb_thread_t, ec));
        SHOW(layout->frame_bytes, sizeof(rb_control_frame_t));
        SHOW(layout->body_lines, offsetof(Body, insns_info));
        SHOW(layout->string_bytes, offsetof(struct RString, as.embed.ary));
        SHOW(layout->first_line_shift, sizeof(((Body *) NULL)->location.first_lineno) == sizeof(VALUE));
        SHOW(layout->body_lines + offsetof(struct ruby_lines, n_entries), offsetof(Body, insns_info.size));
        SHOW(layout->body_lines + offsetof(struct ruby_lines, index), offsetof(Body, insns_info.succ_index_table));
        SHOW(RUBY_LINE_ENTRY_BYTES, sizeof(struct iseq_insn_info_entry));

        SHOW_FIELD(ruby_context, stack_words, rb_execution_context_t, vm_stack_size);
        SHOW_FIELD(ruby_context, frame, rb_execution_context_t, cfp);
        SHOW_FIELD(ruby_context, thread, rb_execution_context_t, thread_ptr);
        SHOW_FIELD(ruby_frame, code, rb_control_frame_t, iseq);
        SHOW_FIELD(ruby_frame, environment, rb_control_frame_t, ep);
        SHOW(RUBY_CODE_BODY, offsetof(rb_iseq_t, body));
        SHOW_FIELD(ruby_body, n_instructions, Body, iseq_size);
        SHOW_FIELD(ruby_body, instructions, Body, iseq_encoded);
        SHOW_FIELD(ruby_body, path, Body, location.pathobj);
        SHOW_FIELD(ruby_body, label, Body, location.label);
        SHOW_FIELD(ruby_body, first_line, Body, location.first_lineno);
        SHOW_FIELD(ruby_method_entry, link, struct vm_svar, cref_or_me);
        SHOW_FIELD(ruby_method_entry, definition, rb_callable_method_entry_t, def);
        SHOW_FIELD(ruby_method_entry, owner, rb_callable_method_entry_t, owner);
        SHOW_FIELD(ruby_definition, function, rb_method_definition_t, body.cfunc.func);
        SHOW_FIELD(ruby_definition, id, rb_method_definition_t, original_id);
        SHOW(RUBY_STRING_POINTER, offsetof(struct RString, as.heap.ptr));
        SHOW(RUBY_ARRAY_ITEMS, offsetof(struct RArray, as.ary));
        SHOW(RUBY_ARRAY_POINTER, offsetof(struct RArray, as.heap.ptr));
}

static void show_flags(void) {
        SHOW(RUBY_ENVIRONMENT_LOCAL, VM_ENV_FLAG_LOCAL);
        SHOW(RUBY_FRAME_FINISH, VM_FRAME_FLAG_FINISH);
        SHOW(RUBY_FRAME_KIND, VM_FRAME_MAGIC_MASK);
        SHOW(RUBY_FRAME_METHOD, VM_FRAME_MAGIC_METHOD);
        SHOW(RUBY_FRAME_TOP, VM_FRAME_MAGIC_TOP);
        SHOW(RUBY_FRAME_C_METHOD, VM_FRAME_MAGIC_CFUNC);
        SHOW(RUBY_FRAME_C_BLOCK, VM_FRAME_MAGIC_IFUNC);
        SHOW(RUBY_FRAME_EVAL, VM_FRAME_MAGIC_EVAL);
        SHOW(RUBY_FRAME_DUMMY, VM_FRAME_MAGIC_DUMMY);
        SHOW(RUBY_TYPE_CLASS, T_CLASS);
        SHOW(RUBY_TYPE_MODULE, T_MODULE);
        SHOW(RUBY_TYPE_STRING, T_STRING);
        SHOW(RUBY_TYPE_ARRAY, T_ARRAY);
        SHOW(RUBY_INTERNAL_TYPE, IMEMO_MASK << FL_USHIFT | T_MASK);
        SHOW(RUBY_INTERNAL_VARIABLES, imemo_svar << FL_USHIFT | T_IMEMO);
        SHOW(RUBY_INTERNAL_METHOD, imemo_ment << FL_USHIFT | T_IMEMO);
        SHOW(RUBY_STRING_ON_HEAP, RSTRING_NOEMBED);
        SHOW(RUBY_ARRAY_EMBEDDED, RARRAY_EMBED_FLAG);
}

static void show_names(const struct ruby_layout *layout) {
        SHOW(layout->last_operator, tLAST_OP_ID);
#if VERSION == 301
        SHOW(RUBY_31_CLASS_EXTENSION, offsetof(struct RClass, ptr));
        SHOW(RUBY_31_EXTENSION_VARIABLES, offsetof(rb_classext_t, iv_tbl));
        SHOW(RUBY_31_TABLE_START, offsetof(st_table, entries_start));
        SHOW(RUBY_31_TABLE_START + offsetof(struct ruby_31_table, entries), offsetof(st_table, entries));
#elif VERSION == 302
        SHOW(RUBY_32_CLASS_VARIABLES, sizeof(struct RClass) + offsetof(rb_classext_t, iv_ptr));
        SHOW(RUBY_32_VM_SHAPES, offsetof(rb_vm_t, shape_list));
        SHOW(sizeof(struct ruby_32_shape), sizeof(rb_shape_t));
        SHOW_FIELD(ruby_32_shape, id, rb_shape_t, edge_name);
        SHOW_FIELD(ruby_32_shape, n_variables, rb_shape_t, next_iv_index);
        SHOW_FIELD(ruby_32_shape, parent, rb_shape_t, parent_id);
#else
        SHOW(RUBY_CLASS_FIELDS + 8 * (RUBY_CLASS_N_FIELDS - 1),
             sizeof(struct RClass) + offsetof(rb_classext_t, classpath));
        SHOW(RUBY_CLASS_FIELDS + 8 * (VERSION >= 400),
             sizeof(struct RClass) + offsetof(rb_classext_t, as.singleton_class.attached_object));
#endif
}

int main(void) {
        show_walk(ruby_layout_find(ruby_walk_version(VERSION)));
        show_flags();
        show_names(ruby_layout_find(VERSION) ?: &(struct ruby_layout){});
        return 0;
}
