#include "daemon/resolver/elf/plt.h"

#include "daemon/resolver/arch.h"
#include "proto/base/text.h"

bool plt_section_at(const Image *image, uint64_t address, GElf_Shdr *ret_section) {
        if (!image_section_at(image, address, ret_section))
                return false;

        const char *name = image_section_name(image, ret_section);
        return text_after(name, ".plt") || text_after(name, ".iplt");
}

static const char *relocations_find(const Image *image, const Symbols *symbols, const GElf_Shdr *section,
                                    uint64_t slot) {
        Cursor entries = cursor_slice(image_bytes(image), section->sh_offset, section->sh_size);
        unsigned word_size = image_word_size(image);
        bool has_addends = section->sh_type == SHT_RELA;
        ElfSymbol symbol;

        /* Most of a large program's only add its base, and come first. */
        if (has_addends && section->sh_addr == image_dynamic(image, DT_RELA))
                cursor_skip(&entries, image_dynamic(image, DT_RELACOUNT) * 3 * word_size);
        while (entries.left > 0 && cursor_peek(entries, 0, word_size) != slot)
                cursor_skip(&entries, (has_addends ? 3 : 2) * word_size);
        if (entries.left == 0)
                return NULL;

        uint64_t index = cursor_peek(entries, word_size, word_size) >> (word_size == 4 ? 8 : 32);
        if (index != 0) {
                SymbolTable table = symbol_table_find(image, SHT_DYNSYM);

                return symbol_table_get(&table, index, &symbol) ? symbol.name : NULL;
        }

        /* An indirect function of this same file, known by the address of the code that chooses it. */
        uint64_t chooser = has_addends ? cursor_peek(entries, 2 * word_size, word_size)
                                       : cursor_peek(image_at(image, slot), 0, word_size);
        return symbols_find(symbols, chooser, &symbol) && symbol.address == chooser ? symbol.name : NULL;
}

const char *plt_find(const Image *image, const Symbols *symbols, const GElf_Shdr *plt, uint64_t address,
                     Extent *ret_entry) {
        const char *name = NULL;
        GElf_Shdr header;
        uint64_t slot;
        size_t n = 0;

        if (!arch_plt_entry(image, plt, address, ret_entry, &slot))
                return NULL;

        /* The PLT's own relocations come last. */
        elf_getshdrnum(image->elf, &n);
        while (!name && n-- > 0)
                if (gelf_getshdr(elf_getscn(image->elf, n), &header) &&
                    (header.sh_type == SHT_RELA || header.sh_type == SHT_REL) && header.sh_flags & SHF_ALLOC)
                        name = relocations_find(image, symbols, &header, slot);
        return name;
}
