#include "client/commands/stat/metrics.h"

#include <strings.h>

#include "proto/base/macro.h"

/* `event` divided by `base`, both with the same modifiers. */
static const struct {
        const char *event, *base;
        double factor;
        const char *unit;
} ratios[] = {
        { "instructions", "cycles", 1, "instructions per cycle" },
        { "cycles", "task-clock", 1e-6, "GHz" },
        { "cycles", "cpu-clock", 1e-6, "GHz" },
        { "stalled-cycles-frontend", "cycles", 100, "% of cycles" },
        { "stalled-cycles-backend", "cycles", 100, "% of cycles" },
        { "branch-misses", "branches", 100, "% of branches" },
        { "cache-misses", "cache-references", 100, "% of cache references" },
        { "L1-dcache-load-misses", "L1-dcache-loads", 100, "% of L1 data loads" },
        { "L1-icache-load-misses", "L1-icache-loads", 100, "% of L1 instruction loads" },
        { "LLC-load-misses", "LLC-loads", 100, "% of last-level loads" },
        { "dTLB-load-misses", "dTLB-loads", 100, "% of data TLB loads" },
        { "iTLB-load-misses", "iTLB-loads", 100, "% of instruction TLB loads" },
};

static const char *modifiers_of(const Count *count) {
        return strchrnul(count->event, ':');
}

static bool count_is(const Count *count, const char *name) {
        size_t n = (size_t) (modifiers_of(count) - count->event);
        const char *alias = strcmp(name, "cycles") == 0     ? "cpu-cycles"
                            : strcmp(name, "branches") == 0 ? "branch-instructions"
                                                            : name;

        return (strlen(name) == n && strncasecmp(count->event, name, n) == 0) ||
               (strlen(alias) == n && strncasecmp(count->event, alias, n) == 0);
}

static bool is_clock(const Count *count) {
        return strcmp(count->unit, "msec") == 0;
}

/* 0 if it was not counted. */
static double base_value(const Counts *counts, const Count *count, const char *name) {
        ARRAY_FOREACH(base, &counts->list)
                if (base->cpu == count->cpu && count_is(base, name) && count_is_known(base) &&
                    (is_clock(base) || strcmp(modifiers_of(base), modifiers_of(count)) == 0))
                        return base->value.mean;
        return 0;
}

static Metric rate_of(double per_second) {
        static const char *const units[] = { "/sec", "K/sec", "M/sec", "G/sec" };
        size_t power = 0;

        for (; per_second >= 1000 && power + 1 < ELEMENTSOF(units); power++)
                per_second /= 1000;
        return (Metric){ per_second, units[power] };
}

Metric metric_of(const Counts *counts, const Count *count) {
        double value = count->value.mean, base;

        if (!count_is_known(count))
                return (Metric){};
        if (is_clock(count))
                return counts->seconds.mean > 0 ? (Metric){ value / 1000 / counts->seconds.mean, "CPUs utilized" }
                                                : (Metric){};
        for (size_t i = 0; i < ELEMENTSOF(ratios); i++)
                if (count_is(count, ratios[i].event) && (base = base_value(counts, count, ratios[i].base)) > 0)
                        return (Metric){ ratios[i].factor * value / base, ratios[i].unit };

        base = MAX(base_value(counts, count, "task-clock"), base_value(counts, count, "cpu-clock"));
        return base > 0 ? rate_of(value / (base / 1000)) : (Metric){};
}
