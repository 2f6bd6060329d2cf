#include "daemon/resolver/elf/symbols.h"
#include "daemon/resolver/runtimes/python.h"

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

static uint32_t python_minor(const Image *image) {
        /* Before Py_Version, each release is known by a function that came with it. */
        static const struct {
                const char *symbol;
                uint32_t minor;
        } first_symbols[] = { { "Py_NewRef", 10 }, { "PyCMethod_New", 9 }, { "Py_BytesMain", 8 } };
        ElfSymbol symbol;

        /* Only a free-threaded build has shared reference counts. */
        if (image_word_size(image) != 8 || python_symbol(image, "_Py_DecRefShared", &symbol))
                return PYTHON_UNSUPPORTED;

        if (python_symbol(image, "Py_Version", &symbol)) {
                uint64_t version = cursor_peek(image_at(image, symbol.address), 0, 4);
                uint32_t major = version >> 24, minor = version >> 16 & 0xff;

                return major == 3 && minor >= PYTHON_MINOR_MIN && minor <= PYTHON_MINOR_MAX ? minor
                                                                                            : PYTHON_UNSUPPORTED;
        }
        for (size_t i = 0; i < ELEMENTSOF(first_symbols); i++)
                if (python_symbol(image, first_symbols[i].symbol, &symbol))
                        return first_symbols[i].minor;
        return PYTHON_UNSUPPORTED;
}

bool python_detect(const Image *image, RuntimeFile *file) {
        ElfSymbol eval;

        if (!python_symbol(image, "_PyEval_EvalFrameDefault", &eval) &&
            !python_symbol(image, "PyEval_EvalFrameEx", &eval))
                return false;
        file->version = python_minor(image);
        file->interpreter = (Extent){ image_offset(image, eval.address), eval.address, eval.size };
        return true;
}
