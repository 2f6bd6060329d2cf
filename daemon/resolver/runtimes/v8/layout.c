#include "daemon/resolver/runtimes/v8/layout.h"

#include "daemon/resolver/elf/symbols.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#define BYTECODE_SIZES_SYMBOL "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE"

static const V8Layout versions[] = {
        { 1002, 16, 24, 48, 40, 0, 32, 2, 12, 0, 1 },  /* Node 18 */
        { 1008, 16, 24, 48, 40, 0, 32, 2, 12, 0, 1 },  /* 19 */
        { 1103, 16, 24, 48, 56, 40, 32, 2, 12, 0, 1 }, /* 20 */
        { 1108, 8, 16, 40, 44, 32, 32, 2, 12, 0, 1 },  /* 21 */
        { 1204, 8, 16, 48, 52, 40, 24, 2, 12, 0, 1 },  /* 22 */
        { 1209, 8, 16, 48, 52, 40, 24, 2, 8, 0, 1 },   /* 23 */
        { 1306, 8, 16, 52, 56, 40, 24, 3, 8, 4, 1 },   /* 24 */
        { 1401, 8, 16, 52, 56, 40, 24, 3, 8, 4, 2 },   /* 25 */
        { 1406, 8, 16, 52, 56, 40, 24, 3, 8, 4, 2 },   /* 26 */
};

/* By how the names start, as they end with a C++ type that changes. Each version lacks some. */
static const struct {
        const char *prefix;
        size_t field;
} exported[] = {
        { "CodeKindBaseline", offsetof(V8Layout, kind_baseline) },
        { "class_BytecodeArray__data__", offsetof(V8Layout, bytecode_data) },
        { "class_Code__instruction_start__uintptr_t", offsetof(V8Layout, header_bytes) },
        { "class_FixedArrayBase__length__", offsetof(V8Layout, word_bytes) },
        { "class_InstructionStream__instruction_start__", offsetof(V8Layout, header_bytes) },
        { "class_JSFunction__shared__", offsetof(V8Layout, function_shared) },
        { "class_SharedFunctionInfo__name_or_scope_info__", offsetof(V8Layout, shared_scope) },
        { "class_SharedFunctionInfo__script_", offsetof(V8Layout, shared_script) },
        { "frametype_IrregexpFrame", offsetof(V8Layout, frame_regexp) },
        { "scopeinfo_idx_first_vars", offsetof(V8Layout, scope_first_local) },
        { "type_BytecodeArray__", offsetof(V8Layout, type_bytecode) },
        { "type_Code__", offsetof(V8Layout, type_code) },
        { "type_DebugInfo__", offsetof(V8Layout, type_debug_info) },
        { "type_InstructionStream__", offsetof(V8Layout, type_instructions) },
        { "type_InterpreterData__", offsetof(V8Layout, type_interpreter_data) },
        { "type_ScopeInfo__", offsetof(V8Layout, type_scope) },
        { "type_Script__", offsetof(V8Layout, type_script) },
        { "type_SharedFunctionInfo__", offsetof(V8Layout, type_shared) },
        { "type_SharedFunctionInfoWrapper__", offsetof(V8Layout, type_shared_wrapper) },
};

static uint32_t image_constant(const Image *image, const char *name) {
        ElfSymbol symbol;

        return symbol_find_exported(image, name, &symbol) ? cursor_peek(image_at(image, symbol.address), 0, 4) : 0;
}

static void layout_read_exported(V8Layout *layout, const Image *image) {
        SymbolTable table = symbol_table_find(image, SHT_DYNSYM);
        ElfSymbol symbol;

        for (size_t i = 0; i < symbol_table_size(&table); i++) {
                const char *name = symbol_table_scan(&table, i, &symbol) ? text_after(symbol.name, "v8dbg_") : NULL;

                for (size_t j = 0; name && j < ELEMENTSOF(exported); j++)
                        if (text_after(name, exported[j].prefix))
                                *(uint32_t *) ((char *) layout + exported[j].field) =
                                        cursor_peek(image_at(image, symbol.address), 0, 2);
        }
}

static void layout_read_bytecode_sizes(V8Layout *layout, const Image *image) {
        SymbolTable table = symbol_table_find(image, SHT_SYMTAB);
        ElfSymbol symbol;

        if (!symbol_find_exported(image, BYTECODE_SIZES_SYMBOL, &symbol) &&
            !symbol_table_search(&table, BYTECODE_SIZES_SYMBOL, &symbol))
                return;

        Cursor sizes = image_at(image, symbol.address);
        for (size_t width = 0; width < ELEMENTSOF(layout->bytecode_sizes); width++)
                for (size_t i = 0; i < MIN(symbol.size / 3, (uint64_t) V8_BYTECODES_MAX); i++)
                        layout->bytecode_sizes[width][i] = cursor_unsigned(&sizes, 1);
}

bool v8_detect(const Image *image, RuntimeFile *file) {
        ElfSymbol symbol;

        if (!symbol_find_exported(image, "node_module_register", &symbol))
                return false;

        uint32_t major = image_constant(image, "_ZN2v88internal7Version6major_E");
        uint32_t minor = image_constant(image, "_ZN2v88internal7Version6minor_E");
        V8Layout layout = {};
        for (size_t i = 0; i < ELEMENTSOF(versions); i++)
                if (versions[i].version / 100 == major && versions[i].version % 100 == minor)
                        layout = versions[i];
        if (layout.version)
                layout_read_exported(&layout, image);

        const char *but = image->header.e_machine != EM_X86_64 ? " on this processor"
                          : layout.word_bytes == 4             ? " with compressed pointers"
                                                               : "";
        if (*but || layout.word_bytes != 8) {
                snprintf(file->unsupported, sizeof(file->unsupported), major ? "V8 %u.%u%s" : "this V8", major, minor,
                         but);
                return true;
        }
        layout_read_bytecode_sizes(&layout, image);
        file->state = memory_copy(&layout, sizeof(layout));
        return true;
}
