#include "client/analysis/cost.h"

#include <inttypes.h>
#include <math.h>

#include "proto/base/clock.h"
#include "proto/base/memory.h"

Scale scale_of(const Profile *profile, EventId event) {
        const Event *row = profile_event(profile, event);
        ProfileTotals totals = profile_totals(profile, event);
        const char *unit = event ? profile_string(profile, row->unit) : "nanoseconds";

        return (Scale){
                .event = event ? profile_string(profile, row->name) : PROFILE_DEFAULT_EVENT,
                .unit = unit,
                .is_time = strcmp(unit, "nanoseconds") == 0,
                .busy = { totals.user + totals.kernel, totals.value },
                .covered_ns = totals.span.covered_ns,
        };
}

double scale_cores(const Scale *scale, Cost cost) {
        if (!scale->is_time)
                return NAN;
        return scale->covered_ns ? (double) cost.value / (double) scale->covered_ns : 0;
}

double scale_percent(const Scale *scale, Cost cost) {
        if (scale->busy.value)
                return 100 * (double) cost.value / (double) scale->busy.value;
        return scale->busy.samples ? 100 * (double) cost.samples / (double) scale->busy.samples : 0;
}

const char *amount_format(uint64_t value, const char *unit, char buffer[static AMOUNT_TEXT_MAX_BYTES]) {
        static const char *const multiples[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
        int power = value ? (63 - __builtin_clzll(value)) / 10 : 0;

        if (strcmp(unit, "nanoseconds") == 0)
                snprintf(buffer, AMOUNT_TEXT_MAX_BYTES, "%.2f s", ns_to_seconds(value));
        else if (strcmp(unit, "bytes") == 0)
                snprintf(buffer, AMOUNT_TEXT_MAX_BYTES, "%.*f %s", power > 0,
                         (double) value / (double) (UINT64_C(1) << 10 * power), multiples[power]);
        else
                snprintf(buffer, AMOUNT_TEXT_MAX_BYTES, "%" PRIu64, value);
        return buffer;
}

static int compare_symbol_costs(const void *left, const void *right) {
        const SymbolCost *a = left, *b = right;

        return cost_compare(a->self, b->self) ?: cost_compare(a->total, b->total) ?: COMPARE(a->symbol, b->symbol);
}

SymbolCosts symbol_costs(const Profile *profile, EventId event) {
        uint32_t end = profile_end(profile, ROW_SYMBOL);
        _cleanup_free_ SymbolCost *by_id = memory_new(SymbolCost, end);
        _cleanup_free_ const Sample **last_counted = memory_new(const Sample *, end);
        SymbolCosts costs = {};

        ARRAY_FOREACH(sample, &profile->samples) {
                const Stack stacks[] = { profile_stack(profile, sample->kernel_stack),
                                         profile_stack(profile, sample->user_stack) };

                if (sample->event != event)
                        continue;
                cost_add(&by_id[profile_frame(profile, profile_leaf(profile, sample))->symbol].self, sample);
                for (const Stack *stack = stacks; stack < stacks + ELEMENTSOF(stacks); stack++)
                        for (size_t i = 0; i < stack->n; i++) {
                                SymbolId id = profile_frame(profile, stack->frames[i])->symbol;

                                if (EXCHANGE(last_counted[id], sample) != sample)
                                        cost_add(&by_id[id].total, sample);
                        }
        }

        for (SymbolId id = 1; id < end; id++)
                if (last_counted[id])
                        array_push(&costs, (SymbolCost){ id, by_id[id].self, by_id[id].total });
        array_sort(&costs, compare_symbol_costs);
        return costs;
}
