#include "client/analysis/flat-stacks.h"

#include "client/analysis/call-tree.h"
#include "client/analysis/fold.h"
#include "proto/base/memory.h"
#include "proto/model/waits.h"

typedef ARRAY(uint32_t) FrameList;

void flat_stacks_deinit(FlatStacks *flat) {
        array_deinit(&flat->functions);
        array_deinit(&flat->frames);
        array_deinit(&flat->stacks);
        for (Side side = 0; side < SIDES; side++)
                array_deinit(&flat->of_samples[side]);
        pool_deinit(&flat->function_keys);
        pool_deinit(&flat->frame_keys);
        pool_deinit(&flat->lists);
        pool_deinit(&flat->headings);
}

/* Equal texts have one address, as they are interned. */
static uint32_t add_frame(FlatStacks *flat, FlatFunction function, FlatFrame frame) {
        const void *key[] = { function.name, function.module, function.change,
                              function.kind == MODULE_INTERPRETED && !function.change ? function.path : NULL };

        frame.function = pool_add(&flat->function_keys, key, sizeof(key)) - 1;
        if (frame.function == flat->functions.n)
                array_push(&flat->functions, function);

        uint32_t position = pool_add(&flat->frame_keys, &frame, sizeof(frame)) - 1;
        if (position == flat->frames.n)
                array_push(&flat->frames, frame);
        return position;
}

static void add_heading(FlatStacks *flat, FrameList *list, FlatHeading heading, const char *name) {
        FlatFunction function = { pool_intern(&flat->headings, *name ? name : "[unknown]"), "", "",
                                  .heading = heading };

        array_push(list, add_frame(flat, function, (FlatFrame){}));
}

/* A lock that has only an address would split the graph into slivers. */
static void add_wait_headings(FlatStacks *flat, FrameList *list, const Profile *profile, const Sample *sample) {
        const Wait *wait = profile_wait(profile, sample->wait);
        const char *event = event_name(profile, sample->event);
        const char *on = profile_string(profile, wait->object ?: wait->lock);
        bool is_named = *on && (wait->object || !strstr(on, "0x"));
        _cleanup_free_ char *name = string_format("[%s%s%s]", profile_string(profile, wait->kind), is_named ? ": " : "",
                                                  is_named ? on : "");

        if (strcmp(event, EVENT_OFF_CPU) == 0 && wait_is_rest(profile, sample->wait))
                add_heading(flat, list, HEADING_REST, "[at rest]");
        add_heading(flat, list, HEADING_GROUP, name);
}

static FlatFunction function_of(const Profile *profile, SymbolId id, const Diff *diff, Side side) {
        const Symbol *symbol = profile_symbol(profile, id);
        const Module *module = profile_module(profile, symbol->module);
        const DiffFunction *change = diff ? diff_find(diff, side, id) : NULL;

        return (FlatFunction){ change         ? change->name
                               : symbol->name ? profile_string(profile, symbol_qualified(symbol))
                                              : "[unknown]",
                               change ? change->module : profile_string(profile, module->name),
                               profile_string(profile, module->path),
                               module->kind,
                               .is_unnamed = symbol->unnamed || !symbol->name,
                               .change = change };
}

static void add_samples(FlatStacks *flat, const Profile *profile, EventId event, const Diff *diff, Side side,
                        bool is_detailed, const char *never_folded) {
        /* By frame, and whether it is folded: the position + 1. */
        _cleanup_free_ uint32_t *known = memory_new(uint32_t, 2 * (size_t) profile_end(profile, ROW_FRAME));
        /* It only adds stacks, to which no sample refers. */
        _cleanup_(folder_deinit) Folder folder = { (Profile *) profile, never_folded };
        _cleanup_(array_cleanup) FrameList list = {};
        _cleanup_(array_cleanup) CallChain chain = {};

        ARRAY_FOREACH(sample, &profile->samples) {
                if (sample->event != event)
                        continue;
                list.n = 0;
                add_heading(flat, &list, HEADING_PROGRAM,
                            profile_string(profile, process_label(profile_thread_process(profile, sample->thread))));
                if (is_detailed && profile_wait(profile, sample->wait)->kind)
                        add_wait_headings(flat, &list, profile, sample);
                if (sample->cut)
                        add_heading(flat, &list, HEADING_GROUP, "[incomplete]");

                Stack kept = profile_stack(profile,
                                           is_detailed ? folder_fold(&folder, sample->user_stack) : sample->user_stack);
                call_chain_load(&chain, profile, sample);
                for (size_t i = chain.n, first_user = i - profile_stack(profile, sample->user_stack).n; i-- > 0;) {
                        const Frame *frame = profile_frame(profile, chain.items[i]);
                        bool is_kept = kept.n > 0 && kept.frames[kept.n - 1] == chain.items[i];
                        FlatFrame place = { .is_folded = i >= first_user && !is_kept };
                        uint32_t *position = &known[2 * (size_t) chain.items[i] + place.is_folded];

                        kept.n -= is_kept;
                        if (!*position) {
                                place.line = is_detailed ? frame->line : 0;
                                place.file = place.line ? profile_string(profile, frame->file) : NULL;
                                *position = 1 + add_frame(flat, function_of(profile, frame->symbol, diff, side), place);
                        }
                        array_push(&list, *position - 1);
                }

                uint32_t id = pool_add(&flat->lists, list.items, list.n * sizeof(uint32_t));
                if (id > flat->stacks.n)
                        array_push(&flat->stacks, (FlatStack){ pool_get(&flat->lists, id), (uint32_t) list.n, id - 1 });
                flat->stacks.items[id - 1].value += sample->value;
                *array_reach(&flat->of_samples[side], (size_t) (sample - profile->samples.items)) = id - 1;
        }
}

size_t flat_stacks_shared(const FlatStack *a, const FlatStack *b) {
        size_t n = 0;

        while (n < a->n && n < b->n && a->frames[n] == b->frames[n])
                n++;
        return n;
}

static int compare_stacks(const void *left, const void *right) {
        const FlatStack *a = left, *b = right;
        size_t n = flat_stacks_shared(a, b);

        return n < a->n && n < b->n ? COMPARE(a->frames[n], b->frames[n]) : COMPARE(a->n, b->n);
}

static void sort_stacks(FlatStacks *flat) {
        _cleanup_free_ uint32_t *moved = memory_new(uint32_t, flat->stacks.n + 1);

        array_sort(&flat->stacks, compare_stacks);
        for (uint32_t i = 0; i < flat->stacks.n; i++)
                moved[flat->stacks.items[i].first_position] = i;
        for (Side side = 0; side < SIDES; side++)
                ARRAY_FOREACH(position, &flat->of_samples[side])
                        *position = moved[*position];
}

FlatStacks flat_stacks_of_profile(const Profile *profile, EventId event) {
        FlatStacks flat = {};

        add_samples(&flat, profile, event, NULL, AFTER, false, NULL);
        sort_stacks(&flat);
        return flat;
}

FlatStacks flat_stacks_in_detail(const Profile *profile, EventId event, const char *never_folded) {
        FlatStacks flat = {};

        add_samples(&flat, profile, event, NULL, AFTER, true, never_folded);
        sort_stacks(&flat);
        return flat;
}

FlatStacks flat_stacks_of_diff(const Diff *diff, const Profile *before, const Profile *after) {
        FlatStacks flat = {};

        add_samples(&flat, before, diff->sides[BEFORE].event, diff, BEFORE, true, NULL);
        add_samples(&flat, after, diff->sides[AFTER].event, diff, AFTER, true, NULL);
        sort_stacks(&flat);
        return flat;
}
