#include "client/analysis/findings/hot-function.h"

#include "client/analysis/call-tree.h"
#include "proto/base/text.h"

/* The innermost function is named if it has this share by itself; else the deepest that has it with its calls. */
#define HOT_MIN_SHARE 0.35
#define NEARLY_ALL_SHARE 0.8
#define NOTABLE_SHARE 0.1

typedef enum Origin {
        ORIGIN_NONE, /* it has no name */
        ORIGIN_SYSTEM,
        ORIGIN_LIBRARY,
        ORIGIN_OWN,
} Origin;

typedef struct Tally {
        StackCost cost;
        double depths; /* its depth in each sample, weighed by their values */
} Tally;

typedef struct Tallies {
        ARRAY(Tally) by_symbol;
        uint64_t value;
        double depths; /* of the innermost frames */
} Tallies;

static bool starts_with_any(const char *text, const char *const *prefixes) {
        while (*prefixes && !text_after(text, *prefixes))
                prefixes++;
        return *prefixes;
}

/* Where there are interpreted frames, the program's file is the interpreter. */
static Origin frame_origin(const Profile *profile, FrameId frame, const Process *process, bool is_interpreted) {
        static const char *const system[] = { "libc.",  "libc-",  "libm.", "libpthread", "libstdc++",
                                              "libc++", "libgcc", "ld-",   "[vdso]",     NULL };
        const Symbol *symbol = profile_frame_symbol(profile, frame);
        const Module *module = profile_module(profile, symbol->module);
        const char *path = profile_string(profile, module->path);

        if (!symbol->name || symbol->unnamed)
                return ORIGIN_NONE;
        if (module->kind != MODULE_NATIVE)
                return starts_with_any(path, (const char *[]){ "/usr/lib/", "/usr/share/", "<", NULL }) ||
                                       strstr(path, "-packages/") || strstr(path, "_modules/")
                               ? ORIGIN_LIBRARY
                               : ORIGIN_OWN;
        if (is_interpreted || starts_with_any(profile_string(profile, module->name), system) ||
            strcmp(profile_string(profile, symbol->name), "_start") == 0)
                return ORIGIN_SYSTEM;
        return module->name == process->name && strcmp(profile_string(profile, symbol->name), "main") != 0
                       ? ORIGIN_OWN
                       : ORIGIN_LIBRARY;
}

/* The frames of the best origin that the stack has. Of the system's, only an innermost frame says anything. */
static void load_own_frames(CallChain *chain, const Profile *profile, const Sample *sample) {
        const Process *process = profile_thread_process(profile, sample->thread);
        Stack stack = profile_stack(profile, sample->user_stack);
        Origin best = ORIGIN_SYSTEM;
        bool is_interpreted = false;

        for (size_t i = 0; i < stack.n; i++) {
                const Symbol *symbol = profile_frame_symbol(profile, stack.frames[i]);

                is_interpreted |=
                        !symbol->unnamed && profile_module(profile, symbol->module)->kind == MODULE_INTERPRETED;
        }
        chain->n = 0;
        for (size_t i = 0; i < stack.n; i++) {
                Origin origin = frame_origin(profile, stack.frames[i], process, is_interpreted);

                /* The call came from a stripped part of the program, so its names further out are far from the work. */
                if (origin == ORIGIN_NONE && best == ORIGIN_LIBRARY && !is_interpreted &&
                    profile_module(profile, profile_frame_symbol(profile, stack.frames[i])->module)->name ==
                            process->name)
                        break;
                if (origin > best)
                        best = origin, chain->n = 0;
                if (origin == best && (origin > ORIGIN_SYSTEM || i == 0))
                        array_push(chain, stack.frames[i]);
        }
}

const char *own_function(const Profile *profile, const Sample *sample) {
        _cleanup_(array_cleanup) CallChain chain = {};

        load_own_frames(&chain, profile, sample);
        return chain.n > 0 ? profile_frame_qualified(profile, chain.items[0]) : NULL;
}

static void tallies_add(Tallies *tallies, const Profile *profile, const Sample *sample, const CallChain *chain) {
        tallies->value += sample->value;
        tallies->depths += (double) (MAX(chain->n, (size_t) 1) - 1) * (double) sample->value;
        for (size_t i = 0; i < chain->n; i++) {
                Tally *tally = array_reach(&tallies->by_symbol, profile_frame(profile, chain->items[i])->symbol);

                if (i == 0)
                        cost_add(&tally->cost.self, sample);
                if (stack_cost_add(&tally->cost, sample, (uintptr_t) sample))
                        tally->depths += (double) (chain->n - 1 - i) * (double) sample->value;
        }
}

static double mean_depth(const Tally *tally) {
        return tally->depths / (double) tally->cost.total.value;
}

/* NULL if none has this share with its calls. One in the outer half of the stacks, like a main loop, is none. */
static const Tally *tallies_deepest(const Tallies *tallies, double share) {
        const Tally *deepest = NULL;

        ARRAY_FOREACH(tally, &tallies->by_symbol)
                if ((double) tally->cost.total.value > share * (double) tallies->value &&
                    (!deepest || mean_depth(tally) > mean_depth(deepest)))
                        deepest = tally;
        return deepest && 2 * mean_depth(deepest) >= tallies->depths / (double) tallies->value ? deepest : NULL;
}

static const char *tally_name(const Tallies *tallies, const Profile *profile, const Tally *tally) {
        return profile_string(profile,
                              symbol_qualified(profile_symbol(profile, (SymbolId) (tally - tallies->by_symbol.items))));
}

/* Frees the tallies. */
static HotFunction tallies_choose(Tallies *tallies, const Profile *profile) {
        const Tally *chosen = NULL, *common = tallies_deepest(tallies, HOT_MIN_SHARE),
                    *caller = tallies_deepest(tallies, NEARLY_ALL_SHARE);
        double all = (double) tallies->value;
        HotFunction hot = {};

        ARRAY_FOREACH(tally, &tallies->by_symbol)
                if (tally->cost.self.value > (chosen ? chosen->cost.self.value : 0))
                        chosen = tally;
        if (chosen && common && (double) chosen->cost.self.value < HOT_MIN_SHARE * all)
                chosen = common;
        if (chosen)
                hot = (HotFunction){ tally_name(tallies, profile, chosen), (double) chosen->cost.total.value / all };
        if (caller && hot.share < NEARLY_ALL_SHARE) {
                hot.caller = tally_name(tallies, profile, caller);
                hot.caller_share = (double) caller->cost.total.value / all;
        }
        array_deinit(&tallies->by_symbol);
        return hot.caller || hot.share >= NOTABLE_SHARE ? hot : (HotFunction){};
}

HotFunction hot_own_function(const CpuUsage *usage, ProcessId process, Stretch stretch) {
        _cleanup_(array_cleanup) ARRAY(uint64_t) unnamed_by_module = {};
        _cleanup_(array_cleanup) CallChain chain = {};
        const Profile *profile = usage->profile;
        Tallies tallies = {};

        ARRAY_FOREACH(sample, &profile->samples) {
                Stack stack = profile_stack(profile, sample->user_stack);

                if (!cpu_usage_takes(usage, sample, process, stretch))
                        continue;
                load_own_frames(&chain, profile, sample);
                tallies_add(&tallies, profile, sample, &chain);
                if (chain.n == 0 && stack.n > 0)
                        *array_reach(&unnamed_by_module, profile_frame_symbol(profile, stack.frames[0])->module) +=
                                sample->value;
        }

        HotFunction hot = tallies_choose(&tallies, profile);
        for (ModuleId id = 1; id < unnamed_by_module.n; id++) {
                double share = (double) unnamed_by_module.items[id] / (double) tallies.value;

                if (share > MAX(hot.share, HOT_MIN_SHARE))
                        hot = (HotFunction){ .share = share,
                                             .module = profile_string(profile, profile_module(profile, id)->name) };
        }
        return hot;
}

/* The kernel's helpers, such as those that copy memory, say less than their callers. */
static bool explains(const Dictionary *dictionary, const char *name) {
        return dictionary_describe(dictionary, name) && dictionary_category(dictionary, name) != CATEGORY_LIBRARY;
}

HotFunction hot_kernel_function(const CpuUsage *usage, ProcessId process, Stretch stretch,
                                const Dictionary *dictionary) {
        _cleanup_(array_cleanup) CallChain chain = {};
        Tallies tallies = {};

        ARRAY_FOREACH(sample, &usage->profile->samples) {
                Stack stack = profile_stack(usage->profile, sample->kernel_stack);

                if (stack.n == 0 || !cpu_usage_takes(usage, sample, process, stretch))
                        continue;
                chain.n = 0;
                for (size_t i = 0; i < stack.n; i++)
                        if (explains(dictionary, profile_frame_name(usage->profile, stack.frames[i])))
                                array_push(&chain, stack.frames[i]);
                tallies_add(&tallies, usage->profile, sample, &chain);
        }
        return tallies_choose(&tallies, usage->profile);
}
