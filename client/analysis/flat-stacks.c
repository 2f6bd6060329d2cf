#include "client/analysis/flat-stacks.h"

#include "client/analysis/call-tree.h"
#include "proto/base/memory.h"

void flat_stacks_deinit(FlatStacks *flat) {
        array_deinit(&flat->functions);
        array_deinit(&flat->stacks);
        pool_deinit(&flat->function_keys);
        pool_deinit(&flat->lists);
}

/* Equal texts have one address, as they are interned. */
static uint32_t add_function(FlatStacks *flat, FlatFunction function) {
        const void *key[] = { function.name, function.module, function.change };
        uint32_t id = pool_add(&flat->function_keys, key, sizeof(key));

        if (id > flat->functions.n)
                array_push(&flat->functions, function);
        return id - 1;
}

static uint32_t add_heading(FlatStacks *flat, const char *name) {
        return add_function(flat, (FlatFunction){ *name ? name : "[unknown]", "", .is_heading = true });
}

static FlatFunction function_of(const Profile *profile, SymbolId id, const Diff *diff, Side side) {
        const Symbol *symbol = profile_symbol(profile, id);
        const Module *module = profile_module(profile, symbol->module);
        const DiffFunction *change = diff ? diff_find(diff, side, id) : NULL;

        if (change)
                return (FlatFunction){ change->name, change->module, change->kind, .change = change };
        return (FlatFunction){ symbol->name ? profile_string(profile, symbol_qualified(symbol)) : "[unknown]",
                               profile_string(profile, module->name), module->kind };
}

static void add_samples(FlatStacks *flat, const Profile *profile, EventId event, const Diff *diff, Side side) {
        _cleanup_free_ uint32_t *known = memory_new(uint32_t, profile_end(profile, ROW_SYMBOL)); /* position + 1 */
        _cleanup_(array_cleanup) ARRAY(uint32_t) list = {};
        _cleanup_(array_cleanup) CallChain chain = {};

        ARRAY_FOREACH(sample, &profile->samples) {
                StringId program = process_label(profile_thread_process(profile, sample->thread));

                if (sample->event != event)
                        continue;
                list.n = 0;
                if (!diff)
                        array_push(&list, add_heading(flat, profile_string(profile, program)));
                if (sample->cut)
                        array_push(&list, add_heading(flat, "[incomplete]"));

                call_chain_load(&chain, profile, sample);
                for (size_t i = chain.n; i-- > 0;) {
                        SymbolId symbol = profile_frame(profile, chain.items[i])->symbol;

                        if (!known[symbol])
                                known[symbol] = 1 + add_function(flat, function_of(profile, symbol, diff, side));
                        array_push(&list, known[symbol] - 1);
                }

                uint32_t id = pool_add(&flat->lists, list.items, list.n * sizeof(uint32_t));
                if (id > flat->stacks.n)
                        array_push(&flat->stacks, (FlatStack){ pool_get(&flat->lists, id), list.n });
                flat->stacks.items[id - 1].values[side] += sample->value;
        }
}

size_t flat_stacks_shared(const FlatStack *a, const FlatStack *b) {
        size_t n = 0;

        while (n < a->n && n < b->n && a->functions[n] == b->functions[n])
                n++;
        return n;
}

static int compare_stacks(const void *left, const void *right) {
        const FlatStack *a = left, *b = right;
        size_t n = flat_stacks_shared(a, b);

        return n < a->n && n < b->n ? COMPARE(a->functions[n], b->functions[n]) : COMPARE(a->n, b->n);
}

FlatStacks flat_stacks_of_profile(const Profile *profile, EventId event) {
        FlatStacks flat = {};

        add_samples(&flat, profile, event, NULL, AFTER);
        array_sort(&flat.stacks, compare_stacks);
        return flat;
}

FlatStacks flat_stacks_of_diff(const Diff *diff, const Profile *before, const Profile *after) {
        FlatStacks flat = {};

        add_samples(&flat, before, diff->sides[BEFORE].event, diff, BEFORE);
        add_samples(&flat, after, diff->sides[AFTER].event, diff, AFTER);
        array_sort(&flat.stacks, compare_stacks);
        return flat;
}
