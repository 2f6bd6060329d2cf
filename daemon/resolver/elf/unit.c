#include "daemon/resolver/elf/unit.h"

#include "daemon/resolver/elf/demangle.h"
#include "daemon/resolver/elf/line-header.h"
#include "proto/base/memory.h"

#define DEFINITIONS_MAX 500000
/* Pages are dropped after going this far through a unit. */
#define STRIDE_BYTES (4 * MIB)

typedef struct PathKey {
        const Dwarf_CU *unit;
        uint64_t index;
} PathKey;

typedef struct Walk {
        Unit *unit;
        bool has_scopes;
        bool is_c;
        Dwarf_Off dropped_at;
} Walk;

static const Sections *unit_sections(const Unit *unit) {
        return unit->split ?: unit->sources->sections;
}

int unit_find_split(const UnitSources *sources, Dwarf_Die *root, const Image **ret_image, uint64_t *ret_id) {
        const char *name = die_string(root, DW_AT_dwo_name) ?: die_string(root, DW_AT_GNU_dwo_name);

        *ret_image = NULL;
        if (!name || dwarf_cu_info(root->cu, NULL, NULL, NULL, NULL, ret_id, NULL, NULL) != 0)
                return 1;
        return split_files_find(sources->split_files, *ret_id, die_string(root, DW_AT_comp_dir), name, ret_image);
}

static bool walk_note_function(Walk *walk, Dwarf_Die *die) {
        Unit *unit = walk->unit;

        if (!dwarf_hasattr(die, DW_AT_declaration) && unit->definitions.n < DEFINITIONS_MAX) {
                array_push(&unit->definitions, dwarf_dieoffset(die));
                ranges_add_die(&unit->functions, die, &unit->tables, dwarf_dieoffset(die));
        }
        return walk->has_scopes && dwarf_hasattr(die, DW_AT_name) && !dwarf_hasattr(die, DW_AT_linkage_name);
}

/* In C, only the code of a function holds others. Most entries are types and declarations, and are jumped over. */
static bool walk_may_find_functions(const Walk *walk, Dwarf_Die *die, int tag) {
        if (walk->is_c)
                return tag == DW_TAG_lexical_block ||
                       (tag == DW_TAG_subprogram && !dwarf_hasattr(die, DW_AT_declaration));
        return tag != DW_TAG_inlined_subroutine && tag != DW_TAG_enumeration_type;
}

/* Functions lie in namespaces, in classes, and in the classes that are local to other functions. Returns whether any
 * needs its scopes. */
static bool walk_children(Walk *walk, Dwarf_Die *parent, unsigned depth) {
        bool any = false;
        Dwarf_Die die;

        if (depth == DIE_NESTING_MAX || dwarf_child(parent, &die) != 0)
                return false;
        do {
                Dwarf_Off offset = dwarf_dieoffset(&die);
                int tag = dwarf_tag(&die);
                bool needs_scopes = tag == DW_TAG_subprogram && walk_note_function(walk, &die);

                if (walk_may_find_functions(walk, &die, tag))
                        needs_scopes |= walk_children(walk, &die, depth + 1);
                if (needs_scopes && depth > 0 && walk->unit->parents.n < DEFINITIONS_MAX)
                        *(Dwarf_Off *) table_put(&walk->unit->parents, &offset) = dwarf_dieoffset(parent);
                any |= needs_scopes;

                if (offset > walk->dropped_at + STRIDE_BYTES) {
                        walk->dropped_at = offset;
                        image_drop_pages(unit_sections(walk->unit)->image);
                }
        } while (dwarf_siblingof(&die, &die) == 0);
        return any;
}

int unit_new(const UnitSources *sources, Dwarf_Die *root, Unit **ret_unit) {
        const Image *split_file;
        uint64_t id;

        int r = unit_find_split(sources, root, &split_file, &id);
        if (r < 0)
                return r;

        Unit *unit = *ret_unit = memory_new(Unit, 1);
        *unit = (Unit){ sources, *root, r > 0 && split_file ? sections_new_split(split_file, id) : NULL,
                        .parents = TABLE_INIT(Dwarf_Off, Dwarf_Off), .paths = TABLE_INIT(PathKey, uint32_t) };
        if (unit->split) {
                unit->tables = split_tables_find(root, sources->sections->image, unit->split->image);
                root = &unit->split->split_root;
        }

        Dwarf_Word language = die_number(root, DW_AT_language);
        bool has_scopes = language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_11 ||
                          language == DW_LANG_C_plus_plus_14;
        walk_children(&(Walk){ unit, has_scopes, language_is_c(language), dwarf_dieoffset(root) }, root, 0);
        ranges_sort(&unit->functions);
        return 0;
}

void unit_free(Unit *unit) {
        if (!unit)
                return;
        sections_free(unit->split);
        array_deinit(&unit->functions);
        array_deinit(&unit->definitions);
        table_deinit(&unit->parents);
        table_deinit(&unit->paths);
        pool_deinit(&unit->strings);
        free(unit);
}

bool unit_die(const Unit *unit, Dwarf_Off offset, Dwarf_Die *ret_die) {
        return dwarf_offdie(unit_sections(unit)->dwarf, offset, ret_die);
}

bool unit_find_function(const Unit *unit, uint64_t address, Dwarf_Die *ret_function) {
        const CodeRange *range = ranges_find(&unit->functions, address);

        return range && unit_die(unit, range->offset, ret_function);
}

/* Takes the text. */
static uint32_t unit_keep(Unit *unit, char *text) {
        _cleanup_free_ char *taken = text;

        return text ? pool_add(&unit->strings, text, strlen(text)) : 0;
}

/* The index is into the line table of the unit that has the attribute, which after LTO or dwz is another. */
static const char *unit_source_file(Unit *unit, Dwarf_Die *die) {
        Dwarf_Attribute attribute;
        Dwarf_Die root = unit->root;
        Dwarf_Word index;

        if (dwarf_formudata(die_attribute(die, DW_AT_decl_file, &attribute), &index) != 0)
                return NULL;

        uint32_t *path = table_put(&unit->paths, &(PathKey){ attribute.cu, index });
        const Sections *supplement = unit->sources->supplement;
        bool in_supplement = supplement && dwarf_cu_getdwarf(attribute.cu) == supplement->dwarf;

        if (!*path && (unit->split || dwarf_cu_die(attribute.cu, &root, NULL, NULL, NULL, NULL, NULL, NULL)))
                *path = unit_keep(unit, line_header_path((in_supplement ? supplement : unit->sources->sections)->image,
                                                         die_number(&root, DW_AT_stmt_list), index,
                                                         die_string(&root, DW_AT_comp_dir)));
        return *path ? pool_get(&unit->strings, *path) : NULL;
}

/* GCC gives no mangled name to what no other unit can call, such as a lambda. */
static const char *unit_scoped_name(Unit *unit, Dwarf_Die die, const char *plain) {
        const Dwarf_Off *parent;
        char *name = NULL;

        for (unsigned n = 0; n < DIE_NESTING_MAX && dwarf_cu_getdwarf(die.cu) == unit_sections(unit)->dwarf; n++) {
                if (die_follow_origin(&die))
                        continue;
                parent = table_get(&unit->parents, &(Dwarf_Off){ dwarf_dieoffset(&die) });
                if (!parent || !unit_die(unit, *parent, &die))
                        break;
                if (dwarf_tag(&die) == DW_TAG_lexical_block)
                        continue;

                const char *scope = die_function_name(&die)
                                            ?: dwarf_tag(&die) == DW_TAG_namespace ? "(anonymous namespace)"
                                       : strncmp(name ?: plain, "operator()", strlen("operator()")) == 0
                                               ? "{lambda}"
                                               : "{unnamed type}";
                _cleanup_free_ char *demangled = demangle_whole(scope, true);

                free(EXCHANGE(name, string_format("%s::%s", demangled, name ?: plain)));
                if (symbol_mangling(scope) != MANGLING_NONE)
                        break;
        }
        return name ? pool_get(&unit->strings, unit_keep(unit, name)) : plain;
}

/* GCC tells where a lambda is only of its class. */
static Dwarf_Die unit_located_die(const Unit *unit, Dwarf_Die die) {
        if (die_number(&die, DW_AT_decl_line))
                return die;
        for (unsigned n = 0; n < DIE_NESTING_MAX && die_follow_origin(&die);)
                n++;

        const Dwarf_Off *parent = table_get(&unit->parents, &(Dwarf_Off){ dwarf_dieoffset(&die) });
        if (parent)
                unit_die(unit, *parent, &die);
        return die;
}

Function unit_describe(Unit *unit, Dwarf_Die *die) {
        Dwarf_Die located = unit_located_die(unit, *die);
        Function function = {
                .symbol = die_function_name(die),
                .file = unit_source_file(unit, &located),
                .is_local = !die_attribute(die, DW_AT_external, &(Dwarf_Attribute){}),
                .source_name = die_string(die, DW_AT_name),
                .line = (uint32_t) die_number(&located, DW_AT_decl_line),
                .column = (uint32_t) die_number(&located, DW_AT_decl_column),
        };

        if (function.symbol && function.symbol == function.source_name && unit->parents.n > 0)
                function.symbol = unit_scoped_name(unit, *die, function.symbol);
        return function;
}
