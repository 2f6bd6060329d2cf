/* Times and ranges as people type them. Results are Unix nanoseconds, never 0; the zone is the local one unless the
 * text names another.
 *
 * A failure's code is "bad-time", "ambiguous-time", "empty-range" or "reversed-range". Its message quotes the text and
 * says what to type instead; the caller, who knows the source, adds what range is held. */
#pragma once

#include <stdint.h>

#include "proto/base/error.h"

#define TIME_TEXT_MAX_BYTES 40
#define RANGE_TEXT_MAX_BYTES (2 * TIME_TEXT_MAX_BYTES + 4)

typedef struct TimeRange {
        uint64_t since_ns, until_ns; /* 0 is open */
} TimeRange;

/* "03:00" (the latest one), "yesterday 14:30", "2026-03-01 03:00", ISO 8601, "-2h", "an hour ago", Unix time, and
 * what `date`, journalctl and logs print. Either end may be NULL. They are read together, as an end with no date takes
 * its day from the other one. */
int time_range_from_ends(const char *since, const char *until, uint64_t now_ns, TimeRange *ret, Error *error);
/* The same for a saved profile: a time of day is the one that is nearest to what it holds. */
int time_range_near(const char *since, const char *until, uint64_t now_ns, TimeRange held, TimeRange *ret,
                    Error *error);
/* "SINCE..UNTIL", where one end may be left out. */
int time_range_parse(const char *text, uint64_t now_ns, TimeRange *ret, Error *error);

/* "2026-03-01 03:00:00", in local time. Returns `buffer`. */
const char *time_format(uint64_t time_ns, char buffer[static TIME_TEXT_MAX_BYTES]);
/* The same with thousandths of a second. */
const char *time_format_fraction(uint64_t time_ns, char buffer[static TIME_TEXT_MAX_BYTES]);
/* "START to END", with their fractions if it is short. */
const char *time_range_format(uint64_t start_ns, uint64_t end_ns, char buffer[static RANGE_TEXT_MAX_BYTES]);
