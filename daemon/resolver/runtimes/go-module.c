#include "daemon/resolver/runtimes/go-module.h"

#include <stddef.h>

#include "daemon/resolver/elf/symbols.h"

/* Of the tables in a file, as a program may embed others; and of the places that look like a table's module data. */
#define CANDIDATES_MAX 8

/* Fields of runtime.moduledata, in words. */
enum {
        MODULE_TABLE = 0,
        MODULE_INDEX_LENGTH = 17, /* and its capacity follows */
        MODULE_MAX_PC = 21,
        MODULE_TEXT = 22,
        MODULE_FUNCTION_DATA_1_18 = 38,
        MODULE_FUNCTION_DATA_1_20 = 40,
        MODULE_FUNCTION_DATA_1_27 = 43,
};

/* A linker may leave a pointer 0 in the file, and give its value only in a relocation. */
static uint64_t module_pointer(const Image *image, uint64_t module, uint64_t field) {
        uint64_t address = module + field * image_word_size(image);
        uint64_t value = cursor_peek(image_at(image, address), 0, image_word_size(image));
        Cursor rest = cursor_slice(image_at(image, image_dynamic(image, DT_RELA)), 0, image_dynamic(image, DT_RELASZ));

        for (; !value && rest.left > 0; cursor_skip(&rest, sizeof(Elf64_Rela))) {
                if (cursor_peek(rest, offsetof(Elf64_Rela, r_offset), 8) != address)
                        continue;

                uint64_t index = ELF64_R_SYM(cursor_peek(rest, offsetof(Elf64_Rela, r_info), 8));
                SymbolTable symbols = symbol_table_find(image, SHT_DYNSYM);
                ElfSymbol symbol = {};

                if (index && !symbol_table_get(&symbols, index, &symbol))
                        return 0;
                return symbol.address + cursor_peek(rest, offsetof(Elf64_Rela, r_addend), 8);
        }
        return value;
}

/* Go 1.27 moved the field and kept the table's version. Its place held the length of a short list before. */
static uint64_t module_function_data(const Image *image, uint64_t module, uint64_t table_address, unsigned version) {
        if (version < 20)
                return module_pointer(image, module, MODULE_FUNCTION_DATA_1_18);

        uint64_t address = module_pointer(image, module, MODULE_FUNCTION_DATA_1_27);
        return address > table_address ? address : module_pointer(image, module, MODULE_FUNCTION_DATA_1_20);
}

/* Makes the checks that the runtime makes when it starts. */
static bool module_read(const Image *image, uint64_t module, uint64_t table_address, GoTable *table) {
        if (module_pointer(image, module, MODULE_TABLE) != table_address)
                return false;

        table->text_address = module_pointer(image, module, MODULE_TEXT);
        table->function_data = image_at(image, module_function_data(image, module, table_address, table->version));
        return go_function_address(table, table->n_functions) == module_pointer(image, module, MODULE_MAX_PC);
}

/* It has no symbol in a stripped file, and no section before Go 1.26. So it is found by the length of the table's
 * index, which unlike a pointer needs no relocation. It lies in the last writable segment, as a rule. */
static bool module_find(const Image *image, uint64_t table_address, GoTable *table) {
        size_t word_size = image_word_size(image), n_tried = 0;
        uint64_t length = table->n_functions + 1;

        for (size_t i = image->segments.n; i-- > 0;) {
                const GElf_Phdr *segment = &image->segments.items[i];
                Cursor rest = cursor_at(image_at(image, segment->p_vaddr), MODULE_INDEX_LENGTH * word_size);

                if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
                        continue;
                for (uint64_t module = segment->p_vaddr; rest.left > 0 && n_tried < CANDIDATES_MAX;
                     module += word_size) {
                        if (cursor_unsigned(&rest, word_size) != length || cursor_peek(rest, 0, word_size) != length)
                                continue;
                        if (module_read(image, module, table_address, table))
                                return true;
                        n_tried++;
                }
        }
        return false;
}

/* Go's own note has its build ID, and outlives section headers. */
static bool image_is_go(const Image *image) {
        GElf_Shdr header;

        if (image_section(image, ".go.buildinfo", &header) || image_section(image, ".note.go.buildid", &header))
                return true;
        ARRAY_FOREACH(segment, &image->segments) {
                Cursor notes = cursor_slice(image_bytes(image), segment->p_offset, MIN(segment->p_filesz, 4 * KIB));

                if (segment->p_type == PT_NOTE && notes.bytes && memmem(notes.bytes, notes.left, "\4\0\0\0Go\0\0", 8))
                        return true;
        }
        return false;
}

static bool table_place(GoTable *table, const Image *image, uint64_t address) {
        bool placed = table->version < 18 || module_find(image, address, table);

        image_drop_pages(image);
        return placed;
}

bool go_table_find(GoTable *table, const Image *image) {
        GElf_Shdr section;
        size_t n_tried = 0;

        if (image_section(image, ".gopclntab", &section) || image_section(image, ".data.rel.ro.gopclntab", &section))
                return go_table_parse(table, image_at(image, section.sh_addr)) &&
                       table_place(table, image, section.sh_addr);
        if (!image_is_go(image))
                return false;

        /* A system linker merges it into another section. */
        ARRAY_FOREACH(segment, &image->segments) {
                Cursor rest = image_at(image, segment->p_vaddr);

                if (segment->p_type != PT_LOAD || segment->p_flags & PF_X)
                        continue;
                for (uint64_t address = segment->p_vaddr; rest.left > 8; cursor_skip(&rest, 4), address += 4)
                        if (rest.bytes[3] == 0xff && go_table_parse(table, rest) && n_tried++ < CANDIDATES_MAX &&
                            table_place(table, image, address))
                                return true;
                image_drop_pages(image);
        }
        return false;
}
