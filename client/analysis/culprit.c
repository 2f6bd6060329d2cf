#include "client/analysis/culprit.h"

#include "client/analysis/call-tree.h"
#include "proto/base/memory.h"

/* A function explains a change if it has this much of the largest. Above a half, so that all that do share stacks. */
#define EXPLAINS 0.65
#define PATH_ENDS_SHOWN 6

/* One way to a function, and how much its cost changed there. */
typedef struct Path {
        const DiffFunction *function;
        size_t depth;
        double delta;
        Side side; /* a sample that takes this way: */
        const Sample *sample;
} Path;

/* The change of inclusive cost in the direction of `sign`, or 0 if the function is no candidate. */
static double candidate_delta(const DiffFunction *function, int sign, double min_growth) {
        const Change *change = &function->inclusive;

        if (function->is_unnamed || !change->significant || (min_growth >= 0 && !change_exceeds(change, min_growth)))
                return 0;
        return MAX(sign * change_delta(change), 0.0);
}

static double largest_delta(const Diff *diff, int sign, double min_growth) {
        double largest = 0;

        ARRAY_FOREACH(function, &diff->functions)
                largest = MAX(largest, candidate_delta(function, sign, min_growth));
        return largest;
}

static const DiffFunction *function_at(const Diff *diff, Side side, const Profile *profile, const CallChain *chain,
                                       size_t depth) {
        return diff_find(diff, side, profile_frame(profile, chain->items[chain->n - 1 - depth])->symbol);
}

/* Adds each sample to the way to every suspect that it holds, at the outermost call. */
static void add_paths(Table *paths, const Diff *diff, Side side, const Profile *profile, const bool *suspects) {
        _cleanup_(array_cleanup) CallChain chain = {};
        _cleanup_free_ const Sample **seen_in = memory_new(const Sample *, diff->functions.n);

        ARRAY_FOREACH(sample, &profile->samples) {
                uint64_t key = 0;

                if (sample->event != diff->sides[side].event)
                        continue;
                call_chain_load(&chain, profile, sample);
                for (size_t depth = 0; depth < chain.n; depth++) {
                        const DiffFunction *function = function_at(diff, side, profile, &chain, depth);
                        size_t position = (size_t) (function - diff->functions.items);

                        key = hash_bytes((uint64_t[]){ key, position }, 2 * sizeof(uint64_t));
                        if (!suspects[position] || EXCHANGE(seen_in[position], sample) == sample)
                                continue;

                        Path *path = table_put(paths, &key);
                        double amount = (double) sample->value * diff->sides[side].scale;
                        *path = (Path){ function, depth, path->delta + (side == AFTER ? amount : -amount), side,
                                        sample };
                }
        }
}

Culprit culprit_find(const Diff *diff, const Profile *const profiles[SIDES], double min_growth) {
        bool has_shrunk = diff->total.significant && change_delta(&diff->total) < 0;
        int sign = min_growth >= 0 || (!has_shrunk && largest_delta(diff, 1, -1) > 0) ? 1 : -1;
        double least = EXPLAINS * largest_delta(diff, sign, min_growth);
        _cleanup_(table_deinit) Table paths = TABLE_INIT(uint64_t, Path);
        _cleanup_free_ bool *suspects = memory_new(bool, diff->functions.n + 1);
        _cleanup_free_ const Path **chief = memory_new(const Path *, diff->functions.n + 1);
        _cleanup_(array_cleanup) CallChain chain = {};
        const Path *deepest = NULL;
        Culprit culprit = {};

        if (least <= 0)
                return culprit;
        for (size_t i = 0; i < diff->functions.n; i++)
                suspects[i] = candidate_delta(&diff->functions.items[i], sign, min_growth) >= least;
        for (Side side = 0; side < SIDES; side++)
                add_paths(&paths, diff, side, profiles[side], suspects);

        TABLE_FOREACH(Path, path, &paths) {
                const Path **best = &chief[path->function - diff->functions.items];

                *best = !*best || sign * path->delta > sign * (*best)->delta ? path : *best;
        }
        for (size_t i = 0; i < diff->functions.n; i++)
                deepest = chief[i] && (!deepest || chief[i]->depth > deepest->depth) ? chief[i] : deepest;
        if (!deepest)
                return culprit;

        culprit.function = deepest->function;
        call_chain_load(&chain, profiles[deepest->side], deepest->sample);
        for (size_t depth = 0; depth <= deepest->depth; depth++)
                array_push(&culprit.path, function_at(diff, deepest->side, profiles[deepest->side], &chain, depth));
        return culprit;
}

void culprit_deinit(Culprit *culprit) {
        array_deinit(&culprit->path);
}

char *culprit_format_path(const Culprit *culprit) {
        _cleanup_(array_cleanup) ARRAY(const char *) names = {};
        char *text = string_copy("");

        ARRAY_FOREACH(function, &culprit->path)
                if (!(*function)->is_unnamed)
                        array_push(&names, (*function)->name);
        for (size_t i = 0; i < names.n; i++) {
                bool is_shown = i < PATH_ENDS_SHOWN || i + PATH_ENDS_SHOWN >= names.n;

                if (is_shown || i == PATH_ENDS_SHOWN)
                        free(EXCHANGE(text, string_format("%s%s%s", text, i > 0 ? " > " : "",
                                                          is_shown ? names.items[i] : "...")));
        }
        return text;
}
