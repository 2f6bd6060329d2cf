#include "bpf/runtimes/php-layout.h"
#include "daemon/resolver/runtimes/interpreter.h"

#define JIT_PUSHED_MAX_WORDS 80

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

/* Compiled code lies at the end of opcache's shared memory. That of regular expressions is in anonymous memory, whose
 * offset is 0 or its address. */
static bool walk_is_in_opcache(const Walk *walk) {
        return walk_is_in_generated_code(walk) && walk->region->offset > 0 &&
               walk->region->offset != walk->region->start;
}

/* The interpreter jumps to compiled code, which runs in its frame. So such a frame is unwound as if it were in the
 * middle of the interpreter, once what the code has pushed is left out. */
static Step php_unwind_frame(Process *process, Walk *walk, Trace *trace) {
        const Extent *interpreter = &process->file->interpreter;
        Trial within, caller;

        if (!walk_is_in_opcache(walk))
                return STEP_DECLINED;

        trial_init(&within, walk)->exact = true;
        within.machine.registers[REGISTER_PC] = process->bias + interpreter->address + interpreter->size / 2;
        if (!walk_locate(&within.walk) || walk_find_rule(&within.walk)->kind != RULE_OPERANDS)
                return STEP_DECLINED;

        for (unsigned n_words = 0; n_words < JIT_PUSHED_MAX_WORDS;
             n_words++, within.machine.registers[REGISTER_SP] += 8)
                if (walk_apply(trial_init(&caller, &within.walk), walk_find_rule(&within.walk)) &&
                    process_returns_to_runtime(process, caller.machine.registers[REGISTER_PC])) {
                        trace_add_address(trace, &within.walk);
                        trial_accept(&caller, walk);
                        return STEP_TAKEN;
                }
        return STEP_DECLINED;
}

/* From 8.4 on, a closure has its line in its name. */
static void php_name_call(Trace *trace, const CopiedFrame *copied, Call *call) {
        call->frame = interpreter_make_frame(trace, copied, copied->is_outermost ? "{main}" : "{include}",
                                             strstr(copied->name, "{closure}") && copied->start_line > 0);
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
        .shares_generated_code = true,
        .merge = php_merge,
};
