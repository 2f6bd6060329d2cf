#include "daemon/resolver/elf/units.h"

#include "proto/base/clock.h"
#include "proto/base/memory.h"

/* libdw keeps a kilobyte for each. */
#define UNITS_MAX 40000
/* Pages are dropped after going this far through .debug_info. */
#define STRIDE_BYTES (4 * MIB)

struct Units {
        UnitSources sources;
        Ranges ranges;            /* each with the offset of its unit's header */
        Table read;               /* such an offset → Unit * */
        Table listed;             /* those in .debug_aranges */
        ARRAY(Dwarf_Off) headers; /* those walked so far */
        Dwarf_CU *walked;
        Dwarf_Off walked_end;
        size_t n_walked;
        bool walk_ended;
        Dwarf_Off dropped_at;
};

/* dwarf_getaranges() would read the header of every unit. */
static void units_read_aranges(Units *units) {
        Cursor aranges = image_section_bytes(units->sources.sections->image, ".debug_aranges");

        for (uint64_t size; units->listed.n < UNITS_MAX && (size = cursor_unsigned(&aranges, 4)) > 0;) {
                Cursor set = cursor_slice(aranges, 0, size);
                uint64_t unit = cursor_peek(set, 2, 4), word_size = cursor_peek(set, 6, 1);

                cursor_skip(&aranges, size);
                table_put(&units->listed, &unit);
                for (cursor_skip(&set, 12); set.left > 0 && (word_size == 4 || word_size == 8);) {
                        uint64_t start = cursor_unsigned(&set, word_size);

                        ranges_add(&units->ranges, start, start + cursor_unsigned(&set, word_size), unit);
                }
        }
        ranges_sort(&units->ranges);
}

/* What is too large to inflate with its lines may not be without them. */
static Sections *sections_for_units(const Image *image) {
        return sections_new(image, SECTIONS_INLINES | SECTIONS_LINES) ?: sections_new(image, SECTIONS_INLINES);
}

static void units_init(Units *units, UnitSources sources) {
        *units = (Units){ sources, .read = TABLE_INIT(Dwarf_Off, Unit *), .listed = TABLE_INIT(Dwarf_Off, bool),
                          .walk_ended = !sources.sections };
        if (!sources.sections)
                return;
        if (sources.supplement)
                dwarf_setalt(sources.sections->dwarf, sources.supplement->dwarf);
        units_read_aranges(units);
}

Units *units_new(const Image *image, const Image *supplement, SplitFiles *split_files) {
        Sections *sections = sections_for_units(image);
        Units *units = memory_new(Units, 1);

        units_init(units, (UnitSources){ sections, sections && supplement ? sections_for_units(supplement) : NULL,
                                         split_files });
        return units;
}

static void units_clear(Units *units) {
        TABLE_FOREACH(Unit *, unit, &units->read)
                unit_free(*unit);
        table_deinit(&units->read);
        table_deinit(&units->listed);
        array_deinit(&units->ranges);
        array_deinit(&units->headers);
}

void units_forget(Units *units) {
        units_clear(units);
        sections_reopen(units->sources.sections);
        sections_reopen(units->sources.supplement);
        units_init(units, units->sources);
}

void units_free(Units *units) {
        if (!units)
                return;
        units_clear(units);
        sections_free(units->sources.sections);
        sections_free(units->sources.supplement);
        free(units);
}

void units_drop_pages(const Units *units) {
        if (!units || !units->sources.sections)
                return;
        image_drop_pages(units->sources.sections->image);
        if (units->sources.supplement)
                image_drop_pages(units->sources.supplement->image);
        TABLE_FOREACH(Unit *, unit, &units->read)
                if ((*unit)->split)
                        image_drop_pages((*unit)->split->image);
}

const UnitSources *units_sources(const Units *units) {
        return &units->sources;
}

/* libdw reaches a unit only by way of all those before it, and would leave a page of each mapped. So they are walked
 * here, up to the one at `goal`; and those that .debug_aranges lacks, as it does all of clang's, are added on the way.
 */
static void units_walk(Units *units, Dwarf_Off goal, uint64_t deadline_ns) {
        size_t n_before = units->ranges.n;
        Dwarf_Die root;

        while (!units->walk_ended && units->walked_end <= goal && clock_now_ns(CLOCK_MONOTONIC) < deadline_ns) {
                units->walk_ended =
                        units->n_walked++ == UNITS_MAX || dwarf_get_units(units->sources.sections->dwarf, units->walked,
                                                                          &units->walked, NULL, NULL, &root, NULL) != 0;
                if (units->walk_ended || !root.addr)
                        continue;

                Dwarf_Off header = dwarf_dieoffset(&root) - dwarf_cuoffset(&root);
                if (!table_get(&units->listed, &header))
                        ranges_add_die(&units->ranges, &root, &(SplitTables){}, header);
                array_push(&units->headers, header);
                units->walked_end = header + 1;
                if (header - units->dropped_at > STRIDE_BYTES) {
                        units->dropped_at = header;
                        units_drop_pages(units);
                }
        }
        if (units->ranges.n > n_before)
                ranges_sort(&units->ranges);
}

static bool units_root_at(const Units *units, Dwarf_Off header, Dwarf_Die *ret_root) {
        Dwarf *dwarf = units->sources.sections->dwarf;
        size_t header_size;
        Dwarf_Off next;

        return dwarf_nextcu(dwarf, header, &next, &header_size, NULL, NULL, NULL) == 0 &&
               dwarf_offdie(dwarf, header + header_size, ret_root);
}

int units_root(Units *units, size_t index, Dwarf_Die *ret_root) {
        units_walk(units, UINT64_MAX, clock_now_ns(CLOCK_MONOTONIC) + SLICE_NS);
        if (!units->walk_ended)
                return -EAGAIN;
        return index < units->headers.n && units_root_at(units, units->headers.items[index], ret_root);
}

int units_find(Units *units, uint64_t address, Unit **ret_unit) {
        uint64_t deadline_ns = clock_now_ns(CLOCK_MONOTONIC) + SLICE_NS, id;
        const Image *split_file;
        const CodeRange *range;
        Dwarf_Die root;

        while (!(range = ranges_find(&units->ranges, address)) || range->offset >= units->walked_end) {
                if (units->walk_ended)
                        return 0;
                if (clock_now_ns(CLOCK_MONOTONIC) >= deadline_ns)
                        return -EAGAIN;
                units_walk(units, range ? range->offset : UINT64_MAX, deadline_ns);
        }

        Unit **known = table_get(&units->read, &range->offset);
        if (known) {
                /* A split file may have been rewritten since. */
                *ret_unit = *known;
                return !(*known)->split || unit_find_split(&units->sources, &(*known)->root, &split_file, &id) > 0;
        }
        if (!units_root_at(units, range->offset, &root))
                return 0;
        if (unit_new(&units->sources, &root, ret_unit) < 0)
                return -EAGAIN;
        *(Unit **) table_put(&units->read, &range->offset) = *ret_unit;
        return 1;
}
