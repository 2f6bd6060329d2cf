#include "daemon/resolve/child/inlines.h"

#include <dwarf.h>

#include "daemon/resolve/child/sections.h"
#include "daemon/resolve/search.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/table.h"
#include "proto/base/text.h"

#define NESTING_MAX 128
#define REFERENCES_MAX 16
#define COVERS_MAX 500000
#define UNITS_MAX 50000
#define SLICE_NS (50 * NS_PER_MSEC)
/* Pages are dropped after going this far through .debug_info. */
#define STRIDE_BYTES (4 * MIB)

/* Addresses that a unit or a function covers. */
typedef struct Cover {
        uint64_t start, end;
        Dwarf_Off die;
} Cover;

typedef ARRAY(Cover) Covers;

struct Inlines {
        Sections *sections, *supplement;
        bool with_lines;
        Covers units;
        Table functions; /* a unit's offset → Covers */
        /* Not every compiler writes .debug_aranges. Then the units' own ranges are gathered, as far as is needed. */
        Dwarf_CU *scan_position;
        size_t n_scanned;
        bool scan_ended;
        Dwarf_Off dropped_at;
};

static int cover_compare(const void *a, const void *b) {
        return COMPARE(((const Cover *) a)->start, ((const Cover *) b)->start);
}

/* Linkers leave what they discard at address 0, or 1. */
static void covers_add(Covers *covers, uint64_t start, uint64_t end, Dwarf_Off die) {
        if (start > 1 && start < end && covers->n < COVERS_MAX)
                array_push(covers, (Cover){ start, end, die });
}

static void covers_add_die(Covers *covers, Dwarf_Die *die) {
        Dwarf_Addr base, start, end;

        for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
                covers_add(covers, start, end, dwarf_dieoffset(die));
}

static bool covers_find(const Covers *covers, Dwarf *dwarf, uint64_t address, Dwarf_Die *ret_die) {
        size_t n = COUNT_WHILE(i, covers->n, covers->items[i].start <= address);

        return n > 0 && address < covers->items[n - 1].end && dwarf_offdie(dwarf, covers->items[n - 1].die, ret_die);
}

/* dwarf_getaranges() would read the header of every unit. */
static void units_read_aranges(Covers *units, Cursor aranges) {
        while (aranges.left > 0) {
                uint64_t size = cursor_unsigned(&aranges, 4);
                Cursor set = cursor_slice(aranges, 0, size);
                uint64_t unit = cursor_peek(set, 2, 4), word_size = cursor_peek(set, 6, 1);

                cursor_skip(&aranges, size);
                for (cursor_skip(&set, 12); set.left > 0 && (word_size == 4 || word_size == 8);) {
                        uint64_t start = cursor_unsigned(&set, word_size);

                        covers_add(units, start, start + cursor_unsigned(&set, word_size), unit);
                }
        }
        array_sort(units, cover_compare);
}

Inlines *inlines_new(const Image *image, const Image *supplement, bool with_lines) {
        unsigned purposes = SECTIONS_INLINES | (with_lines ? SECTIONS_LINES : 0);
        Inlines *inlines = memory_new(Inlines, 1);

        inlines->with_lines = with_lines;
        inlines->functions = TABLE_INIT(Dwarf_Off, Covers);
        inlines->sections = sections_new(image, purposes);
        if (!inlines->sections)
                return inlines;

        inlines->supplement = supplement ? sections_new(supplement, purposes) : NULL;
        if (inlines->supplement)
                dwarf_setalt(inlines->sections->dwarf, inlines->supplement->dwarf);
        units_read_aranges(&inlines->units, sections_bytes(inlines->sections, "aranges"));
        return inlines;
}

void inlines_free(Inlines *inlines) {
        if (!inlines)
                return;
        TABLE_FOREACH(Covers, covers, &inlines->functions)
                array_deinit(covers);
        table_deinit(&inlines->functions);
        array_deinit(&inlines->units);
        sections_free(inlines->sections);
        sections_free(inlines->supplement);
        free(inlines);
}

bool inlines_have_lines(const Inlines *inlines) {
        return inlines->with_lines;
}

void inlines_drop_pages(const Inlines *inlines) {
        if (inlines && inlines->sections)
                image_drop_pages(inlines->sections->image);
        if (inlines && inlines->supplement)
                image_drop_pages(inlines->supplement->image);
}

static void inlines_pass(Inlines *inlines, Dwarf_Die *die) {
        if (dwarf_dieoffset(die) - inlines->dropped_at > STRIDE_BYTES) {
                inlines->dropped_at = dwarf_dieoffset(die);
                inlines_drop_pages(inlines);
        }
}

static void inlines_scan_slice(Inlines *inlines) {
        uint64_t deadline_ns = clock_now_ns(CLOCK_MONOTONIC) + SLICE_NS;
        Dwarf_Die unit;

        while (!inlines->scan_ended && clock_now_ns(CLOCK_MONOTONIC) < deadline_ns) {
                size_t first = inlines->units.n;

                inlines->scan_ended = inlines->n_scanned++ == UNITS_MAX ||
                                      dwarf_get_units(inlines->sections->dwarf, inlines->scan_position,
                                                      &inlines->scan_position, NULL, NULL, &unit, NULL) != 0;
                if (inlines->scan_ended || !unit.addr)
                        continue;

                covers_add_die(&inlines->units, &unit);
                for (size_t i = first; i < inlines->units.n; i++)
                        inlines->units.items[i].die -= dwarf_cuoffset(&unit);
                inlines_pass(inlines, &unit);
        }
        array_sort(&inlines->units, cover_compare);
}

/* Here a cover holds the offset of the unit's header. */
static bool inlines_find_unit(Inlines *inlines, uint64_t address, Dwarf_Die *ret_unit) {
        size_t n = COUNT_WHILE(i, inlines->units.n, inlines->units.items[i].start <= address), header_size;
        Dwarf *dwarf = inlines->sections->dwarf;
        Dwarf_Off next;

        if (n == 0 || address >= inlines->units.items[n - 1].end)
                return false;

        /* libdw reaches a unit only by way of all those before it. */
        Dwarf_Off offset = inlines->units.items[n - 1].die;
        return dwarf_nextcu(dwarf, offset, &next, &header_size, NULL, NULL, NULL) == 0 &&
               dwarf_offdie(dwarf, offset + header_size, ret_unit);
}

/* Functions lie in namespaces, in classes, and in the classes that are local to other functions. */
static void inlines_gather_functions(Inlines *inlines, Dwarf_Die *parent, unsigned depth, Covers *functions) {
        Dwarf_Die die;

        if (depth == NESTING_MAX || dwarf_child(parent, &die) != 0)
                return;
        do {
                int tag = dwarf_tag(&die);

                if (tag == DW_TAG_subprogram)
                        covers_add_die(functions, &die);
                if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_enumeration_type)
                        inlines_gather_functions(inlines, &die, depth + 1, functions);
                inlines_pass(inlines, &die);
        } while (dwarf_siblingof(&die, &die) == 0);
}

static bool inlines_find_function(Inlines *inlines, Dwarf_Die *unit, uint64_t address, Dwarf_Die *ret_function) {
        Dwarf_Off key = dwarf_dieoffset(unit);
        Covers *functions = table_get(&inlines->functions, &key);

        if (!functions) {
                functions = table_put(&inlines->functions, &key);
                inlines_gather_functions(inlines, unit, 0, functions);
                array_sort(functions, cover_compare);
        }
        return covers_find(functions, inlines->sections->dwarf, address, ret_function);
}

/* The inlined call within `scope` that holds the address, through any blocks between. */
static bool scope_find_call(Dwarf_Die *scope, uint64_t address, unsigned depth, Dwarf_Die *ret_call) {
        Dwarf_Die die;

        if (depth == NESTING_MAX || dwarf_child(scope, &die) != 0)
                return false;
        do {
                int tag = dwarf_tag(&die);

                if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(&die, address) > 0) {
                        *ret_call = die;
                        return true;
                }
                if ((tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block) &&
                    scope_find_call(&die, address, depth + 1, ret_call))
                        return true;
        } while (dwarf_siblingof(&die, &die) == 0);
        return false;
}

/* As dwarf_attr_integrate(), which looks in the wrong file for DWARF 5's references to a supplement. */
static const char *die_string(const Dwarf_Die *start, unsigned name) {
        Dwarf_Attribute attribute;
        Dwarf_Die die = *start;

        for (unsigned n = 0; n < REFERENCES_MAX; n++) {
                if (dwarf_attr(&die, name, &attribute))
                        return dwarf_formstring(&attribute);
                if (!dwarf_attr(&die, DW_AT_abstract_origin, &attribute) &&
                    !dwarf_attr(&die, DW_AT_specification, &attribute))
                        break;
                if (attribute.form == DW_FORM_ref_sup4)
                        attribute.form = DW_FORM_GNU_ref_alt;
                if (!dwarf_formref_die(&attribute, &die))
                        break;
        }
        return NULL;
}

static Dwarf_Word die_number(Dwarf_Die *die, unsigned name) {
        Dwarf_Attribute attribute;
        Dwarf_Word number;

        return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : 0;
}

/* A mangled name has the namespaces and the class. Any other linkage name is an internal alias, such as __GI_memcpy. */
static const char *die_function_name(Dwarf_Die *die) {
        const char *linkage = die_string(die, DW_AT_linkage_name) ?: die_string(die, DW_AT_MIPS_linkage_name);

        if (linkage && (text_after(linkage, "_Z") || text_after(linkage, "_R")))
                return linkage;
        return die_string(die, DW_AT_name);
}

static void frame_set_call_site(NamedFrame *frame, Dwarf_Die *unit, Dwarf_Die *call) {
        Dwarf_Files *files;

        if (dwarf_getsrcfiles(unit, &files, NULL) != 0)
                return;
        frame->file = dwarf_filesrc(files, die_number(call, DW_AT_call_file), NULL, NULL);
        frame->line = (uint32_t) die_number(call, DW_AT_call_line);
}

static void frame_set_line(NamedFrame *frame, Dwarf_Die *unit, uint64_t address) {
        Dwarf_Line *line = dwarf_getsrc_die(unit, address);
        int number;

        if (!line || dwarf_lineno(line, &number) != 0)
                return;
        frame->file = dwarf_linesrc(line, NULL, NULL);
        frame->line = (uint32_t) number;
}

int inlines_find(Inlines *inlines, uint64_t address, NamedFrame ret_frames[NAME_FRAMES_MAX]) {
        NamedFrame inwards[NAME_FRAMES_MAX] = {};
        Dwarf_Die unit, scope, call;
        size_t n = 1;

        if (!inlines->sections)
                return 0;
        if (!inlines_find_unit(inlines, address, &unit)) {
                if (inlines->scan_ended)
                        return 0;
                inlines_scan_slice(inlines);
                if (!inlines_find_unit(inlines, address, &unit))
                        return inlines->scan_ended ? 0 : -EAGAIN;
        }

        bool in_function = inlines_find_function(inlines, &unit, address, &scope);
        if (in_function)
                inwards[0].name = die_function_name(&scope);

        /* Of too many calls, the last place goes to the innermost. One whose name is missing is left out. */
        for (; in_function && scope_find_call(&scope, address, 0, &call); scope = call) {
                const char *name = die_function_name(&call);

                if (!name)
                        continue;
                if (n < NAME_FRAMES_MAX && inlines->with_lines)
                        frame_set_call_site(&inwards[n - 1], &unit, &call);
                n += n < NAME_FRAMES_MAX;
                inwards[n - 1].name = name;
        }
        if (inlines->with_lines)
                frame_set_line(&inwards[n - 1], &unit, address);

        for (size_t i = 0; i < n; i++) {
                ret_frames[i] = inwards[n - 1 - i];
                ret_frames[i].directory = die_string(&unit, DW_AT_comp_dir);
        }
        return (int) n;
}
