#include "client/base/times.h"

#include <string.h>

#include "client/base/time-syntax.h"
#include "proto/base/clock.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

#define DAY_SECONDS 86400
#define SHORT_RANGE_NS (10 * NS_PER_SEC)
/* 23:50..00:10 crosses midnight, while 03:10..03:00 is a mistake. This is the longest range that crosses it. */
#define OVERNIGHT_MAX_NS (NS_PER_SEC * 12 * 3600)

static long zone_seconds_at(time_t seconds) {
        return local_fields((uint64_t) MAX(seconds, 0) * NS_PER_SEC).tm_gmtoff;
}

static const char *zone_format(long seconds, char buffer[static TIME_TEXT_MAX_BYTES]) {
        snprintf(buffer, TIME_TEXT_MAX_BYTES, "%c%02ld:%02ld", seconds < 0 ? '-' : '+', labs(seconds) / 3600,
                 labs(seconds) / 60 % 60);
        return buffer;
}

/* Not mktime(): where the clocks change, that silently picks one of two times. `ret_ns` is set on failure too, to
 * within the size of the change. */
static int parsed_resolve(const ParsedTime *parsed, uint64_t *ret_ns, Error *error) {
        if (parsed->kind == PARSED_INSTANT) {
                *ret_ns = parsed->ns;
                return 0;
        }

        struct tm fields = parsed->fields;
        time_t wall = timegm(&fields);
        long before = parsed->has_zone ? parsed->zone_seconds : zone_seconds_at(wall - DAY_SECONDS);
        long after = parsed->has_zone ? parsed->zone_seconds : zone_seconds_at(wall + DAY_SECONDS);
        bool fits_before = before == after || zone_seconds_at(wall - before) == before;
        bool fits_after = before != after && zone_seconds_at(wall - after) == after;
        time_t seconds = wall - (fits_after ? after : before);
        char first[TIME_TEXT_MAX_BYTES], second[TIME_TEXT_MAX_BYTES];

        *ret_ns = seconds > 0 ? (uint64_t) seconds * NS_PER_SEC + parsed->ns : 1;
        if (fits_before && fits_after)
                return error_set(error, EINVAL, "ambiguous-time",
                                 "'%.64s' is ambiguous, as the clocks went back then: add %s for the first or %s for "
                                 "the second",
                                 parsed->text, zone_format(before, first), zone_format(after, second));
        if (!fits_before && !fits_after)
                return error_set(error, EINVAL, "bad-time",
                                 "'%.64s' never came, as the clocks went forward then: give a time before or after it",
                                 parsed->text);
        return 0;
}

/* Gives a time of day the date on which it is last at or before `limit_ns`. */
static void parsed_pick_day(ParsedTime *parsed, uint64_t limit_ns) {
        uint64_t time_ns = UINT64_MAX;
        Error ignored;

        for (int days = 2; parsed->kind == PARSED_TIME_OF_DAY && time_ns > limit_ns && days >= -2; days--) {
                parsed_set_day(parsed, limit_ns, days);
                (void) parsed_resolve(parsed, &time_ns, &ignored);
        }
}

/* A time of day at the end is on the day of the start, or early on the next. */
static void pick_end_day(ParsedTime *end, const ParsedTime *start, uint64_t start_ns, uint64_t now_ns) {
        uint64_t limit_ns = start_ns + OVERNIGHT_MAX_NS, end_ns;
        Error ignored;

        if (end->kind != PARSED_TIME_OF_DAY)
                return;
        if (start->kind == PARSED_INSTANT)
                limit_ns = MAX(limit_ns, now_ns);
        else {
                parsed_set_day(end, start_ns, 0);
                (void) parsed_resolve(end, &end_ns, &ignored);
                limit_ns = MAX(limit_ns, end_ns);
        }
        parsed_pick_day(end, limit_ns);
}

static int range_check(const TimeRange *range, uint64_t now_ns, Error *error) {
        char since[TIME_TEXT_MAX_BYTES], until[TIME_TEXT_MAX_BYTES];

        time_format(range->since_ns, since);
        if (range->until_ns && range->until_ns < range->since_ns)
                return error_set(error, ERANGE, "reversed-range",
                                 "the range is reversed: it starts at %s and ends earlier, at %s", since,
                                 time_format(range->until_ns, until));
        if (range->until_ns && range->until_ns == range->since_ns)
                return error_set(error, ERANGE, "empty-range", "the range is empty: it starts and ends at %s", since);
        if (!range->until_ns && range->since_ns >= now_ns)
                return error_set(error, ERANGE, "empty-range",
                                 "the range is empty: it starts at %s, which is not in the past", since);
        return 0;
}

/* A time of day with no date is the last one up to `latest_ns`. */
static int range_read(const char *since, const char *until, uint64_t now_ns, uint64_t latest_ns, TimeRange *ret,
                      Error *error) {
        ParsedTime start = {}, end = {};
        TimeRange range = {};
        uint64_t limit_ns = latest_ns;
        int r;

        r = since ? parsed_read(since, now_ns, &start, error) : 0;
        if (r < 0)
                return r;
        r = until ? parsed_read(until, now_ns, &end, error) : 0;
        if (r < 0)
                return r;

        /* "03:00..2026-03-01 04:00" is an hour; so is "05:00..2026-03-01 04:00", but reversed. */
        if (end.kind == PARSED_DATE && parsed_resolve(&end, &limit_ns, error) >= 0)
                limit_ns = MIN(limit_ns + OVERNIGHT_MAX_NS, now_ns);
        parsed_pick_day(&start, limit_ns);
        r = parsed_resolve(&start, &range.since_ns, error);
        if (r < 0)
                return r;

        pick_end_day(&end, &start, since ? range.since_ns : latest_ns - OVERNIGHT_MAX_NS, latest_ns);
        r = parsed_resolve(&end, &range.until_ns, error);
        if (r < 0)
                return r;

        *ret = range;
        return range_check(&range, now_ns, error);
}

int time_range_from_ends(const char *since, const char *until, uint64_t now_ns, TimeRange *ret, Error *error) {
        return range_read(since, until, now_ns, now_ns, ret, error);
}

int time_range_near(const char *since, const char *until, uint64_t now_ns, TimeRange held, TimeRange *ret,
                    Error *error) {
        uint64_t day_ns = DAY_SECONDS * NS_PER_SEC,
                 margin_ns = (day_ns - MIN(held.until_ns - held.since_ns, day_ns)) / 2;

        return range_read(since, until, now_ns, CLAMP(MIN(held.until_ns, now_ns) + margin_ns, day_ns, now_ns), ret,
                          error);
}

int time_range_parse(const char *text, uint64_t now_ns, TimeRange *ret, Error *error) {
        const char *dots = strstr(text, "..");

        if (!dots || strcmp(text, "..") == 0)
                return error_set(error, EINVAL, "bad-time", "'%.64s' is not a range: write it as 03:00..03:10", text);

        _cleanup_free_ char *since = memory_copy(text, (size_t) (dots - text));
        return time_range_from_ends(*since ? since : NULL, dots[2] ? dots + 2 : NULL, now_ns, ret, error);
}

const char *time_format(uint64_t time_ns, char buffer[static TIME_TEXT_MAX_BYTES]) {
        struct tm fields = local_fields(time_ns);

        strftime(buffer, TIME_TEXT_MAX_BYTES, "%Y-%m-%d %H:%M:%S", &fields);
        return buffer;
}

const char *time_format_fraction(uint64_t time_ns, char buffer[static TIME_TEXT_MAX_BYTES]) {
        size_t length = strlen(time_format(time_ns, buffer));

        snprintf(buffer + length, TIME_TEXT_MAX_BYTES - length, ".%03u",
                 (unsigned) (time_ns % NS_PER_SEC / NS_PER_MSEC));
        return buffer;
}

const char *time_range_format(uint64_t start_ns, uint64_t end_ns, char buffer[static RANGE_TEXT_MAX_BYTES]) {
        bool is_short = end_ns - start_ns < SHORT_RANGE_NS && (start_ns % NS_PER_SEC || end_ns % NS_PER_SEC);
        __auto_type format = is_short ? time_format_fraction : time_format;
        char start[TIME_TEXT_MAX_BYTES], end[TIME_TEXT_MAX_BYTES];

        snprintf(buffer, RANGE_TEXT_MAX_BYTES, "%s to %s", format(start_ns, start), format(end_ns, end));
        return buffer;
}
