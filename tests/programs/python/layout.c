/* Built against one Python's own headers. Prints each number of that version's row in bpf/runtimes/python-layout.h,
 * beside what the headers say it should be. */
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>

#include "../../../bpf/runtimes/python-layout.h"

#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#ifdef Py_GIL_DISABLED
#define VERSION (PY_MINOR_VERSION | PYTHON_FREE_THREADED)
#define HAS_COPIES (PY_MINOR_VERSION >= 14)
#else
#define VERSION PY_MINOR_VERSION
#define HAS_COPIES 0
#endif

#define END_OF(type, field) (offsetof(type, field) + sizeof(((type *) NULL)->field))
#define SHOW(name, actual) printf("%s: %zu %zu\n", #name, (size_t) (name), (size_t) (actual))
#define SHOW_FIELD(field, actual) SHOW(layout->field, actual)

static void show_thread(const struct python_layout *layout) {
        SHOW_FIELD(thread_id, offsetof(PyThreadState, thread_id));
#if PY_MINOR_VERSION <= 10
        SHOW_FIELD(thread_frame, offsetof(PyThreadState, frame));
#elif PY_MINOR_VERSION >= 13
        SHOW_FIELD(thread_frame, offsetof(PyThreadState, current_frame));
#else
        SHOW_FIELD(call_frame, offsetof(_PyCFrame, current_frame));
#endif
#if PY_MINOR_VERSION >= 10 && PY_MINOR_VERSION <= 12
        SHOW_FIELD(thread_call, offsetof(PyThreadState, cframe));
#endif
#if PY_MINOR_VERSION == 10
        SHOW_FIELD(call_previous, offsetof(CFrame, previous));
#elif PY_MINOR_VERSION == 11
        SHOW_FIELD(call_previous, offsetof(_PyCFrame, previous));
#endif
}

static void show_frame(const struct python_layout *layout) {
#if PY_MINOR_VERSION <= 10
        SHOW_FIELD(frame_previous, offsetof(PyFrameObject, f_back));
        SHOW_FIELD(frame_code, offsetof(PyFrameObject, f_code));
        SHOW_FIELD(frame_instruction, offsetof(PyFrameObject, f_lasti));
        SHOW_FIELD(frame_bytes, END_OF(PyFrameObject, f_lasti));
#else
        SHOW_FIELD(frame_previous, offsetof(_PyInterpreterFrame, previous));
        SHOW_FIELD(frame_bytes, END_OF(_PyInterpreterFrame, owner));
#endif
#if PY_MINOR_VERSION >= 13
        SHOW_FIELD(frame_code, offsetof(_PyInterpreterFrame, f_executable));
        SHOW_FIELD(frame_instruction, offsetof(_PyInterpreterFrame, instr_ptr));
#elif PY_MINOR_VERSION >= 11
        SHOW_FIELD(frame_code, offsetof(_PyInterpreterFrame, f_code));
        SHOW_FIELD(frame_instruction, offsetof(_PyInterpreterFrame, prev_instr));
#endif
#if HAS_COPIES
        SHOW_FIELD(frame_copy, offsetof(_PyInterpreterFrame, tlbc_index));
        SHOW_FIELD(code_copies, offsetof(PyCodeObject, co_tlbc));
        SHOW(PYTHON_COPIES_ITEMS, offsetof(_PyCodeArray, entries));
#endif
#if PY_MINOR_VERSION == 11
        SHOW_FIELD(frame_is_entry, offsetof(_PyInterpreterFrame, is_entry));
#elif PY_MINOR_VERSION >= 12
        SHOW_FIELD(frame_owner, offsetof(_PyInterpreterFrame, owner));
        SHOW(PYTHON_OWNER_C_STACK, FRAME_OWNED_BY_FRAME_OBJECT + 1);
#endif
}

static void show_code(const struct python_layout *layout) {
        SHOW_FIELD(code_first_line, offsetof(PyCodeObject, co_firstlineno));
        SHOW_FIELD(code_file, offsetof(PyCodeObject, co_filename));
        SHOW_FIELD(code_name, offsetof(PyCodeObject, co_name));
#if PY_MINOR_VERSION <= 9
        SHOW_FIELD(code_lines, offsetof(PyCodeObject, co_lnotab));
#else
        SHOW_FIELD(code_lines, offsetof(PyCodeObject, co_linetable));
#endif
#if PY_MINOR_VERSION >= 11
        SHOW_FIELD(code_qualified, offsetof(PyCodeObject, co_qualname));
        SHOW_FIELD(code_instructions, offsetof(PyCodeObject, co_code_adaptive));
        SHOW_FIELD(code_size, offsetof(PyCodeObject, co_code_adaptive));
#else
        SHOW_FIELD(code_variables, offsetof(PyCodeObject, co_varnames));
        SHOW(PYTHON_CODE_N_ARGUMENTS, offsetof(PyCodeObject, co_argcount));
        SHOW(PYTHON_CODE_FLAGS, offsetof(PyCodeObject, co_flags));
        SHOW(PYTHON_CODE_NESTED, CO_NESTED);
        SHOW(PYTHON_TUPLE_ITEMS, offsetof(PyTupleObject, ob_item));
        SHOW_FIELD(code_size, sizeof(PyCodeObject));
#endif
}

static uint16_t state_of(const PyASCIIObject *text) {
        uint16_t state;

        memcpy(&state, &text->state, sizeof(state));
        return state;
}

static void show_objects(const struct python_layout *layout) {
        PyASCIIObject compact = { .state = { .kind = 4, .compact = 1 } }, ascii = { .state.ascii = 1 };

        SHOW(layout->object_extra + offsetof(struct python_object, type), offsetof(PyObject, ob_type));
        SHOW(layout->object_extra + offsetof(struct python_object, length), offsetof(PyASCIIObject, length));
        SHOW(layout->object_extra + offsetof(struct python_object, length), offsetof(PyVarObject, ob_size));
        SHOW(layout->object_extra + offsetof(struct python_object, state), offsetof(PyASCIIObject, state));
        SHOW((PYTHON_STATE_COMPACT | 4) << layout->state_shift, state_of(&compact));
        SHOW(PYTHON_STATE_ASCII << layout->state_shift, state_of(&ascii));
        SHOW(layout->object_extra + PYTHON_TYPE_NAME, offsetof(PyTypeObject, tp_name));
        SHOW(layout->object_extra + PYTHON_TYPE_SIZE, offsetof(PyTypeObject, tp_basicsize));
        SHOW(layout->object_extra + PYTHON_BYTES_DATA, offsetof(PyBytesObject, ob_sval));
        SHOW_FIELD(ascii_data, sizeof(PyASCIIObject));
        SHOW_FIELD(unicode_data, sizeof(PyCompactUnicodeObject));
}

int main(void) {
        const struct python_layout *layout = python_layout_find(VERSION);

        show_thread(layout);
        show_frame(layout);
        show_code(layout);
        show_objects(layout);
        return 0;
}
