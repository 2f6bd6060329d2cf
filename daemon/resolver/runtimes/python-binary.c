#include "bpf/runtimes/python-layout.h"
#include "daemon/resolver/elf/symbols.h"
#include "daemon/resolver/runtimes/interpreter.h"
#include "daemon/resolver/runtimes/python.h"
#include "proto/base/memory.h"

/* A program that links libpython.a need not export it. From 3.10 on, a section gives that away. */
static bool python_symbol(const Image *image, const char *name, ElfSymbol *ret_symbol) {
        GElf_Shdr section;

        if (symbol_find_exported(image, name, ret_symbol))
                return true;
        if (!image_section(image, ".PyRuntime", &section))
                return false;

        SymbolTable table = symbol_table_find(image, SHT_SYMTAB);
        return symbol_table_search(&table, name, ret_symbol);
}

/* As PY_VERSION_HEX; 0 before 3.8. Before Py_Version, each release is known by a function that came with it. */
static uint32_t python_release(const Image *image) {
        static const struct {
                const char *symbol;
                uint32_t release;
        } first_symbols[] = { { "Py_NewRef", 0x030a00f0 },
                              { "PyCMethod_New", 0x030900f0 },
                              { "Py_BytesMain", 0x030800f0 } };
        ElfSymbol symbol;

        if (python_symbol(image, "Py_Version", &symbol))
                return (uint32_t) cursor_peek(image_at(image, symbol.address), 0, 4);
        for (size_t i = 0; i < ELEMENTSOF(first_symbols); i++)
                if (python_symbol(image, first_symbols[i].symbol, &symbol))
                        return first_symbols[i].release;
        return 0;
}

static void python_identify(const Image *image, RuntimeFile *file) {
        ElfSymbol symbol;
        uint32_t release = python_release(image), major = release >> 24, minor = release >> 16 & 0xff;
        /* Only a free-threaded build has shared reference counts. */
        bool is_free = python_symbol(image, "_Py_DecRefShared", &symbol), is_narrow = image_word_size(image) != 8;
        /* Layouts change until the first release candidate. */
        bool is_early = (release & 0xf0) < 0xc0;
        /* Up to 3.12, tracing references puts two pointers ahead of every object. */
        bool traces = minor <= 12 && python_symbol(image, "_Py_ForgetReference", &symbol);

        file->version = minor | (is_free ? PYTHON_FREE_THREADED : 0);
        if (major == 3 && minor < PYTHON_FREE_THREADED && python_layout_find(file->version) && !is_narrow &&
            !is_early && !traces)
                return;

        file->version = PYTHON_UNSUPPORTED;
        file->state = release == 0 ? string_copy("Python before 3.8")
                                   : string_format("Python %u.%u%s%s%s%s", major, minor, is_free ? "t" : "",
                                                   is_early ? " (alpha or beta)" : "", is_narrow ? " (32-bit)" : "",
                                                   traces ? " (--with-trace-refs)" : "");
}

bool python_detect(const Image *image, RuntimeFile *file) {
        ElfSymbol eval;

        if (!python_symbol(image, "_PyEval_EvalFrameDefault", &eval) &&
            !python_symbol(image, "PyEval_EvalFrameEx", &eval))
                return false;
        python_identify(image, file);
        file->interpreter = (Extent){ image_offset(image, eval.address), eval.address, eval.size };
        file->interpreter_cold = function_find_jumped_to(image, file->interpreter, true);
        return true;
}
