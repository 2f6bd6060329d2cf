#include "client/analysis/flat-stacks.h"

#include "client/analysis/call-tree.h"
#include "proto/base/memory.h"

void outline_deinit(Outline *outline) {
        array_deinit(&outline->functions);
        array_deinit(&outline->stacks);
        pool_deinit(&outline->function_keys);
        pool_deinit(&outline->lists);
}

/* Equal texts have one address, as they are interned. */
static uint32_t add_function(Outline *outline, OutlineFunction function) {
        const void *key[] = { function.name, function.module, function.change };
        uint32_t id = pool_add(&outline->function_keys, key, sizeof(key));

        if (id > outline->functions.n)
                array_push(&outline->functions, function);
        return id - 1;
}

static uint32_t add_heading(Outline *outline, const char *name) {
        return add_function(outline, (OutlineFunction){ *name ? name : "[unknown]", "", .is_heading = true });
}

static OutlineFunction function_of(const Profile *profile, SymbolId id, const Diff *diff, Side side) {
        const Symbol *symbol = profile_symbol(profile, id);
        const Module *module = profile_module(profile, symbol->module);
        const DiffFunction *change = diff ? diff_find(diff, side, id) : NULL;

        if (change)
                return (OutlineFunction){ change->name, change->module, change->kind, .change = change };
        return (OutlineFunction){ symbol->name ? profile_string(profile, symbol->name) : "[unknown]",
                                  profile_string(profile, module->name), module->kind };
}

static void add_samples(Outline *outline, const Profile *profile, EventId event, const Diff *diff, Side side) {
        _cleanup_free_ uint32_t *known = memory_new(uint32_t, profile_end(profile, ROW_SYMBOL)); /* position + 1 */
        _cleanup_(array_cleanup) ARRAY(uint32_t) list = {};
        _cleanup_(array_cleanup) Chain chain = {};

        ARRAY_FOREACH(sample, &profile->samples) {
                const char *program = profile_string(profile, profile_thread_process(profile, sample->thread)->name);

                if (sample->event != event)
                        continue;
                list.n = 0;
                if (!diff)
                        array_push(&list, add_heading(outline, program));
                if (sample->cut)
                        array_push(&list, add_heading(outline, "[incomplete]"));

                chain_load(&chain, profile, sample);
                for (size_t i = chain.n; i-- > 0;) {
                        SymbolId symbol = profile_frame(profile, chain.items[i])->symbol;

                        if (!known[symbol])
                                known[symbol] = 1 + add_function(outline, function_of(profile, symbol, diff, side));
                        array_push(&list, known[symbol] - 1);
                }

                uint32_t id = pool_add(&outline->lists, list.items, list.n * sizeof(uint32_t));
                if (id > outline->stacks.n)
                        array_push(&outline->stacks, (OutlineStack){ pool_get(&outline->lists, id), list.n });
                outline->stacks.items[id - 1].values[side] += sample->value;
        }
}

size_t outline_stacks_share(const OutlineStack *a, const OutlineStack *b) {
        size_t n = 0;

        while (n < a->n && n < b->n && a->functions[n] == b->functions[n])
                n++;
        return n;
}

static int compare_stacks(const void *left, const void *right) {
        const OutlineStack *a = left, *b = right;
        size_t n = outline_stacks_share(a, b);

        return n < a->n && n < b->n ? COMPARE(a->functions[n], b->functions[n]) : COMPARE(a->n, b->n);
}

Outline outline_of_profile(const Profile *profile, EventId event) {
        Outline outline = {};

        add_samples(&outline, profile, event, NULL, AFTER);
        array_sort(&outline.stacks, compare_stacks);
        return outline;
}

Outline outline_of_diff(const Diff *diff, const Profile *before, const Profile *after) {
        Outline outline = {};

        add_samples(&outline, before, diff->sides[BEFORE].event, diff, BEFORE);
        add_samples(&outline, after, diff->sides[AFTER].event, diff, AFTER);
        array_sort(&outline.stacks, compare_stacks);
        return outline;
}
