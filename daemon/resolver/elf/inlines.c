#include "daemon/resolver/elf/inlines.h"

#include <dwarf.h>

#include "daemon/resolver/elf/sections.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/search.h"
#include "proto/base/table.h"
#include "proto/base/text.h"

#define NESTING_MAX 128
#define REFERENCES_MAX 16
#define COVERS_MAX 500000
/* libdw keeps a kilobyte for each. */
#define UNITS_MAX 40000
#define SLICE_NS (50 * NS_PER_MSEC)
/* Pages are dropped after going this far through .debug_info. */
#define STRIDE_BYTES (4 * MIB)

/* Addresses that a unit or a function covers. */
typedef struct Range {
        uint64_t start, end;
        Dwarf_Off offset; /* of the unit's header, or the function's entry */
} Range;

typedef ARRAY(Range) Ranges;

struct Inlines {
        Sections *sections, *supplement;
        bool with_lines;
        Ranges units;
        Table functions; /* a unit's offset → Ranges */
        Table listed;    /* the offsets of the units in .debug_aranges */
        Dwarf_CU *walked;
        Dwarf_Off walked_end;
        size_t n_walked;
        bool walk_ended;
        Dwarf_Off dropped_at;
};

static int range_compare(const void *a, const void *b) {
        return COMPARE(((const Range *) a)->start, ((const Range *) b)->start);
}

/* Linkers leave what they discard at address 0, or 1. */
static void ranges_add(Ranges *ranges, uint64_t start, uint64_t end, Dwarf_Off offset) {
        if (start > 1 && start < end && ranges->n < COVERS_MAX)
                array_push(ranges, (Range){ start, end, offset });
}

static void ranges_add_die(Ranges *ranges, Dwarf_Die *die, Dwarf_Off offset) {
        Dwarf_Addr base, start, end;

        for (ptrdiff_t next = 0; (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;)
                ranges_add(ranges, start, end, offset);
}

static const Range *ranges_find(const Ranges *ranges, uint64_t address) {
        size_t n = COUNT_WHILE(i, ranges->n, ranges->items[i].start <= address);

        return n > 0 && address < ranges->items[n - 1].end ? &ranges->items[n - 1] : NULL;
}

/* dwarf_getaranges() would read the header of every unit. */
static void inlines_read_aranges(Inlines *inlines) {
        Cursor aranges = image_section_bytes(inlines->sections->image, ".debug_aranges");
        Ranges *units = &inlines->units;

        for (uint64_t size; inlines->listed.n < UNITS_MAX && (size = cursor_unsigned(&aranges, 4)) > 0;) {
                Cursor set = cursor_slice(aranges, 0, size);
                uint64_t unit = cursor_peek(set, 2, 4), word_size = cursor_peek(set, 6, 1);

                cursor_skip(&aranges, size);
                table_put(&inlines->listed, &unit);
                for (cursor_skip(&set, 12); set.left > 0 && (word_size == 4 || word_size == 8);) {
                        uint64_t start = cursor_unsigned(&set, word_size);

                        ranges_add(units, start, start + cursor_unsigned(&set, word_size), unit);
                }
        }
        array_sort(units, range_compare);
}

Inlines *inlines_new(const Image *image, const Image *supplement, bool with_lines) {
        unsigned purposes = SECTIONS_INLINES | (with_lines ? SECTIONS_LINES : 0);
        Inlines *inlines = memory_new(Inlines, 1);

        inlines->with_lines = with_lines;
        inlines->functions = TABLE_INIT(Dwarf_Off, Ranges);
        inlines->listed = TABLE_INIT(Dwarf_Off, bool);
        inlines->sections = sections_new(image, purposes);
        if (!inlines->sections)
                return inlines;

        inlines->supplement = supplement ? sections_new(supplement, purposes) : NULL;
        if (inlines->supplement)
                dwarf_setalt(inlines->sections->dwarf, inlines->supplement->dwarf);
        inlines_read_aranges(inlines);
        return inlines;
}

void inlines_free(Inlines *inlines) {
        if (!inlines)
                return;
        TABLE_FOREACH(Ranges, ranges, &inlines->functions)
                array_deinit(ranges);
        table_deinit(&inlines->functions);
        table_deinit(&inlines->listed);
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

/* libdw reaches a unit only by way of all those before it, and would leave a page of each mapped. So they are walked
 * here, up to the one at `goal`; and those that .debug_aranges lacks, as it does all of clang's, are added on the way.
 */
static void inlines_walk_units(Inlines *inlines, Dwarf_Off goal, uint64_t deadline_ns) {
        size_t n_before = inlines->units.n;
        Dwarf_Die unit;

        while (inlines->walked_end <= goal && clock_now_ns(CLOCK_MONOTONIC) < deadline_ns) {
                if (inlines->n_walked++ == UNITS_MAX ||
                    dwarf_get_units(inlines->sections->dwarf, inlines->walked, &inlines->walked, NULL, NULL, &unit,
                                    NULL) != 0) {
                        inlines->walk_ended = true;
                        break;
                }
                if (!unit.addr)
                        continue;

                Dwarf_Off header = dwarf_dieoffset(&unit) - dwarf_cuoffset(&unit);
                if (!table_get(&inlines->listed, &header))
                        ranges_add_die(&inlines->units, &unit, header);
                inlines->walked_end = header + 1;
                inlines_pass(inlines, &unit);
        }
        if (inlines->units.n > n_before)
                array_sort(&inlines->units, range_compare);
}

/* 1, 0 or -EAGAIN. */
static int inlines_find_unit(Inlines *inlines, uint64_t address, Dwarf_Die *ret_unit) {
        uint64_t deadline_ns = clock_now_ns(CLOCK_MONOTONIC) + SLICE_NS;
        Dwarf *dwarf = inlines->sections->dwarf;
        const Range *range;
        size_t header_size;
        Dwarf_Off next;

        while (!(range = ranges_find(&inlines->units, address)) || range->offset >= inlines->walked_end) {
                if (inlines->walk_ended)
                        return 0;
                if (clock_now_ns(CLOCK_MONOTONIC) >= deadline_ns)
                        return -EAGAIN;
                inlines_walk_units(inlines, range ? range->offset : UINT64_MAX, deadline_ns);
        }
        return dwarf_nextcu(dwarf, range->offset, &next, &header_size, NULL, NULL, NULL) == 0 &&
               dwarf_offdie(dwarf, range->offset + header_size, ret_unit);
}

/* Functions lie in namespaces, in classes, and in the classes that are local to other functions. */
static void inlines_gather_functions(Inlines *inlines, Dwarf_Die *parent, unsigned depth, Ranges *functions) {
        Dwarf_Die die;

        if (depth == NESTING_MAX || dwarf_child(parent, &die) != 0)
                return;
        do {
                int tag = dwarf_tag(&die);

                if (tag == DW_TAG_subprogram)
                        ranges_add_die(functions, &die, dwarf_dieoffset(&die));
                if (tag != DW_TAG_inlined_subroutine && tag != DW_TAG_enumeration_type)
                        inlines_gather_functions(inlines, &die, depth + 1, functions);
                inlines_pass(inlines, &die);
        } while (dwarf_siblingof(&die, &die) == 0);
}

static bool inlines_find_function(Inlines *inlines, Dwarf_Die *unit, uint64_t address, Dwarf_Die *ret_function) {
        Dwarf_Off key = dwarf_dieoffset(unit);
        Ranges *functions = table_get(&inlines->functions, &key);

        if (!functions) {
                functions = table_put(&inlines->functions, &key);
                inlines_gather_functions(inlines, unit, 0, functions);
                array_sort(functions, range_compare);
        }

        const Range *range = ranges_find(functions, address);
        return range && dwarf_offdie(inlines->sections->dwarf, range->offset, ret_function);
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

/* libdw looks in the wrong file for DWARF 5's references to a supplement. */
static bool die_follow(Dwarf_Attribute *reference, Dwarf_Die *die) {
        if (dwarf_whatform(reference) != DW_FORM_ref_sup4)
                return dwarf_formref_die(reference, die);
        return dwarf_offdie(dwarf_getalt(dwarf_cu_getdwarf(reference->cu)),
                            cursor_peek(cursor_make(reference->valp, 4), 0, 4), die);
}

/* As dwarf_attr_integrate(), by way of die_follow(). */
static const char *die_string(const Dwarf_Die *start, unsigned name) {
        Dwarf_Attribute attribute;
        Dwarf_Die die = *start;

        for (unsigned n = 0; n < REFERENCES_MAX; n++) {
                if (dwarf_attr(&die, name, &attribute))
                        return dwarf_formstring(&attribute);
                if ((!dwarf_attr(&die, DW_AT_abstract_origin, &attribute) &&
                     !dwarf_attr(&die, DW_AT_specification, &attribute)) ||
                    !die_follow(&attribute, &die))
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

        int r = inlines->sections ? inlines_find_unit(inlines, address, &unit) : 0;
        if (r <= 0)
                return r;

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
