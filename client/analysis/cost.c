#include "client/analysis/cost.h"

#include <inttypes.h>
#include <math.h>

#include "proto/base/clock.h"

Scale scale_of(const Profile *profile, EventId event) {
        ProfileTotals totals = profile_totals(profile, event);
        const char *unit = event ? event_unit(profile, event) : "nanoseconds";

        return (Scale){
                .event = event ? event_name(profile, event) : PROFILE_DEFAULT_EVENT,
                .unit = unit,
                .is_time = strcmp(unit, "nanoseconds") == 0,
                .is_gauge = event && profile_event(profile, event)->is_gauge,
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

void frame_symbols_update(FrameSymbols *symbols, const Profile *profile) {
        for (FrameId id = (FrameId) symbols->n; id < profile_end(profile, ROW_FRAME); id++)
                array_push(symbols, profile_frame(profile, id)->symbol);
}

void cost_counter_add(CostCounter *counter, const Profile *profile, const FrameSymbols *symbols, const Sample *sample) {
        const Stack stacks[] = { profile_stack(profile, sample->kernel_stack),
                                 profile_stack(profile, sample->user_stack) };
        const Sample counted = *sample; /* a copy, which the compiler can keep in registers */
        uint64_t visit = ++counter->n_visits;

        (void) array_reach(&counter->by_symbol, profile_end(profile, ROW_SYMBOL) - 1);
        cost_add(&counter->by_symbol.items[symbols->items[profile_leaf(profile, sample)]].self, sample);
        for (const Stack *stack = stacks; stack < stacks + ELEMENTSOF(stacks); stack++)
                for (size_t i = 0; i < stack->n; i++)
                        stack_cost_add(&counter->by_symbol.items[symbols->items[stack->frames[i]]], &counted, visit);
}

static int compare_symbol_costs(const void *left, const void *right) {
        const SymbolCost *a = left, *b = right;

        return cost_compare(a->self, b->self) ?: cost_compare(a->total, b->total) ?: COMPARE(a->symbol, b->symbol);
}

SymbolCosts symbol_costs(const Profile *profile, EventId event) {
        _cleanup_(array_cleanup) FrameSymbols symbols = {};
        CostCounter counter = {};
        SymbolCosts costs = {};

        frame_symbols_update(&symbols, profile);
        ARRAY_FOREACH(sample, &profile->samples)
                if (sample->event == event)
                        cost_counter_add(&counter, profile, &symbols, sample);
        for (SymbolId id = 1; id < counter.by_symbol.n; id++) {
                const StackCost *cost = &counter.by_symbol.items[id];

                if (cost->last_visit)
                        array_push(&costs, (SymbolCost){ id, cost->self, cost->total });
        }
        array_deinit(&counter.by_symbol);
        array_sort(&costs, compare_symbol_costs);
        return costs;
}
