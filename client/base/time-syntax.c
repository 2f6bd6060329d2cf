#include "client/base/time-syntax.h"

#include <ctype.h>
#include <strings.h>

#include "proto/base/clock.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"
#include "proto/base/parse.h"
#include "proto/base/text.h"

#define DIGITS "0123456789"
#define DAY_NS (86400 * NS_PER_SEC)
#define YEAR_MAX 2261 /* the last whose nanoseconds fit 63 bits */
/* A date with no year is the latest one that is at most this far ahead. */
#define YEARLESS_AHEAD_NS (31 * DAY_NS)

/* The parts of a date and a time, which come in many orders. Each is 0 until it has been read. */
typedef struct Calendar {
        ParsedTime *parsed;
        uint64_t now_ns;
        int year, month, day, weekday; /* counted from 1 */
        bool has_clock, has_foreign_zone;
} Calendar;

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

struct tm local_fields(uint64_t time_ns) {
        time_t seconds = (time_t) (time_ns / NS_PER_SEC);
        struct tm fields = {};

        tzset();
        localtime_r(&seconds, &fields);
        return fields;
}

void parsed_set_day(ParsedTime *parsed, uint64_t time_ns, int days_later) {
        struct tm day = local_fields(time_ns);

        parsed->fields.tm_year = day.tm_year;
        parsed->fields.tm_mon = day.tm_mon;
        parsed->fields.tm_mday = day.tm_mday + days_later;
}

static size_t count_letters(const char *text) {
        size_t n = 0;

        while (isalpha((unsigned char) text[n]))
                n++;
        return n;
}

/* Returns the position of the next word among `names`, from 1; or 0. It may be cut to `min_letters`. */
static int take_name(const char **text, const char *names, size_t min_letters) {
        size_t n = count_letters(*text);

        for (int position = 1; *names && n > 0; position++) {
                size_t length = strcspn(names, " ");

                if ((n == length || (n < length && n >= min_letters)) && strncasecmp(*text, names, n) == 0) {
                        *text += n;
                        return position;
                }
                names += length + (names[length] == ' ');
        }
        return 0;
}

static void skip_one_of(const char **text, const char *marks) {
        *text += **text && strchr(marks, **text);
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

/* 2026-03-01, 2026/3/1 or 20260301. */
static bool take_date(const char **text, Calendar *calendar) {
        if (!take_number(text, 4, 4, YEAR_MAX, &calendar->year))
                return false;

        char mark[] = { isdigit((unsigned char) **text) ? 0 : **text, 0 };
        return take_word(text, mark) && take_number(text, *mark ? 1 : 2, 2, 12, &calendar->month) &&
               take_word(text, mark) && take_number(text, *mark ? 1 : 2, 2, 31, &calendar->day) && calendar->year &&
               calendar->month;
}

/* +01, +0100 or +01:00. */
static bool take_offset(const char **text, ParsedTime *parsed) {
        int sign = *(*text)++ == '-' ? -1 : 1, hours, minutes = 0;

        if (!take_number(text, 2, 2, 23, &hours) ||
            ((take_word(text, ":") || isdigit((unsigned char) **text)) && !take_number(text, 2, 2, 59, &minutes)))
                return false;
        parsed->zone_seconds = sign * 60 * (hours * 60 + minutes);
        return parsed->has_zone = true;
}

/* Names such as CST mean several zones, so only UTC and those that the local zone has in some season are known. */
static bool take_zone_name(const char **text, Calendar *calendar) {
        ParsedTime *parsed = calendar->parsed;
        size_t n = strspn(*text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");

        if (take_name(text, "z utc gmt", SIZE_MAX))
                return parsed->has_zone = true;
        for (uint64_t days = 0; days < 366 && !parsed->has_zone; days += 30) {
                struct tm then = local_fields(calendar->now_ns - MIN(calendar->now_ns, days * DAY_NS));

                if (take_name(text, then.tm_zone ?: "", SIZE_MAX)) {
                        parsed->zone_seconds = (int) then.tm_gmtoff;
                        return parsed->has_zone = true;
                }
        }
        *text += n;
        calendar->has_foreign_zone = n >= 3 && !parsed->has_zone;
        return n >= 3 && parsed->has_zone;
}

static bool take_numeric_part(const char **text, Calendar *calendar) {
        size_t n = strspn(*text, DIGITS);
        const char *rest = *text + n, *word = rest + strspn(rest, " ");

        if (n == 8 ||
            (n == 4 && *rest && strchr("-/.", *rest) && isdigit((unsigned char) rest[1]) && !calendar->month)) {
                if (calendar->year || calendar->month || calendar->day || !take_date(text, calendar))
                        return false;
                if (count_letters(*text) == 1 && take_word(text, "T"))
                        return !EXCHANGE(calendar->has_clock, true) && take_clock(text, true, calendar->parsed);
                return !isdigit((unsigned char) **text);
        }
        if (n <= 2 && (*rest == ':' || take_name(&word, "am pm", SIZE_MAX)))
                return !EXCHANGE(calendar->has_clock, true) && take_clock(text, false, calendar->parsed);

        int *part = n == 4 ? &calendar->year : &calendar->day;
        if (*part || (n > 2 && n != 4) || !take_number(text, 1, 4, YEAR_MAX, part))
                return false;
        take_name(text, "st nd rd th", SIZE_MAX);
        skip_one_of(text, n == 4 ? ":" : "-/.");
        return *part;
}

static bool take_part(const char **text, Calendar *calendar) {
        int n;

        if (isdigit((unsigned char) **text))
                return take_numeric_part(text, calendar);
        if ((n = take_name(text,
                           "january february march april may june july august september october november december",
                           3))) {
                skip_one_of(text, "-/.");
                return !EXCHANGE(calendar->month, n);
        }
        if ((n = take_name(text, "sunday monday tuesday wednesday thursday friday saturday", 3)))
                return !EXCHANGE(calendar->weekday, n);
        if ((n = take_name(text, "today yesterday", SIZE_MAX))) {
                calendar->parsed->kind = PARSED_DATE;
                parsed_set_day(calendar->parsed, calendar->now_ns, 1 - n);
                return true;
        }
        if ((n = take_name(text, "midnight noon", SIZE_MAX))) {
                calendar->parsed->fields.tm_hour = 12 * (n - 1);
                return !EXCHANGE(calendar->has_clock, true);
        }
        if (take_name(text, "at on", SIZE_MAX))
                return true;
        return calendar->has_clock &&
               (strchr("+-", **text) ? take_offset(text, calendar->parsed) : take_zone_name(text, calendar));
}

static bool calendar_set_date(const Calendar *calendar) {
        struct tm limit = local_fields(calendar->now_ns + YEARLESS_AHEAD_NS), *fields = &calendar->parsed->fields;
        struct tm date = { .tm_mon = calendar->month - 1, .tm_mday = calendar->day };
        bool is_ahead = (COMPARE(date.tm_mon, limit.tm_mon) ?: COMPARE(date.tm_mday, limit.tm_mday)) > 0;

        date.tm_year = calendar->year ? calendar->year - 1900 : limit.tm_year - is_ahead;
        timegm(&date);
        fields->tm_year = date.tm_year;
        fields->tm_mon = date.tm_mon;
        fields->tm_mday = date.tm_mday;
        return date.tm_mon == calendar->month - 1 && date.tm_mday == calendar->day;
}

static bool read_calendar(const char *text, Calendar *calendar) {
        ParsedTime *parsed = calendar->parsed;

        parsed->kind = PARSED_TIME_OF_DAY;
        while (*(text += strspn(text, " ,[]")))
                if (!take_part(&text, calendar))
                        return false;

        if (calendar->year || calendar->month || calendar->day)
                return EXCHANGE(parsed->kind, PARSED_DATE) != PARSED_DATE && calendar_set_date(calendar);
        if (calendar->weekday && EXCHANGE(parsed->kind, PARSED_DATE) != PARSED_DATE)
                parsed_set_day(parsed, calendar->now_ns,
                               -((local_fields(calendar->now_ns).tm_wday + 8 - calendar->weekday) % 7));
        return parsed->kind == PARSED_DATE || calendar->has_clock;
}

/* Seconds; or with 13, 16 or 19 digits, thousandths, millionths or billionths of them. Without an @, a shorter number
 * could be anything. */
static bool read_unix_time(const char *text, uint64_t *ret_ns) {
        bool is_marked = take_word(&text, "@");
        size_t n = strspn(text, DIGITS);
        uint64_t number = strtoull(text, NULL, 10), unit_ns = n == 19   ? 1
                                                              : n == 16 ? NS_PER_USEC
                                                              : n == 13 ? NS_PER_MSEC
                                                                        : NS_PER_SEC;

        if (n == 0 || (!is_marked && n != 10 && unit_ns == NS_PER_SEC) || number >= INT64_MAX / unit_ns)
                return false;
        text += n;
        *ret_ns = number * unit_ns + take_fraction(&text) / (NS_PER_SEC / unit_ns) ?: 1;
        return !*text;
}

/* "now", "-2h", "2h ago", "2h", "an hour ago" or "half an hour ago". Changes `text`. */
static bool read_age(char *text, uint64_t now_ns, uint64_t *ret_ns) {
        size_t length = strlen(text);
        const char *rest = text;
        uint64_t ns = 0;

        if (length > strlen(" ago") && strcasecmp(text + length - strlen(" ago"), " ago") == 0)
                text[length - strlen(" ago")] = 0;
        else if (take_word(&rest, "now") && !*rest)
                rest = "0";
        else if (skip_spaces(&rest), !take_word(&rest, "-") && rest != text)
                return false;
        skip_spaces(&rest);

        bool is_half = take_word(&rest, "half ");
        int count = take_name(&rest, "a an", SIZE_MAX)
                            ? 1
                            : take_name(&rest, "one two three four five six seven eight nine ten", SIZE_MAX);
        _cleanup_free_ char *duration = count ? string_format("%d%s", count, *rest ? rest : "?") : string_copy(rest);
        if (parse_duration(duration, &ns) < 0)
                return false;
        ns /= is_half ? 2 : 1;
        *ret_ns = ns < now_ns ? now_ns - ns : 1;
        return true;
}

/* Pasted text may end in a newline, and `date` puts a narrow no-break space before AM in some locales. */
static char *copy_with_plain_spaces(const char *text) {
        char *copy = memory_new(char, strlen(text) + 1), *end = copy;

        while (*text)
                if (!take_word(&text, "\u00a0") && !take_word(&text, "\u202f") &&
                    !(isspace((unsigned char) *text) && text++))
                        *end++ = *text++;
                else if (end > copy && end[-1] != ' ')
                        *end++ = ' ';
        if (end > copy && end[-1] == ' ')
                end[-1] = 0;
        return copy;
}

int parsed_read(const char *text, uint64_t now_ns, ParsedTime *parsed, Error *error) {
        _cleanup_free_ char *plain = copy_with_plain_spaces(text);
        Calendar calendar = { parsed, now_ns };

        *parsed = (ParsedTime){ .text = text };
        if (read_unix_time(plain, &parsed->ns))
                return 0;
        *parsed = (ParsedTime){ .text = text };
        if (*plain && !plain[strspn(plain, DIGITS ".")] && strchr(plain, '.') == strrchr(plain, '.'))
                return error_set(error, EINVAL, "ambiguous-time",
                                 "'%.64s' is ambiguous: write a time of day as 03:00, an age as -3h, a date as "
                                 "2026-03-01, and Unix seconds as @1772334000",
                                 text);
        if (read_calendar(plain, &calendar))
                return 0;
        if (calendar.has_foreign_zone)
                return error_set(error, EINVAL, "ambiguous-time",
                                 "'%.64s' names a zone that is not this machine's: write its offset, such as +01:00",
                                 text);
        if (strspn(plain, DIGITS) <= 2 && isdigit((unsigned char) *plain) &&
            strspn(plain, DIGITS "/.") >= strlen("1/2") &&
            (strchr(plain, '/') || strchr(plain, '.') != strrchr(plain, '.')))
                return error_set(error, EINVAL, "ambiguous-time",
                                 "'%.64s' is ambiguous: write a date as YEAR-MONTH-DAY, such as 2026-03-01", text);

        *parsed = (ParsedTime){ .text = text, .kind = PARSED_INSTANT };
        if (read_age(plain, now_ns, &parsed->ns))
                return 0;
        return error_set(error, EINVAL, "bad-time",
                         "'%.64s' is not a time: write it as 03:00, yesterday 14:30, 2026-03-01 03:00, "
                         "2026-03-01T03:00:00Z, -2h, 10 min ago or @1772334000",
                         text);
}
