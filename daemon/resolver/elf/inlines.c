#include "daemon/resolver/elf/inlines.h"

typedef bool DieTest(const Unit *unit, Dwarf_Die *die, uint64_t address);

static bool die_is_inlined_at(const Unit *unit, Dwarf_Die *die, uint64_t address) {
        _cleanup_(array_cleanup) Ranges ranges = {};

        if (dwarf_tag(die) == DW_TAG_inlined_subroutine)
                ranges_add_die(&ranges, die, &unit->tables, 0);
        ARRAY_FOREACH(range, &ranges)
                if (range->start <= address && address < range->end)
                        return true;
        return false;
}

static bool die_returns_to(const Unit *unit, Dwarf_Die *die, uint64_t address) {
        int tag = dwarf_tag(die);

        return (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site) &&
               die_address(die, tag == DW_TAG_call_site ? DW_AT_call_return_pc : DW_AT_low_pc, &unit->tables) ==
                       address;
}

/* The first entry within `scope` that passes the test, through any blocks between. */
static bool scope_find(const Unit *unit, Dwarf_Die *scope, DieTest *test, uint64_t address, unsigned depth,
                       Dwarf_Die *ret_found) {
        Dwarf_Die die;

        if (depth == DIE_NESTING_MAX || dwarf_child(scope, &die) != 0)
                return false;
        do {
                int tag = dwarf_tag(&die);

                if (test(unit, &die, address)) {
                        *ret_found = die;
                        return true;
                }
                if ((tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block) &&
                    scope_find(unit, &die, test, address, depth + 1, ret_found))
                        return true;
        } while (dwarf_siblingof(&die, &die) == 0);
        return false;
}

static void frame_set_function(NamedFrame *frame, Unit *unit, Dwarf_Die *die) {
        frame->name = die_function_name(die);
        frame->function = unit_describe(unit, die);
        frame->start_line = frame->function.line;
}

static void frame_set_call_site(NamedFrame *frame, Unit *unit, Dwarf_Die *call) {
        Dwarf_Files *files;

        if (dwarf_getsrcfiles(&unit->root, &files, NULL) != 0)
                return;
        frame->file = dwarf_filesrc(files, die_number(call, DW_AT_call_file), NULL, NULL);
        frame->line = (uint32_t) die_number(call, DW_AT_call_line);
}

static void frame_set_line(NamedFrame *frame, Unit *unit, uint64_t address) {
        Dwarf_Line *line = dwarf_getsrc_die(&unit->root, address);
        int number;

        if (!line || dwarf_lineno(line, &number) != 0)
                return;
        frame->file = dwarf_linesrc(line, NULL, NULL);
        frame->line = (uint32_t) number;
}

size_t inlines_find(Unit *unit, uint64_t address, bool with_lines, NamedFrame ret_frames[NAME_FRAMES_MAX]) {
        NamedFrame inwards[NAME_FRAMES_MAX] = {};
        Dwarf_Die scope, call;
        size_t n = 1;

        bool in_function = unit_find_function(unit, address, &scope);
        if (in_function)
                frame_set_function(&inwards[0], unit, &scope);

        /* Of too many calls, the last place goes to the innermost. One whose name is missing is left out. */
        for (; in_function && scope_find(unit, &scope, die_is_inlined_at, address, 0, &call); scope = call) {
                if (!die_function_name(&call))
                        continue;
                if (n < NAME_FRAMES_MAX && with_lines)
                        frame_set_call_site(&inwards[n - 1], unit, &call);
                n += n < NAME_FRAMES_MAX;
                frame_set_function(&inwards[n - 1], unit, &call);
        }
        if (with_lines)
                frame_set_line(&inwards[n - 1], unit, address);

        for (size_t i = 0; i < n; i++) {
                ret_frames[i] = inwards[n - 1 - i];
                ret_frames[i].directory = die_string(&unit->root, DW_AT_comp_dir);
        }
        return n;
}

/* GCC puts a call's entry in the inlined call that holds it, and clang in the function. */
const char *inlines_find_callee(Unit *unit, uint64_t return_address) {
        Dwarf_Die scope, found;

        if (!unit_find_function(unit, return_address - 1, &scope))
                return NULL;
        while (!scope_find(unit, &scope, die_returns_to, return_address, 0, &found))
                if (!scope_find(unit, &scope, die_is_inlined_at, return_address - 1, 0, &scope))
                        return NULL;
        return die_follow(&found, DW_AT_call_origin) || die_follow_origin(&found) ? die_function_name(&found) : NULL;
}
