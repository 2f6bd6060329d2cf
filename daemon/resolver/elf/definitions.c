#include "daemon/resolver/elf/definitions.h"

#include "daemon/resolver/elf/demangle.h"
#include "daemon/resolver/elf/unit-scan.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/radix-sort.h"
#include "proto/base/search.h"

#define DWARF_MAX_BYTES (16 * MIB)
#define STRINGS_MAX_BYTES (16 * MIB)
#define SPLIT_UNITS_MAX 128

typedef struct Position {
        uint32_t position;
        bool is_listed; /* as inlined */
} Position;

Definitions *definitions_new(void) {
        Definitions *definitions = memory_new(Definitions, 1);

        definitions->by_address = TABLE_INIT(uint64_t, uint32_t);
        definitions->by_function = TABLE_INIT(uint64_t, Position);
        definitions->strings.only_grows = true;
        return definitions;
}

static void definitions_clear(Definitions *definitions) {
        array_deinit(&definitions->functions);
        array_deinit(&definitions->inlined);
        table_deinit(&definitions->by_address);
        table_deinit(&definitions->by_function);
        pool_deinit(&definitions->strings);
        array_deinit(&definitions->unread);
        array_deinit(&definitions->mentions);
}

void definitions_free(Definitions *definitions) {
        if (definitions)
                definitions_clear(definitions);
        free(definitions);
}

static uint32_t definitions_keep(Definitions *definitions, const char **text) {
        uint32_t id = *text ? pool_add(&definitions->strings, *text, strlen(*text)) : 0;

        *text = id ? pool_get(&definitions->strings, id) : NULL;
        return id;
}

/* A header's functions come again in every unit. */
static void definitions_add(Definitions *definitions, Unit *unit, Dwarf_Die *die) {
        _cleanup_(array_cleanup) Ranges pieces = {};
        Function function = unit_describe(unit, die);
        uint32_t key[] = { definitions_keep(definitions, &function.symbol),
                           definitions_keep(definitions, &function.file),
                           definitions_keep(definitions, &function.source_name), function.line, function.column };

        if (!function.symbol)
                return;

        Position *known = table_put(&definitions->by_function, &(uint64_t){ hash_bytes(key, sizeof(key)) });
        if (definitions->by_function.n > definitions->functions.n) {
                known->position = (uint32_t) definitions->functions.n;
                array_push(&definitions->functions, function);
        }

        /* With LTO, GCC does not mark the entry that inlined calls refer to. */
        if (!dwarf_hasattr(die, DW_AT_low_pc) && !dwarf_hasattr(die, DW_AT_ranges) && !EXCHANGE(known->is_listed, true))
                array_push(&definitions->inlined, known->position);

        ranges_add_die(&pieces, die, &unit->tables, 0);
        ARRAY_FOREACH(piece, &pieces)
                *(uint32_t *) table_put(&definitions->by_address, &piece->start) = known->position;
}

/* An assembler describes every alias as a function. */
static void definitions_add_unit(Definitions *definitions, Unit *unit) {
        Dwarf_Die die;

        if (die_number(&unit->root, DW_AT_language) == DW_LANG_Mips_Assembler)
                return;
        definitions->split_bytes += unit->tables.entries.left;
        ARRAY_FOREACH(offset, &unit->definitions)
                if (definitions->strings.size_bytes <= STRINGS_MAX_BYTES && unit_die(unit, *offset, &die))
                        definitions_add(definitions, unit, &die);
}

/* Asks for all the split files at once. Returns false if they are too many. */
static bool units_want_split_files(Units *units, size_t first) {
        const Image *image;
        Dwarf_Die root;
        uint64_t id;

        if (units_root(units, first + SPLIT_UNITS_MAX, &root) > 0)
                return false;
        for (size_t i = first; units_root(units, i, &root) > 0; i++)
                unit_find_split(units_sources(units), &root, &image, &id);
        return true;
}

/* Returns false if the unit has to be read now. */
static bool definitions_defer_unit(Definitions *definitions, const UnitBytes *bytes, Dwarf_Die *root) {
        _cleanup_(array_cleanup) FunctionNames names = {};

        if (!unit_scan(bytes, dwarf_dieoffset(root) - dwarf_cuoffset(root), &names))
                return false;
        ARRAY_FOREACH(name, &names)
                array_push(&definitions->mentions, (Mention){ symbol_family(*name), (uint32_t) definitions->unread.n });
        array_push(&definitions->unread, dwarf_dieoffset(root));
        return true;
}

void definitions_read(Definitions *definitions) {
        uint64_t deadline_ns = clock_now_ns(CLOCK_MONOTONIC) + SLICE_NS;
        const UnitSources *sources = units_sources(definitions->units);
        UnitBytes bytes = sources->sections ? unit_bytes_find(sources->sections->image) : (UnitBytes){};

        for (; bytes.entries.left > 0 && bytes.entries.left + definitions->split_bytes <= DWARF_MAX_BYTES &&
               definitions->strings.size_bytes <= STRINGS_MAX_BYTES;
             definitions->n_units_read++) {
                _cleanup_(unit_freep) Unit *unit = NULL;
                Dwarf_Die root;

                int r = units_root(definitions->units, definitions->n_units_read, &root);
                if (r == 0) {
                        array_radix_sort(&definitions->mentions, family);
                        definitions->state = DEFINITIONS_COMPLETE;
                }
                if (r <= 0 || clock_now_ns(CLOCK_MONOTONIC) >= deadline_ns)
                        return;
                if (definitions_defer_unit(definitions, &bytes, &root))
                        continue;
                if (unit_new(sources, &root, &unit) < 0) {
                        if (units_want_split_files(definitions->units, definitions->n_units_read))
                                return;
                        break;
                }
                definitions_add_unit(definitions, unit);
        }
        definitions_clear(definitions);
        definitions->state = DEFINITIONS_TOO_MANY;
}

void definitions_read_family(Definitions *definitions, uint32_t family) {
        const UnitSources *sources = units_sources(definitions->units);
        const Mention *mentions = definitions->mentions.items;

        for (size_t i = COUNT_WHILE(k, definitions->mentions.n, mentions[k].family < family);
             i < definitions->mentions.n && mentions[i].family == family; i++) {
                Dwarf_Off offset = EXCHANGE(definitions->unread.items[mentions[i].unit], 0);
                _cleanup_(unit_freep) Unit *unit = NULL;
                Dwarf_Die root;

                if (offset && sources->sections && dwarf_offdie(sources->sections->dwarf, offset, &root) &&
                    unit_new(sources, &root, &unit) >= 0)
                        definitions_add_unit(definitions, unit);
        }
}

const Function *definitions_find(Definitions *definitions, const ElfSymbol *symbol) {
        definitions_read_family(definitions, symbol_family(symbol->name));

        const uint32_t *position = table_get(&definitions->by_address, &symbol->address);
        return position ? &definitions->functions.items[*position] : NULL;
}

bool definitions_have(Definitions *definitions, const char *symbol) {
        definitions_read_family(definitions, symbol_family(symbol));
        return pool_find(&definitions->strings, symbol, symbol_bare_length(symbol)) != 0;
}
