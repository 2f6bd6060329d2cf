/* Built against one PHP's headers. Prints each number in bpf/runtimes/php-layout.h beside what they say. */
#include <php.h>

#include "../../../bpf/runtimes/php-layout.h"
#include "../layout-check.h"

int main(void) {
        const struct php_layout *layout =
                php_layout_find(INTERPRETER_VERSION(PHP_MAJOR_VERSION, PHP_MINOR_VERSION)) ?: &(struct php_layout){};

        SHOW(layout->globals_frame, offsetof(zend_executor_globals, current_execute_data));
        SHOW(layout->function_size, offsetof(zend_op_array, last));
        SHOW(layout->function_instructions, offsetof(zend_op_array, opcodes));
        SHOW(layout->function_source, offsetof(zend_op_array, filename));
        SHOW(layout->function_source + offsetof(struct php_source, start_line), offsetof(zend_op_array, line_start));

        SHOW_FIELD(php_frame, instruction, zend_execute_data, opline);
        SHOW_FIELD(php_frame, function, zend_execute_data, func);
        SHOW_FIELD(php_frame, flags, zend_execute_data, This.u1);
        SHOW_FIELD(php_frame, previous, zend_execute_data, prev_execute_data);
        SHOW(PHP_FRAME_TOP, ZEND_CALL_TOP);
        SHOW_FIELD(php_function, name, zend_function, common.function_name);
        SHOW_FIELD(php_function, class_entry, zend_function, common.scope);
        SHOW(PHP_FUNCTION_IN_C, ZEND_INTERNAL_FUNCTION);
        SHOW(PHP_INSTRUCTION_BYTES, sizeof(zend_op));
        SHOW(PHP_INSTRUCTION_LINE, offsetof(zend_op, lineno));
        SHOW(PHP_CLASS_NAME, offsetof(zend_class_entry, name));
        SHOW(PHP_STRING_BYTES, offsetof(zend_string, val));
        return 0;
}
