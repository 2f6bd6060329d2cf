#include "client/base/times.h"

#include <ctype.h>
#include <strings.h>

#include "proto/base/clock.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"
#include "proto/base/parse.h"
#include "proto/base/text.h"

#define DAY_SECONDS 86400
#define YEAR_MAX 2261 /* the last whose nanoseconds fit 63 bits */
/* 23:50..00:10 crosses midnight, while 03:10..03:00 is a mistake. This is the longest range that crosses it. */
#define OVERNIGHT_MAX_NS (NS_PER_SEC * 12 * 3600)

/* A time as typed, before its day and its zone are worked out. */
typedef struct ParsedTime {
        const char *text;
        enum {
                PARSED_INSTANT,
                PARSED_DATE,
                PARSED_TIME_OF_DAY
        } kind;
        uint64_t ns; /* the instant; else the fraction of a second */
        struct tm fields;
        bool has_zone;
        int zone_seconds; /* east of Greenwich */
} ParsedTime;

static bool take_word(const char **text, const char *word) {
        size_t n = strlen(word);

        if (strncasecmp(*text, word, n) != 0)
                return false;
        *text += n;
        return true;
}

static void skip_spaces(const char **text) {
        *text += strspn(*text, " ");
}

static bool take_number(const char **text, int min_digits, int max_digits, int max, int *ret) {
        int n = 0;

        for (*ret = 0; n < max_digits && isdigit((unsigned char) (*text)[n]); n++)
                *ret = *ret * 10 + (*text)[n] - '0';
        *text += n;
        return n >= min_digits && *ret <= max;
}

static uint64_t take_fraction(const char **text) {
        uint64_t ns = 0, unit = NS_PER_SEC;

        if ((**text == '.' || **text == ',') && isdigit((unsigned char) (*text)[1]))
                for ((*text)++; isdigit((unsigned char) **text); (*text)++)
                        ns += (unit /= 10) * (uint64_t) (**text - '0');
        return ns;
}

static struct tm local_fields(uint64_t time_ns) {
        time_t seconds = (time_t) (time_ns / NS_PER_SEC);
        struct tm fields = {};

        tzset();
        localtime_r(&seconds, &fields);
        return fields;
}

static void parsed_set_day(ParsedTime *parsed, uint64_t time_ns, int days_later) {
        struct tm day = local_fields(time_ns);

        parsed->fields.tm_year = day.tm_year;
        parsed->fields.tm_mon = day.tm_mon;
        parsed->fields.tm_mday = day.tm_mday + days_later;
}

/* 2026-03-01, or 20260301. */
static bool take_date(const char **text, struct tm *fields) {
        int year, month, day;

        if (!take_number(text, 4, 4, YEAR_MAX, &year))
                return false;
        bool dashes = take_word(text, "-");
        if (!take_number(text, 2 - dashes, 2, 12, &month) || dashes != take_word(text, "-") ||
            !take_number(text, 2 - dashes, 2, 31, &day))
                return false;

        *fields = (struct tm){ .tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day };
        timegm(fields);
        return fields->tm_mon == month - 1 && fields->tm_mday == day;
}

/* 3:00, 03:00:15.5 or 3pm; after the T of ISO 8601 also 030015 and 03. */
static bool take_clock(const char **text, bool iso, ParsedTime *parsed) {
        int *parts[] = { &parsed->fields.tm_hour, &parsed->fields.tm_min, &parsed->fields.tm_sec };
        size_t n = 1;

        if (!take_number(text, 1, 2, 24, parts[0]))
                return false;
        for (; n < ELEMENTSOF(parts) && (take_word(text, ":") || (iso && isdigit((unsigned char) **text))); n++)
                if (!take_number(text, 2, 2, 59, parts[n]))
                        return false;
        if (n == ELEMENTSOF(parts))
                parsed->ns = take_fraction(text);

        skip_spaces(text);
        bool afternoon = take_word(text, "pm");
        if (afternoon || take_word(text, "am")) {
                if (*parts[0] < 1 || *parts[0] > 12)
                        return false;
                *parts[0] = *parts[0] % 12 + (afternoon ? 12 : 0);
                return true;
        }
        return (n > 1 || iso) && (*parts[0] < 24 || (!*parts[1] && !*parts[2] && !parsed->ns));
}

/* Nothing, Z, UTC, +01, +0100 or +01:00. */
static bool take_zone(const char **text, ParsedTime *parsed) {
        int hours, minutes = 0;

        skip_spaces(text);
        parsed->has_zone = **text;
        if (!**text || take_word(text, "Z") || take_word(text, "UTC") || take_word(text, "GMT"))
                return true;

        bool west = take_word(text, "-");
        if ((!west && !take_word(text, "+")) || !take_number(text, 2, 2, 23, &hours))
                return false;
        if ((take_word(text, ":") || **text) && !take_number(text, 2, 2, 59, &minutes))
                return false;
        parsed->zone_seconds = (west ? -60 : 60) * (hours * 60 + minutes);
        return true;
}

static bool read_calendar(const char *text, uint64_t now_ns, ParsedTime *parsed) {
        bool iso = false;

        parsed->kind = PARSED_DATE;
        if (take_word(&text, "today"))
                parsed_set_day(parsed, now_ns, 0);
        else if (take_word(&text, "yesterday"))
                parsed_set_day(parsed, now_ns, -1);
        else if (strspn(text, "0123456789") < 4)
                parsed->kind = PARSED_TIME_OF_DAY;
        else if (take_date(&text, &parsed->fields))
                iso = take_word(&text, "T");
        else
                return false;

        if (parsed->kind == PARSED_DATE && !iso) {
                if (*text != ' ')
                        return !*text;
                skip_spaces(&text);
        }
        return take_clock(&text, iso, parsed) && take_zone(&text, parsed) && !*text;
}

/* "@1772334000", "now", "-2h", "2h ago" or "2h". Changes `text`. */
static bool read_instant(char *text, uint64_t now_ns, uint64_t *ret_ns) {
        const char *rest = text;
        uint64_t ns = 0;

        if (take_word(&rest, "@")) {
                char *end;

                if (!isdigit((unsigned char) *rest))
                        return false;
                uint64_t seconds = strtoull(rest, &end, 10);
                rest = end;
                *ret_ns = MAX(seconds * NS_PER_SEC + take_fraction(&rest), UINT64_C(1));
                return !*rest && seconds < INT64_MAX / NS_PER_SEC;
        }

        if (strcasecmp(text, "now") != 0) {
                if (text_ends_with(text, " ago"))
                        text[strlen(text) - strlen(" ago")] = 0;
                else if (!take_word(&rest, "now-"))
                        take_word(&rest, "-");
                if (parse_duration(rest, &ns) < 0)
                        return false;
        }
        *ret_ns = ns < now_ns ? now_ns - ns : 1;
        return true;
}

static int parsed_read(const char *text, uint64_t now_ns, ParsedTime *parsed, Error *error) {
        _cleanup_free_ char *trimmed = string_copy(text + strspn(text, " "));

        while (text_ends_with(trimmed, " "))
                trimmed[strlen(trimmed) - 1] = 0;

        *parsed = (ParsedTime){ .text = text };
        if (*trimmed && !trimmed[strspn(trimmed, "0123456789.")])
                return error_set(error, EINVAL, "ambiguous-time",
                                 "'%.64s' is ambiguous: write a time of day as 03:00, an age as -3h, a date as "
                                 "2026-03-01, and Unix seconds as @1772334000",
                                 text);
        if (isdigit((unsigned char) *trimmed) && strchr(trimmed, '/'))
                return error_set(error, EINVAL, "ambiguous-time",
                                 "'%.64s' is ambiguous: write a date as YEAR-MONTH-DAY, such as 2026-03-01", text);
        if (read_calendar(trimmed, now_ns, parsed))
                return 0;

        *parsed = (ParsedTime){ .text = text, .kind = PARSED_INSTANT };
        if (read_instant(trimmed, now_ns, &parsed->ns))
                return 0;
        return error_set(error, EINVAL, "bad-time",
                         "'%.64s' is not a time: write it as 03:00, yesterday 14:30, 2026-03-01 03:00, "
                         "2026-03-01T03:00:00Z, -2h, 10 min ago or @1772334000",
                         text);
}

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
