#include "client/analysis/diff.h"

#include <math.h>

#include "client/analysis/call-tree.h"
#include "client/analysis/match.h"
#include "client/analysis/noise.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/model/memory-events.h"

/* How often chance may mark any self cost at all. Functions divide this among them by their cost, so a thousand cold
 * ones raise no more false alarms than one, and take little power from the tests of the hot ones. */
#define FALSE_ALARM_RATE 0.01
#define NO_FUNCTION UINT32_MAX

typedef struct Sum {
        double value;
        double squares; /* of the single samples' values */
} Sum;

typedef struct Comparison {
        Diff *diff;
        double noise;
        Table positions; /* MatchKey → position + 1 */
        Sum totals[SIDES];
        Observation observations[SIDES]; /* all but the amount; the weight is the largest of any sample */
} Comparison;

/* Waits differ in length, and a stack in thinned history stands for many samples: `max_value` bounds both. In a heap
 * profile it is the interval, and an allocation that is larger was not left to chance. */
static double sample_weight(const Profile *profile, const Sample *sample) {
        if (event_is_heap(profile, sample->event))
                return (double) sample->max_value;
        return MAX((double) sample->value / (double) (sample->count ?: 1), (double) sample->max_value);
}

static double sum_weight(const Sum *sum) {
        return sum->value > 0 ? sum->squares / sum->value : 0;
}

static DiffFunction *function_of(Comparison *comparison, Side side, const Profile *profile, const MatchKey *keys,
                                 FrameId frame) {
        Diff *diff = comparison->diff;
        SymbolId symbol = profile_frame(profile, frame)->symbol;
        uint32_t *known = &diff->sides[side].functions[symbol];

        if (*known == NO_FUNCTION) {
                const Module *module = profile_module(profile, profile_symbol(profile, symbol)->module);
                DiffFunction *function =
                        array_find_or_push(&diff->functions, &comparison->positions, &keys[symbol],
                                           (DiffFunction){ .first_position = (uint32_t) diff->functions.n });

                *known = function->first_position;
                function->name = pool_get(&diff->strings, keys[symbol].qualified ?: keys[symbol].name);
                function->bare_name = pool_get(&diff->strings, keys[symbol].name);
                function->module = pool_intern(&diff->strings, profile_string(profile, module->name));
                function->kind = module->kind;
                function->is_unnamed = !symbol || profile_symbol(profile, symbol)->unnamed;
        }
        return &diff->functions.items[*known];
}

static void sum_side(Comparison *comparison, Side side, const Profile *profile, const Profile *other) {
        _cleanup_free_ MatchKey *keys = match_symbols(profile, other, &comparison->diff->strings);
        _cleanup_(array_cleanup) CallChain chain = {};
        DiffSide *result = &comparison->diff->sides[side];
        size_t n_symbols = profile_end(profile, ROW_SYMBOL);

        result->functions = memset(memory_new(uint32_t, n_symbols), 0xff, n_symbols * sizeof(uint32_t));
        ARRAY_FOREACH(sample, &profile->samples) {
                double square = (double) sample->value * sample_weight(profile, sample);

                if (sample->event != result->event)
                        continue;
                result->samples += sample->count;
                comparison->totals[side].value += (double) sample->value;
                comparison->totals[side].squares += square;
                comparison->observations[side].weight =
                        MAX(comparison->observations[side].weight, sample_weight(profile, sample));

                call_chain_load(&chain, profile, sample);
                ARRAY_FOREACH(frame, &chain) {
                        DiffFunction *function = function_of(comparison, side, profile, keys, *frame);

                        if (frame == chain.items) {
                                cost_add(&function->costs[side].self, sample);
                                function->self_squares[side] += square;
                        }
                        if (stack_cost_add(&function->costs[side], sample, (uintptr_t) sample))
                                function->total_squares[side] += square;
                }
        }
}

/* How many threads a timer could have found running at once; 0 if the samples are not a timer's. */
static size_t max_parallelism(const Profile *profile, EventId event) {
        _cleanup_(table_deinit) Table cpus = TABLE_INIT(uint32_t[2], bool), tids = TABLE_INIT(uint32_t[2], bool);

        ARRAY_FOREACH(total, &profile->cpus)
                table_put(&cpus, (uint32_t[]){ total->cpu, total->cpu == PROFILE_CPU_ANY ? 0 : total->host });
        ARRAY_FOREACH(sample, &profile->samples) {
                uint32_t tid = profile_thread(profile, sample->thread)->tid;

                table_put(&tids, (uint32_t[]){ tid, tid ? profile_thread_process(profile, sample->thread)->host : 0 });
        }

        size_t n_cpus = table_get(&cpus, (uint32_t[]){ PROFILE_CPU_ANY, 0 }) ? SIZE_MAX : cpus.n;
        size_t n_threads = table_get(&tids, (uint32_t[]){ 0, 0 }) ? SIZE_MAX : tids.n;
        return event_is_time(profile, event) && profile_end(profile, ROW_WAIT) == 1 ? MIN(n_cpus, n_threads) : 0;
}

static void scale_side(Comparison *comparison, Side side, const Profile *profile, DiffBasis basis) {
        DiffSide *result = &comparison->diff->sides[side];
        Observation *seen = &comparison->observations[side];
        uint64_t covered_ns = profile_totals(profile, result->event).span.covered_ns;
        double unit = event_is_time(profile, result->event) ? (double) NS_PER_SEC : 1;

        seen->capacity = (double) covered_ns * (double) max_parallelism(profile, result->event);
        if (basis == DIFF_BY_SHARE) {
                seen->capacity = comparison->totals[side].value;
                seen->exposure = seen->capacity / 100;
        } else
                seen->exposure = unit * (basis == DIFF_BY_CORES ? ns_to_seconds(covered_ns) : 1);
        result->scale = seen->exposure > 0 ? 1 / seen->exposure : 0;

        /* A side with no samples needs a weight too, as it shows that the function did not run. */
        uint64_t frequency = profile_event(profile, result->event)->frequency;
        if (seen->weight <= 0)
                seen->weight =
                        frequency && unit > 1 ? unit / (double) frequency : comparison->observations[!side].weight;
}

/* `part` is this test's part of FALSE_ALARM_RATE. */
static Change change_test(const Comparison *comparison, const Sum sums[SIDES], double part) {
        const DiffSide *sides = comparison->diff->sides;
        Change change = { sums[BEFORE].value * sides[BEFORE].scale, sums[AFTER].value * sides[AFTER].scale };
        Observation seen[SIDES];

        /* Samples differ in weight. A side that saw a function only in those of low weight could have missed it in
         * the others, so it takes the other side's weight, up to its own highest. */
        for (Side side = 0; side < SIDES; side++) {
                seen[side] = comparison->observations[side];
                seen[side].amount = sums[side].value;
                if (sums[side].value > 0)
                        seen[side].weight =
                                MAX(sum_weight(&sums[side]), MIN(sum_weight(&sums[!side]), seen[side].weight));
        }
        change.significant = fabs(change_delta(&change)) > change.before * comparison->noise &&
                             noise_probability(&seen[BEFORE], &seen[AFTER]) < FALSE_ALARM_RATE * part;
        return change;
}

static double both(const Sum sums[SIDES]) {
        return sums[BEFORE].value + sums[AFTER].value;
}

static void test_all(Comparison *comparison) {
        double all_self = both(comparison->totals), all_inclusive = 0;

        ARRAY_FOREACH(function, &comparison->diff->functions)
                all_inclusive +=
                        (double) function->costs[BEFORE].total.value + (double) function->costs[AFTER].total.value;
        comparison->diff->total = change_test(comparison, comparison->totals, 1);
        ARRAY_FOREACH(function, &comparison->diff->functions) {
                Sum self[SIDES], inclusive[SIDES];

                for (Side side = 0; side < SIDES; side++) {
                        self[side] = (Sum){ (double) function->costs[side].self.value, function->self_squares[side] };
                        inclusive[side] =
                                (Sum){ (double) function->costs[side].total.value, function->total_squares[side] };
                }

                double part = both(self) / MAX(all_self, 1.0);
                function->self = change_test(comparison, self, part);
                part = MAX(part, both(inclusive) / MAX(all_inclusive, 1.0));
                function->inclusive = change_test(comparison, inclusive, part);
        }
}

static int compare_functions(const void *left, const void *right) {
        const DiffFunction *a = left, *b = right;

        return COMPARE(fabs(change_delta(&b->self)), fabs(change_delta(&a->self)))
                       ?: COMPARE(fabs(change_delta(&b->inclusive)), fabs(change_delta(&a->inclusive)))
                       ?: strcmp(a->name, b->name)
                       ?: strcmp(a->module, b->module);
}

static void sort_functions(Diff *diff, const Profile *const profiles[SIDES]) {
        _cleanup_free_ uint32_t *moved = memory_new(uint32_t, diff->functions.n + 1);

        array_sort(&diff->functions, compare_functions);
        for (uint32_t i = 0; i < diff->functions.n; i++)
                moved[diff->functions.items[i].first_position] = i;
        for (Side side = 0; side < SIDES; side++)
                for (SymbolId id = 0; id < profile_end(profiles[side], ROW_SYMBOL); id++)
                        if (diff->sides[side].functions[id] != NO_FUNCTION)
                                diff->sides[side].functions[id] = moved[diff->sides[side].functions[id]];
}

static const char *first_event_name(const Profile *profile) {
        return profile_end(profile, ROW_EVENT) > 1 ? event_name(profile, 1) : "none";
}

static bool find_event(Diff *diff, const Profile *before, const Profile *after) {
        for (EventId a = 1; a < profile_end(before, ROW_EVENT); a++)
                for (EventId b = 1; b < profile_end(after, ROW_EVENT); b++)
                        if (strcmp(event_name(before, a), event_name(after, b)) == 0) {
                                diff->sides[BEFORE].event = a;
                                diff->sides[AFTER].event = b;
                                return true;
                        }
        return false;
}

static const char *unit_name(Diff *diff, const Profile *profile, EventId event, DiffBasis basis) {
        if (basis == DIFF_BY_SHARE)
                return "share";
        if (event_is_time(profile, event))
                return basis == DIFF_BY_CORES ? "cores" : "seconds";

        _cleanup_free_ char *name =
                string_format("%s%s", event_unit(profile, event), basis == DIFF_BY_CORES ? "/s" : "");
        return pool_intern(&diff->strings, name);
}

int diff_new(const Profile *before, const Profile *after, DiffBasis basis, double noise, Diff **ret_diff,
             Error *error) {
        const Profile *const profiles[SIDES] = { before, after };
        _cleanup_(diff_freep) Diff *diff = memory_new(Diff, 1);
        Comparison comparison = { .diff = diff, .noise = noise, .positions = TABLE_INIT(MatchKey, uint32_t) };

        if (!find_event(diff, before, after))
                return error_set(error, EINVAL, "unsupported",
                                 "the profiles have no event in common (%.64s and %.64s): record both with the same -e",
                                 first_event_name(before), first_event_name(after));

        /* A size has no rate. */
        if (basis == DIFF_BY_CORES && profile_event(after, diff->sides[AFTER].event)->is_gauge)
                basis = DIFF_BY_SECONDS;
        diff->unit = unit_name(diff, after, diff->sides[AFTER].event, basis);
        for (Side side = 0; side < SIDES; side++)
                sum_side(&comparison, side, profiles[side], profiles[!side]);
        for (Side side = 0; side < SIDES; side++)
                scale_side(&comparison, side, profiles[side], basis);
        test_all(&comparison);
        /* The parts of a process's memory are sampled, but their sum is the kernel's own count. */
        if (memory_event_of(after, diff->sides[AFTER].event) < MEMORY_EVENTS)
                diff->total.significant = fabs(change_delta(&diff->total)) > diff->total.before * noise;
        sort_functions(diff, profiles);

        table_deinit(&comparison.positions);
        *ret_diff = TAKE_PTR(diff);
        return 0;
}

void diff_free(Diff *diff) {
        if (!diff)
                return;
        for (Side side = 0; side < SIDES; side++)
                free(diff->sides[side].functions);
        array_deinit(&diff->functions);
        pool_deinit(&diff->strings);
        free(diff);
}

const DiffFunction *diff_find(const Diff *diff, Side side, SymbolId symbol) {
        uint32_t position = diff->sides[side].functions[symbol];

        return position == NO_FUNCTION ? NULL : &diff->functions.items[position];
}
