/* Go: names and frame sizes come from its own table, and a stack may go on in the goroutine that a thread works for. */
#include <inttypes.h>

#include "daemon/resolver/arch.h"
#include "daemon/resolver/elf/symbols.h"
#include "daemon/resolver/runtimes/go-module.h"
#include "daemon/resolver/unwind/unwind.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#define RUNTIME_FUNCTIONS_MAX UINT64_C(20000)
#define SYMBOLS_SEARCHED_MAX ((size_t) 500000)

#define FLAG_TOP_FRAME 1
#define FLAG_WRITES_SP 2

typedef struct GoProgram {
        GoTable table; /* first, so that a table alone serves for rules and names */
        struct process_hint hint;
        SymbolTable symbols;
} GoProgram;

enum {
        VARIANT_PLAIN,
        VARIANT_SWITCH,    /* the frame may lie on the goroutine's stack, and its callees on another */
        VARIANT_SCHEDULER, /* a root, unless it works for a goroutine */
};

/* The functions of the runtime that no ordinary call leads to, or that change stacks. */
static const struct {
        const char *name;
        RuleKind kind;
        unsigned variant;
        bool interrupts;
} special_functions[] = {
        { "runtime.goexit", RULE_ROOT },
        { "runtime.mstart", RULE_ROOT },
        { "runtime.rt0_go", RULE_ROOT },
        { "runtime.mcall", RULE_ROOT },
        { "runtime.morestack", RULE_RUNTIME, VARIANT_SCHEDULER },
        { "runtime.systemstack", RULE_RUNTIME, VARIANT_SWITCH },
        { "runtime.asmcgocall", RULE_RUNTIME, VARIANT_SWITCH },
        { "runtime.cgocallback", RULE_RUNTIME },
        { "runtime.sigtramp", RULE_RUNTIME },
        { "runtime.asyncPreempt", RULE_RUNTIME, .interrupts = true },
        { "runtime.sigpanic", RULE_RUNTIME, .interrupts = true },
};

#ifdef __x86_64__
/* The 32 bits that follow these bytes, or 0. */
static int32_t operand_after(Cursor code, const char *bytes) {
        while (code.left > 0 && !cursor_starts_with(code, bytes, strlen(bytes)))
                cursor_skip(&code, 1);
        return (int32_t) cursor_peek(code, strlen(bytes), 4);
}

static void hint_from_code(Cursor systemstack, struct process_hint *hint) {
        /* mov %fs:OFFSET, %rax; or mov $OFFSET, %rcx, if it is position-independent; and cmp OFFSET(%rbx), %rax */
        int32_t g = operand_after(systemstack, "\x64\x48\x8b\x04\x25") ?: operand_after(systemstack, "\x48\xc7\xc1");
        int32_t curg = operand_after(systemstack, "\x48\x3b\x83");

        if (g < 0 && curg > 0) {
                hint->go_g_offset = g;
                hint->go_curg_offset = (uint32_t) curg;
        }
}
#else
static void hint_from_code(Cursor systemstack, struct process_hint *hint) {
        while (systemstack.left > 0 && !hint->go_curg_offset) {
                uint32_t instruction = (uint32_t) cursor_unsigned(&systemstack, 4);

                if ((instruction & 0xffc003ff) == 0xf9400086) /* ldr x6, [x4, OFFSET] */
                        hint->go_curg_offset = (instruction >> 10 & 0xfff) * 8;
        }
}
#endif

/* The offsets that BPF needs differ between programs, so they are read off the code of runtime.systemstack. The runtime
 * comes early in the table. Its assembly may have a wrapper of the same name, which they are not found in. */
static bool go_detect(const Image *image, RuntimeFile *file) {
        GoProgram go = {};
        GoFunction function;

        if (!go_table_find(&go.table, image))
                return false;
        for (uint64_t i = 0; i < MIN(go.table.n_functions, RUNTIME_FUNCTIONS_MAX) && !go.hint.go_curg_offset; i++)
                if (go_function_find(&go.table, go_function_address(&go.table, i), &function) &&
                    strcmp(function.name, "runtime.systemstack") == 0)
                        hint_from_code(cursor_slice(image_at(image, function.extent.address), 0, function.extent.size),
                                       &go.hint);
        go.symbols = symbol_table_find(image, SHT_SYMTAB);
        file->state = memory_copy(&go, sizeof(go));
        return true;
}

static void go_configure(const RuntimeFile *file, struct process_hint *hint) {
        *hint = ((const GoProgram *) file->state)->hint;
}

static bool go_find_rule(const RuntimeFile *file, uint64_t address, Rule *rule) {
        const GoTable *table = file->state;
        GoFunction function;
        int32_t frame_size = go_function_find(table, address, &function)
                                     ? go_value_at(table, &function, function.frame_sizes, address)
                                     : -1;

        if (frame_size < 0)
                return false;

        arch_rule_for_frame(table->word_size, (uint32_t) frame_size, rule);
        rule->kind = function.flags & FLAG_TOP_FRAME || text_after(function.name, "_rt0_") ? RULE_ROOT
                     : function.flags & FLAG_WRITES_SP                                     ? RULE_UNKNOWN
                                                                                           : RULE_RUNTIME;
        for (size_t i = 0; i < ELEMENTSOF(special_functions); i++)
                if (strcmp(special_functions[i].name, function.name) == 0) {
                        rule->kind = special_functions[i].kind;
                        rule->variant = special_functions[i].variant;
                        rule->interrupts = special_functions[i].interrupts;
                }
        return true;
}

/* Go keeps a frame pointer in every function that has a frame, but its tables do not tell from which instruction on. */
static bool go_apply(Walk *walk, const Rule *rule) {
        uint64_t *registers = walk->machine->registers;
        uint64_t record = ARCH_FRAME_RECORD_AT_TOP ? registers[REGISTER_SP] + (uint64_t) rule->cfa.offset - 16
                                                   : registers[REGISTER_SP] - 8;

        if (!walk_apply(walk, rule))
                return false;
        if (registers[REGISTER_FP] == record)
                machine_read(walk->machine, record, walk->machine->word_size, &registers[REGISTER_FP]);
        return true;
}

/* Continues from the system stack in the goroutine that it works for, `skipped` bytes into its copy. */
static bool go_cross_to_goroutine(Walk *walk, const Rule *rule, uint64_t skipped) {
        Machine *machine = walk->machine;
        uint64_t sp = machine->registers[REGISTER_SP], start = machine->stack->ranges[1].address;

        if (!(machine->stack->flags & USER_STACK_COROUTINE) || sp - start < machine->ranges[1].left)
                return false;

        machine->registers[REGISTER_SP] = start + skipped;
        if (go_apply(walk, rule))
                return true;
        machine->registers[REGISTER_SP] = sp;
        return false;
}

static Step go_step(Walk *walk, const Rule *rule) {
        if (rule->variant == VARIANT_SCHEDULER)
                return go_cross_to_goroutine(walk, rule, 0) ? STEP_TAKEN : STEP_AT_ROOT;
        /* On arm64, Go's frame record lies just below the frame. */
        if (rule->variant == VARIANT_PLAIN && !ARCH_FRAME_RECORD_AT_TOP && walk->by_frame_pointer)
                walk->machine->registers[REGISTER_SP] = walk->machine->registers[REGISTER_FP] + 8;

        bool applied = rule->variant == VARIANT_SWITCH ? go_cross_to_goroutine(walk, rule, 8) : go_apply(walk, rule);
        return applied || walk_follow_frame_pointer(walk) ? STEP_TAKEN : STEP_FAILED;
}

/* Go 1.18 to 1.20 write "[...]" for the types of every generic instance. Symbols have them, unless they are stripped.
 */
static const char *go_qualify(const GoProgram *go, const GoFunction *function, char *buffer) {
        const char *types = strstr(function->name, "[...]");
        ElfSymbol symbol;

        if (!types)
                return NULL;
        for (size_t i = 0; i < MIN(symbol_table_size(&go->symbols), SYMBOLS_SEARCHED_MAX); i++)
                if (symbol_table_get(&go->symbols, i, &symbol) && symbol.address == function->extent.address &&
                    strchr(symbol.name, '['))
                        return symbol.name;
        snprintf(buffer, NAME_MAX_BYTES, "%.*s[0x%" PRIx64 "]%s", (int) MIN(types - function->name, NAME_MAX_BYTES / 2),
                 function->name, function->extent.address, types + strlen("[...]"));
        return buffer;
}

static bool go_name(const RuntimeFile *file, uint64_t address, NameLevel level, Naming *naming) {
        const GoProgram *go = file->state;
        GoFunction function;

        if (!go_function_find(&go->table, address, &function))
                return false;
        naming->has_inlines = go->table.version >= 18;
        naming->answer.n_frames = (uint16_t) go_function_frames(&go->table, &function, address, naming->frames);
        naming->frames[naming->answer.n_frames - 1].qualified = go_qualify(go, &function, naming->buffer);
        naming->answer.extent = function.extent;
        return true;
}

const Runtime go_runtime = {
        .detect = go_detect,
        .free = free,
        .configure = go_configure,
        .find_rule = go_find_rule,
        .step = go_step,
        .name = go_name,
};
