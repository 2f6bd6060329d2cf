#include "bpf/runtimes/php-layout.h"
#include "daemon/resolver/arch.h"
#include "daemon/resolver/runtimes/interpreter.h"

/* No symbol has the version before 8.3, but a header of the responses does. */
static uint32_t php_find_version(const Image *image) {
        static const char header[] = "X-Powered-By: PHP/";
        Cursor constants = image_section_bytes(image, ".rodata");
        const uint8_t *found = constants.bytes ? memmem(constants.bytes, constants.left, header, strlen(header)) : NULL;

        return found ? version_parse(cursor_at(constants, (size_t) (found - constants.bytes) + strlen(header))) : 0;
}

static bool php_detect(const Image *image, RuntimeFile *file) {
        ElfSymbol symbol;

        if (!symbol_find_exported(image, "zend_execute", &symbol))
                return false;

        const char *oddity = image_word_size(image) != 8                                 ? " for 32 bits"
                             : !symbol_find_exported(image, "executor_globals", &symbol) ? " with thread safety"
                                                                                         : "";
        file->version = php_find_version(image);
        file->interpreter = function_find_exported(image, "execute_ex");
        file->interpreter_cold = function_find_jumped_to(image, file->interpreter, true);
        if (*oddity || !php_layout_find(file->version))
                runtime_set_unsupported(file, "PHP", oddity);
        return true;
}

static bool php_attach(Process *process) {
        process->hint.interpreter = (struct interpreter_hint){ RUNTIME_PHP, process->file->version,
                                                               process_symbol(process, "executor_globals") };
        return true;
}

/* The interpreter jumps to compiled code, which runs in its frame. So such a frame is unwound as if it were in the
 * middle of the interpreter. The code lies at the end of opcache's shared memory; that of regular expressions does not.
 */
static Step php_unwind_frame(Process *process, Walk *walk, Trace *trace) {
        const Extent *interpreter = &process->file->interpreter;

        if (!walk->region || !walk_is_in_generated_code(walk) || walk->region->offset == 0)
                return STEP_DECLINED;

        Trial trial;
        Walk *within = trial_init(&trial, walk);
        within->machine->registers[REGISTER_PC] = process->bias + interpreter->address + interpreter->size / 2;
        within->exact = true;
        if (!walk_locate(within) || walk_find_rule(within)->kind != RULE_OPERANDS)
                return STEP_DECLINED;
        trace_add_address(trace, within);
        if (!walk_apply(within, walk_find_rule(within)))
                return STEP_FAILED;
        trial_accept(&trial, walk);
        return STEP_TAKEN;
}

static void php_name_call(Trace *trace, const CopiedFrame *copied, Call *call) {
        call->frame = interpreter_make_frame(trace, copied, copied->is_outermost ? "{main}" : "{include}");
}

static void php_merge(Cursor payload, Trace *trace) {
        _cleanup_(merge_deinit) Merge merge = { trace };

        if (!interpreter_read_calls(&merge, payload, php_name_call))
                return;
        merge_place_by_count(&merge);
        merge_interleave(&merge);
}

const Runtime php_runtime = {
        .placeholder = "[php]",
        .detect = php_detect,
        .attach = php_attach,
        .unwind_frame = php_unwind_frame,
        .merge = php_merge,
};
