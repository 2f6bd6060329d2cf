/* The page: the files of data/page/ and one JSON object, which has these keys.
 *
 *   title, facts, warnings   for the top of the page. A fact is [label, text], a warning [message, fix]
 *   unnamed                  the warnings about frames with no name and stacks with no root
 *   measure, palette         the instrument's words for an amount ("asleep"), and the name of its colours
 *   is_gauge, is_wait        a range has its last reading, not the sum; an amount is counted where it ends
 *   unit, divisors           a value, over its side's divisor, is in this unit
 *   samples                  how many each side has
 *   compares, significant    whether it is a diff, and whether its total has changed
 *   unfolded, with_rest      whether the page opens with folded frames, and with rest, shown
 *   functions                name, module, path, kind, unnamed, description; self_significant, total_significant
 *   frames                   [function, whether it is folded], and with --lines the file and the line
 *   stacks                   [how many frames it shares with the stack above it, the others...]; the first is a program
 *   cells                    stack, step, thread, value, stack, ... In a diff the step is the side
 *
 * A diff has none of these:
 *
 *   start, utc_offset        Unix time, from which the others count, and the zone's offset. All are in seconds
 *   steps                    [start, end, the time sampled]
 *   threads                  [program, TID, name]; none without single samples
 *   marks                    ["kill" or "throttled", start, end, text, more text] */
#pragma once

#include "client/analysis/flat-stacks.h"
#include "client/formats/format.h"

/* `names` are the sides of the diff, as they were typed. With no diff, both are NULL and only AFTER has a profile. */
void html_write(const Dump sides[SIDES], const char *const *names, const Diff *diff, FILE *file);

/* Its parts. */
void html_write_header(JsonWriter *json, const Dump sides[SIDES], const char *const *names);
void html_write_timeline(JsonWriter *json, const Dump *side, const FlatStacks *flat);
void html_write_sides(JsonWriter *json, const Dump sides[SIDES], const FlatStacks *flat);
void html_write_marks(JsonWriter *json, const Dump *side, uint64_t origin_ns, size_t max_steps);
