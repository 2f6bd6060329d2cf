#include "proto/base/parse.h"

#include <ctype.h>
#include <strings.h>

#include "proto/base/clock.h"
#include "proto/base/macro.h"

#define DAY_NS (86400 * NS_PER_SEC)

typedef struct Unit {
        const char *names; /* each between spaces, in any case */
        uint64_t factor;
} Unit;

static const Unit time_units[] = {
        { " ns ", 1 },
        { " us usec ", NS_PER_USEC },
        { " ms msec msecs millisecond milliseconds ", NS_PER_MSEC },
        { " s sec secs second seconds ", NS_PER_SEC },
        { " m min mins minute minutes ", 60 * NS_PER_SEC },
        { " h hr hrs hour hours ", 3600 * NS_PER_SEC },
        { " d day days ", DAY_NS },
        { " w wk week weeks ", 7 * DAY_NS },
        {},
};

static const Unit size_units[] = {
        { " B byte bytes ", 1 },
        { " K KB Ki KiB ", KIB },
        { " M MB Mi MiB ", MIB },
        { " G GB Gi GiB ", 1024 * MIB },
        { " T TB Ti TiB ", UINT64_C(1) << 40 },
        {},
};

static int take_digits(const char **text, uint64_t *ret) {
        if (!isdigit((unsigned char) **text))
                return -EINVAL;
        for (*ret = 0; isdigit((unsigned char) **text); (*text)++)
                if (__builtin_mul_overflow(*ret, 10, ret) || __builtin_add_overflow(*ret, **text - '0', ret))
                        return -ERANGE;
        return 0;
}

/* Returns 0 for an unknown unit. */
static uint64_t take_unit(const char **text, const Unit *units, uint64_t bare_factor) {
        char word[16];
        int n = 0;

        *text += strspn(*text, " ");
        if (!**text)
                return bare_factor;
        while (n < 13 && isalpha((unsigned char) (*text)[n]))
                n++;
        snprintf(word, sizeof(word), " %.*s ", n, *text);
        *text += n;
        for (; units->names; units++)
                if (strcasestr(units->names, word))
                        return units->factor;
        return 0;
}

/* Not strtod(): that follows the locale, and takes "nan", signs and hexadecimal. */
static int take_quantity(const char **text, const Unit *units, uint64_t bare_factor, uint64_t *ret) {
        uint64_t whole = 0, fraction = 0, divisor = 1, factor;
        int r;

        if (**text != '.') {
                r = take_digits(text, &whole);
                if (r < 0)
                        return r;
        }
        if (**text == '.') {
                if (!isdigit((unsigned char) *++*text))
                        return -EINVAL;
                for (; isdigit((unsigned char) **text); (*text)++)
                        if (divisor < NS_PER_SEC) {
                                fraction = fraction * 10 + (uint64_t) (**text - '0');
                                divisor *= 10;
                        }
        }
        factor = take_unit(text, units, bare_factor);
        if (factor == 0)
                return -EINVAL;

        unsigned __int128 value = (unsigned __int128) whole * factor + (unsigned __int128) fraction * factor / divisor;
        if (value > INT64_MAX)
                return -ERANGE;
        *ret = (uint64_t) value;
        return 0;
}

int parse_number(const char *text, uint64_t min, uint64_t max, uint64_t *ret) {
        uint64_t value;
        int r;

        r = take_digits(&text, &value);
        if (r < 0)
                return r;
        if (*text)
                return -EINVAL;
        if (value < min || value > max)
                return -ERANGE;
        *ret = value;
        return 0;
}

int parse_duration(const char *text, uint64_t *ret_ns) {
        uint64_t total = 0, bare_factor = NS_PER_SEC, part;
        int r;

        do {
                r = take_quantity(&text, time_units, EXCHANGE(bare_factor, 0), &part);
                if (r < 0)
                        return r;
                total += part;
                if (total > 36525 * DAY_NS)
                        return -ERANGE;
                text += strspn(text, " ");
                text += strncasecmp(text, "and ", strlen("and ")) == 0 && text[strlen("and ")] ? strlen("and ") : 0;
        } while (*text);
        *ret_ns = total;
        return 0;
}

int parse_size(const char *text, uint64_t *ret_bytes) {
        uint64_t size;
        int r;

        r = take_quantity(&text, size_units, 1, &size);
        if (r < 0)
                return r;
        if (*text)
                return -EINVAL;
        *ret_bytes = size;
        return 0;
}

int parse_boolean(const char *text, bool *ret) {
        static const char *const words[] = { "no", "yes", "false", "true", "off", "on", "0", "1" };

        for (size_t i = 0; i < ELEMENTSOF(words); i++)
                if (strcasecmp(text, words[i]) == 0) {
                        *ret = i % 2;
                        return 0;
                }
        return -EINVAL;
}

int parse_cpu_list(const char *text, CpuList *cpus) {
        do {
                uint64_t first, last;
                int r;

                r = take_digits(&text, &first);
                if (r < 0)
                        return r;
                last = first;
                if (*text == '-') {
                        text++;
                        r = take_digits(&text, &last);
                        if (r < 0)
                                return r;
                }
                if (last < first || (*text && *text != ','))
                        return -EINVAL;
                if (last >= CPUS_MAX || cpus->n + last - first >= CPUS_MAX)
                        return -ERANGE;
                for (uint64_t cpu = first; cpu <= last; cpu++)
                        array_push(cpus, (uint32_t) cpu);
        } while (*text++);
        return 0;
}
