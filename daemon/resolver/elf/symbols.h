/* The functions, or the variables, of ELF symbol tables, by address. */
#pragma once

#include "daemon/resolver/elf/image.h"

/* A table as it lies in a file. */
typedef struct SymbolTable {
        const Image *image;
        Cursor entries, strings;
        size_t n_local; /* of SHT_SYMTAB, where they come first */
} SymbolTable;

typedef struct ElfSymbol {
        const char *name;
        uint64_t address, size;
        uint8_t type, binding;
        bool is_static;

        /* Of a static one in Symbols, if the table tells: its source file, and a number for its object file. */
        uint32_t object;
        const char *file;
} ElfSymbol;

/* SHT_SYMTAB or SHT_DYNSYM; the latter is found without section headers too. It is empty if there is none. */
SymbolTable symbol_table_find(const Image *image, uint32_t type);
size_t symbol_table_size(const SymbolTable *table);
/* Returns whether it is there and has a name. */
bool symbol_table_get(const SymbolTable *table, uint64_t index, ElfSymbol *ret_symbol);
/* The same, for going through a whole table: it looks ahead, and drops the pages behind. */
bool symbol_table_scan(const SymbolTable *table, uint64_t index, ElfSymbol *ret_symbol);
/* These find a symbol that the file defines: by reading a whole table, or through the hash of the dynamic one. */
bool symbol_table_search(const SymbolTable *table, const char *name, ElfSymbol *ret_symbol);
bool symbol_find_exported(const Image *image, const char *name, ElfSymbol *ret_symbol);

typedef struct Symbols Symbols;

typedef enum SymbolsKind {
        SYMBOLS_FUNCTIONS,
        SYMBOLS_VDSO_FUNCTIONS,
        SYMBOLS_VARIABLES,
} SymbolsKind;

/* Merges the tables of up to three images, which must outlive it. Some may be NULL; the last is the debug file. */
#define SYMBOLS_IMAGES_MAX 3
Symbols *symbols_new(const Image *const images[SYMBOLS_IMAGES_MAX], SymbolsKind kind);
void symbols_free(Symbols *symbols);

/* They are in the order of their addresses. Past the last, the address is UINT64_MAX. */
size_t symbols_count(const Symbols *symbols);
uint64_t symbols_address(const Symbols *symbols, size_t position);
size_t symbols_first_from(const Symbols *symbols, uint64_t address);
/* Returns whether it has a name. */
bool symbols_get(const Symbols *symbols, size_t position, ElfSymbol *ret_symbol);

/* Allocates a hash for each position. The names are read in the order of the file, which is several times as fast. */
uint32_t *symbols_hash_names(const Symbols *symbols, uint32_t (*hash)(const char *name));

/* The symbol that holds the address, or else one of size 0 if that is the last before it. */
bool symbols_find(const Symbols *symbols, uint64_t address, ElfSymbol *ret_symbol);
