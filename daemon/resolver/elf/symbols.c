#include "daemon/resolver/elf/symbols.h"

#include "daemon/resolver/arch.h"
#include "proto/base/memory.h"
#include "proto/base/radix-sort.h"
#include "proto/base/search.h"

#define SYMBOLS_MAX 2000000
#define TABLE_ENTRIES_MAX ((size_t) 20000000)
/* How many symbols back one is looked for that holds those after it. */
#define NESTED_MAX 16
/* Pages are dropped after this many symbols. */
#define STRIDE 50000

#define PREFETCH_DISTANCE 12

#define TABLES_MAX (SYMBOLS_IMAGES_MAX + 1)

typedef struct Entry {
        uint64_t address;
        uint32_t size;
        uint32_t table : 2, index : 30;
} Entry;

struct Symbols {
        SymbolsKind kind;
        SymbolTable tables[TABLES_MAX];
        ARRAY(Entry) entries;              /* by address, with aliases in no order */
        ARRAY(uint32_t) files[TABLES_MAX]; /* each STT_FILE is followed by the local symbols of one object file */
};

static size_t entry_size(const Image *image) {
        return image_word_size(image) == 4 ? sizeof(Elf32_Sym) : sizeof(Elf64_Sym);
}

/* Only the hash tables tell how many dynamic symbols there are. In GNU's, the last is at the end of the last chain. */
static uint64_t dynamic_symbol_count(const Image *image) {
        uint64_t classic = image_dynamic(image, DT_HASH), gnu = image_dynamic(image, DT_GNU_HASH), last = 0;

        if (classic || !gnu)
                return classic ? cursor_peek(image_at(image, classic), 4, 4) : 0;

        Cursor hash = image_at(image, gnu);
        uint64_t n_buckets = cursor_unsigned(&hash, 4), first = cursor_unsigned(&hash, 4);

        cursor_skip(&hash, 8 + cursor_peek(hash, 0, 4) * image_word_size(image));
        for (; n_buckets > 0 && !hash.failed; n_buckets--)
                last = MAX(last, cursor_unsigned(&hash, 4));
        if (last < first)
                return first;

        cursor_skip(&hash, 4 * (last - first));
        while (!hash.failed && !(cursor_unsigned(&hash, 4) & 1))
                last++;
        return last + 1;
}

SymbolTable symbol_table_find(const Image *image, uint32_t type) {
        SymbolTable table = { .image = image };
        GElf_Shdr header, strings;

        if (type == SHT_DYNSYM) {
                uint64_t size = dynamic_symbol_count(image) * entry_size(image);

                table.entries = cursor_slice(image_at(image, image_dynamic(image, DT_SYMTAB)), 0, size);
                table.strings = image_at(image, image_dynamic(image, DT_STRTAB));
                return table;
        }

        for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));)
                if (gelf_getshdr(section, &header) && header.sh_type == type &&
                    gelf_getshdr(elf_getscn(image->elf, header.sh_link), &strings)) {
                        table.entries = cursor_slice(image_bytes(image), header.sh_offset, header.sh_size);
                        table.strings = cursor_slice(image_bytes(image), strings.sh_offset, strings.sh_size);
                        table.n_local = header.sh_info;
                }
        return table;
}

size_t symbol_table_size(const SymbolTable *table) {
        return table->image ? table->entries.left / entry_size(table->image) : 0;
}

/* It is all zeroes past the end. */
static Elf64_Sym symbol_table_entry(const SymbolTable *table, uint64_t index) {
        Elf64_Sym wide = {};
        Elf32_Sym narrow;

        if (index >= symbol_table_size(table))
                return wide;
        if (image_word_size(table->image) == 8) {
                memcpy(&wide, table->entries.bytes + index * sizeof(wide), sizeof(wide));
                return wide;
        }
        memcpy(&narrow, table->entries.bytes + index * sizeof(narrow), sizeof(narrow));
        return (Elf64_Sym){ narrow.st_name,  narrow.st_info,  narrow.st_other,
                            narrow.st_shndx, narrow.st_value, narrow.st_size };
}

bool symbol_table_get(const SymbolTable *table, uint64_t index, ElfSymbol *ret_symbol) {
        Elf64_Sym entry = symbol_table_entry(table, index);

        *ret_symbol = (ElfSymbol){
                .name = cursor_string_at(table->strings, entry.st_name),
                .address = entry.st_value,
                .size = entry.st_size,
                .type = ELF64_ST_TYPE(entry.st_info),
                .binding = ELF64_ST_BIND(entry.st_info),
                /* Linkers make a hidden symbol local. */
                .is_static =
                        ELF64_ST_BIND(entry.st_info) == STB_LOCAL && ELF64_ST_VISIBILITY(entry.st_other) == STV_DEFAULT,
        };
        return entry.st_name != 0 && ret_symbol->name && *ret_symbol->name;
}

bool symbol_table_scan(const SymbolTable *table, uint64_t index, ElfSymbol *ret_symbol) {
        __builtin_prefetch(
                cursor_at(table->strings, symbol_table_entry(table, index + PREFETCH_DISTANCE).st_name).bytes);
        if (index % STRIDE == STRIDE - 1)
                image_drop_pages(table->image);
        return symbol_table_get(table, index, ret_symbol);
}

static bool symbol_table_defines(const SymbolTable *table, uint64_t index, const char *name, ElfSymbol *ret_symbol) {
        return symbol_table_entry(table, index).st_shndx != SHN_UNDEF && symbol_table_get(table, index, ret_symbol) &&
               strcmp(ret_symbol->name, name) == 0;
}

bool symbol_table_search(const SymbolTable *table, const char *name, ElfSymbol *ret_symbol) {
        for (size_t i = 0; i < MIN(symbol_table_size(table), (size_t) SYMBOLS_MAX); i++)
                if (symbol_table_defines(table, i, name, ret_symbol))
                        return true;
        return false;
}

bool symbol_find_exported(const Image *image, const char *name, ElfSymbol *ret_symbol) {
        uint64_t gnu = image_dynamic(image, DT_GNU_HASH);

        if (!gnu) {
                SymbolTable table = symbol_table_find(image, SHT_DYNSYM);

                return symbol_table_search(&table, name, ret_symbol);
        }

        SymbolTable table = { image, image_at(image, image_dynamic(image, DT_SYMTAB)),
                              image_at(image, image_dynamic(image, DT_STRTAB)) };
        Cursor hash = image_at(image, gnu);
        uint64_t n_buckets = cursor_unsigned(&hash, 4), first = cursor_unsigned(&hash, 4);

        cursor_skip(&hash, 8 + cursor_peek(hash, 0, 4) * image_word_size(image));
        uint64_t index = n_buckets ? cursor_peek(hash, 4 * ((uint32_t) elf_gnu_hash(name) % n_buckets), 4) : 0;
        if (index == 0 || index < first)
                return false;

        cursor_skip(&hash, 4 * (n_buckets + index - first));
        while (!symbol_table_defines(&table, index++, name, ret_symbol))
                if (cursor_unsigned(&hash, 4) & 1 || hash.failed)
                        return false;
        return true;
}

static bool entry_is_wanted(const Elf64_Sym *entry, SymbolsKind kind) {
        unsigned type = ELF64_ST_TYPE(entry->st_info);

        if (entry->st_name == 0 || entry->st_shndx == SHN_UNDEF || entry->st_shndx == SHN_ABS ||
            entry->st_size > UINT32_MAX)
                return false;
        if (kind == SYMBOLS_VARIABLES)
                return type == STT_OBJECT && entry->st_size > 0;
        return type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE;
}

/* Some of the vDSO's code has no symbol: the bodies that some functions only jump to, and the cipher that only
 * getrandom() calls, which is linked right after it. */
static void symbols_add_vdso_body(Symbols *symbols, const SymbolTable *table, Entry entry) {
        uint64_t body = arch_jump_target(table->image, entry.address);
        ElfSymbol symbol;

        if (!body && symbol_table_get(table, entry.index, &symbol) && strstr(symbol.name, "getrandom"))
                body = entry.address + entry.size;
        if (body)
                array_push(&symbols->entries, (Entry){ body, 0, entry.table, entry.index });
}

static void symbols_add_table(Symbols *symbols, unsigned number) {
        const SymbolTable *table = &symbols->tables[number];

        for (size_t i = 0; i < MIN(symbol_table_size(table), TABLE_ENTRIES_MAX) && symbols->entries.n < SYMBOLS_MAX;
             i++) {
                Elf64_Sym symbol = symbol_table_entry(table, i);
                Entry entry = { symbol.st_value, (uint32_t) symbol.st_size, number, i };

                if (i % STRIDE == STRIDE - 1)
                        image_drop_pages(table->image);
                if (ELF64_ST_TYPE(symbol.st_info) == STT_FILE && symbols->files[number].n < SYMBOLS_MAX)
                        array_push(&symbols->files[number], (uint32_t) i);
                if (!entry_is_wanted(&symbol, symbols->kind))
                        continue;
                array_push(&symbols->entries, entry);
                if (symbols->kind == SYMBOLS_VDSO_FUNCTIONS)
                        symbols_add_vdso_body(symbols, table, entry);
        }
}

Symbols *symbols_new(const Image *const images[SYMBOLS_IMAGES_MAX], SymbolsKind kind) {
        Symbols *symbols = memory_new(Symbols, 1);

        symbols->kind = kind;
        for (size_t i = 0; i < SYMBOLS_IMAGES_MAX; i++)
                if (images[i])
                        symbols->tables[i] = symbol_table_find(images[i], SHT_SYMTAB);
        symbols->tables[SYMBOLS_IMAGES_MAX] = symbol_table_find(images[0], SHT_DYNSYM);

        /* A debug file's table has all that the others have, and may tell more of it. The file's own repeats the
         * dynamic one, unless some of it was stripped. */
        const SymbolTable *own = &symbols->tables[0];
        size_t n_debug = symbol_table_size(&symbols->tables[SYMBOLS_IMAGES_MAX - 1]);
        for (unsigned i = 0; i < SYMBOLS_IMAGES_MAX; i++)
                if (i == SYMBOLS_IMAGES_MAX - 1 || symbol_table_size(&symbols->tables[i]) > n_debug)
                        symbols_add_table(symbols, i);
        if (symbol_table_size(own) + 1 < own->n_local + symbol_table_size(&symbols->tables[SYMBOLS_IMAGES_MAX]))
                symbols_add_table(symbols, SYMBOLS_IMAGES_MAX);
        array_radix_sort(&symbols->entries, address);
        return symbols;
}

void symbols_free(Symbols *symbols) {
        if (!symbols)
                return;
        array_deinit(&symbols->entries);
        for (size_t i = 0; i < TABLES_MAX; i++)
                array_deinit(&symbols->files[i]);
        free(symbols);
}

uint32_t *symbols_hash_names(const Symbols *symbols, uint32_t (*hash)(const char *name)) {
        uint32_t *hashes = memory_new(uint32_t, symbols->entries.n);
        ElfSymbol symbol;

        for (unsigned number = 0; number < TABLES_MAX; number++) {
                _cleanup_(array_cleanup) ARRAY(uint32_t) by_index = {};

                ARRAY_FOREACH(entry, &symbols->entries)
                        if (entry->table == number)
                                *array_reach(&by_index, entry->index) = true;
                ARRAY_FOREACH(slot, &by_index)
                        if (*slot)
                                *slot = hash(symbol_table_scan(&symbols->tables[number],
                                                               (size_t) (slot - by_index.items), &symbol)
                                                     ? symbol.name
                                                     : "");
                ARRAY_FOREACH(entry, &symbols->entries)
                        if (entry->table == number)
                                hashes[entry - symbols->entries.items] = *array_reach(&by_index, entry->index);
        }
        return hashes;
}

size_t symbols_count(const Symbols *symbols) {
        return symbols->entries.n;
}

uint64_t symbols_address(const Symbols *symbols, size_t position) {
        return position < symbols->entries.n ? symbols->entries.items[position].address : UINT64_MAX;
}

size_t symbols_first_from(const Symbols *symbols, uint64_t address) {
        return COUNT_WHILE(i, symbols->entries.n, symbols->entries.items[i].address < address);
}

bool symbols_get(const Symbols *symbols, size_t position, ElfSymbol *ret_symbol) {
        const Entry *entry = &symbols->entries.items[position];
        const SymbolTable *table = &symbols->tables[entry->table];
        const uint32_t *files = symbols->files[entry->table].items;
        size_t n_files = COUNT_WHILE(i, symbols->files[entry->table].n, files[i] < entry->index);
        bool has_name = symbol_table_get(table, entry->index, ret_symbol);
        ElfSymbol file;

        ret_symbol->address = entry->address;
        ret_symbol->size = entry->size;

        /* GNU ld lists what it has made local under a file with no name. */
        if (ret_symbol->is_static && n_files > 0 &&
            (ret_symbol->is_static = symbol_table_get(table, files[n_files - 1], &file))) {
                ret_symbol->object = (uint32_t) n_files;
                ret_symbol->file = file.name;
        }
        return has_name;
}

/* Of aliases, the one that a programmer would write: exported, with the fewest underscores, and short. In the vDSO it
 * is the prefixed one, which tells the function from the C library's that calls it. */
static bool alias_is_better(const ElfSymbol *a, const ElfSymbol *b, SymbolsKind kind) {
        int underscores = COMPARE(strspn(a->name, "_"), strspn(b->name, "_"));

        return (COMPARE(a->size == 0, b->size == 0)                                    ?:
                COMPARE(a->binding == STB_LOCAL, b->binding == STB_LOCAL)              ?:
                (kind == SYMBOLS_VDSO_FUNCTIONS ? -underscores : underscores)          ?:
                COMPARE(strcspn(a->name, "@"), strcspn(b->name, "@"))                  ?:
                strcmp(a->name, b->name)) < 0;
}

/* "$x" and "$d" mark code and data on arm64. */
static bool symbol_is_marker(const ElfSymbol *symbol) {
        return symbol->type == STT_NOTYPE && symbol->size == 0 && strchr("$.", symbol->name[0]);
}

bool symbols_find(const Symbols *symbols, uint64_t address, ElfSymbol *ret_symbol) {
        const Entry *entries = symbols->entries.items;
        size_t n = COUNT_WHILE(i, symbols->entries.n, entries[i].address <= address);
        ElfSymbol best = {}, symbol;
        uint64_t last_start = 0;

        for (unsigned n_starts = 0; n > 0 && n_starts <= NESTED_MAX; n--) {
                const Entry *entry = &entries[n - 1];

                if (best.size > 0 && entry->address != best.address)
                        break;

                /* The name of one that has ended is not needed, and would cost a page. */
                bool has_ended = entry->size > 0 && address - entry->address >= entry->size;
                if (!has_ended && (!symbols_get(symbols, n - 1, &symbol) || symbol_is_marker(&symbol)))
                        continue;

                n_starts += entry->address != last_start;
                last_start = symbol.address = entry->address;
                symbol.size = entry->size;
                if (has_ended) {
                        /* So have any labels in it. */
                        if (best.size == 0 && best.address - symbol.address < symbol.size)
                                best = (ElfSymbol){};
                        n_starts++;
                } else if ((symbol.size > 0 || n_starts == 1) &&
                           (!best.name || alias_is_better(&symbol, &best, symbols->kind)))
                        best = symbol;
        }

        *ret_symbol = best;
        return best.name;
}
