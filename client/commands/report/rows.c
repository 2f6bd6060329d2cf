#include "client/commands/report/rows.h"

#include <fnmatch.h>
#include <sys/utsname.h>

#include "client/analysis/timeline.h"
#include "proto/base/memory.h"

/* A shorter gap between two intervals is only the daemon's own rounding. */
#define GAP_MIN_NS UINT64_C(1000000000)

typedef ARRAY(Span) Spans;

typedef struct Builder {
        Report *report;
        const Layout *layout;
        const Profile *profile;
        KeyFinder finder;
        CallChain chain;
        uint32_t *frame_values[SORT_KEYS_MAX]; /* by FrameId, for the keys that depend on the frame alone */

        /* Of the section that is being built: */
        Timeline samples;
        Section *section;
        ARRAY(uint32_t) positions; /* by Row.key; left over from another section unless that row has the key */
} Builder;

static void builder_deinit(Builder *builder) {
        key_finder_deinit(&builder->finder);
        array_deinit(&builder->chain);
        for (size_t i = 0; i < SORT_KEYS_MAX; i++)
                free(builder->frame_values[i]);
        array_deinit(&builder->samples);
        array_deinit(&builder->positions);
}

static void find_frame_values(Builder *builder) {
        const SortKeys *keys = &builder->layout->keys;
        uint32_t end = profile_end(builder->profile, ROW_FRAME);

        for (size_t i = 0; i < keys->n; i++) {
                if (!keys->items[i]->of_frame)
                        continue;
                builder->frame_values[i] = memory_new(uint32_t, end);
                for (FrameId frame = 0; frame < end; frame++)
                        builder->frame_values[i][frame] = sort_key_find(keys->items[i], &builder->finder, NULL, frame);
        }
}

/* The row of the chain's frame at `depth`. With `add`, it is made if need be; else it may be NULL. */
static Row *find_row(Builder *builder, const Sample *sample, size_t depth, bool add) {
        const SortKeys *keys = &builder->layout->keys;
        FrameId frame = builder->chain.items[depth];
        Section *section = builder->section;
        uint32_t values[SORT_KEYS_MAX];

        for (size_t i = 0; i < keys->n; i++)
                values[i] = builder->frame_values[i] ? builder->frame_values[i][frame]
                                                     : sort_key_find(keys->items[i], &builder->finder, sample, frame);

        uint32_t key = pool_add(&builder->report->keys, values, keys->n * sizeof(*values));
        uint32_t *position = array_reach(&builder->positions, key);
        if (*position >= section->rows.n || section->rows.items[*position].key != key) {
                if (!add)
                        return NULL;
                *position = (uint32_t) section->rows.n;
                array_push(&section->rows, (Row){ .key = key });
        }
        return &section->rows.items[*position];
}

static void count_frame(Builder *builder, const Sample *sample, size_t depth) {
        Row *row = find_row(builder, sample, depth, true);

        if (depth == 0)
                cost_add(&row->cost.self, sample);
        stack_cost_add(&row->cost, sample, (uintptr_t) sample);
}

static void count_rows(Builder *builder) {
        bool whole_stacks = builder->layout->children != CHILDREN_HIDDEN;

        ARRAY_FOREACH(sample, &builder->samples) {
                call_chain_load(&builder->chain, builder->profile, *sample);
                for (size_t depth = 0; depth < (whole_stacks ? builder->chain.n : 1); depth++)
                        count_frame(builder, *sample, depth);
        }
}

/* A name such as "operator[]" is no glob for itself. */
static bool name_fits(const char *name, const char *pattern) {
        return strcmp(pattern, name) == 0 || fnmatch(pattern, name, 0) == 0;
}

/* Which symbols have this name, by SymbolId. */
static bool *symbols_named(const Profile *profile, const char *pattern) {
        bool *named = memory_new(bool, profile_end(profile, ROW_SYMBOL));

        for (SymbolId id = 1; id < profile_end(profile, ROW_SYMBOL); id++) {
                const Symbol *symbol = profile_symbol(profile, id);

                named[id] = name_fits(profile_string(profile, symbol->name), pattern) ||
                            name_fits(profile_string(profile, symbol_qualified(symbol)), pattern);
        }
        return named;
}

static bool is_named_at(const Builder *builder, const bool *named, size_t depth) {
        return named[builder->report->symbols.items[builder->chain.items[depth]]];
}

/* The graph starts from the occurrence that leaves most of the stack to show; the rows take every occurrence. */
static void count_neighbours(Builder *builder, const char *pattern, CallDirection direction) {
        _cleanup_free_ bool *named = symbols_named(builder->profile, pattern);
        CallTree *graphs = &builder->report->graphs;
        CallChain *chain = &builder->chain;

        builder->section->graph = call_tree_add_root(graphs, direction);
        ARRAY_FOREACH(sample, &builder->samples) {
                bool in_graph = false;

                call_chain_load(chain, builder->profile, *sample);
                for (size_t i = 0; i < chain->n; i++) {
                        size_t depth = direction == TO_CALLERS ? i : chain->n - 1 - i;
                        size_t next = direction == TO_CALLERS ? depth + 1 : depth - 1;

                        if (!is_named_at(builder, named, depth))
                                continue;
                        if (!EXCHANGE(in_graph, true))
                                call_tree_add(graphs, builder->section->graph, call_path_of(builder->profile, *sample),
                                              i + 1);
                        if (i + 1 < chain->n && !is_named_at(builder, named, next))
                                count_frame(builder, *sample, next);
                }
        }
}

static int compare_rows(const void *left, const void *right) {
        const Row *a = left, *b = right;

        return cost_compare(a->rank, b->rank) ?: cost_compare(a->cost.total, b->cost.total) ?: cost_compare(a->cost.self, b->cost.self) ?: COMPARE(a->key, b->key);
}

static void rank_rows(Section *section, const Layout *layout) {
        bool by_total = layout->children == CHILDREN_FIRST || section->relation != RELATION_NONE;
        size_t n = 0, n_shown = 0;

        ARRAY_FOREACH(row, &section->rows)
                row->rank = by_total ? row->cost.total : row->cost.self;
        array_sort(&section->rows, compare_rows);

        ARRAY_FOREACH(row, &section->rows) {
                if (layout->needs_self && row->rank.samples == 0)
                        break;
                n++;
                n_shown += (!layout->max_rows || n <= layout->max_rows) &&
                           scale_percent(&section->scale, row->rank) >= layout->min_percent;
        }
        section->rows.n = n_shown;
        section->n_left_out = n - n_shown;
}

/* A row's graph explains the figure that it is ranked by: who called it, or with children first, what it called. A row
 * that is no function has the whole stack below it. */
static void grow_graphs(Builder *builder) {
        bool has_frames = builder->layout->keys.have_frames;
        bool to_callees = builder->layout->children == CHILDREN_FIRST || !has_frames;
        CallTree *graphs = &builder->report->graphs;
        Section *section = builder->section;
        const CallChain *chain = &builder->chain;

        ARRAY_FOREACH(row, &section->rows)
                if (scale_percent(&section->scale, row->rank) >= layout_graph_min_percent(builder->layout)) {
                        builder->positions.items[row->key] = (uint32_t) (row - section->rows.items);
                        row->graph = call_tree_add_root(graphs, to_callees ? TO_CALLEES : TO_CALLERS);
                        row->cost.last_visit = 0;
                }

        ARRAY_FOREACH(sample, &builder->samples) {
                CallPath path = call_path_of(builder->profile, *sample);

                call_chain_load(&builder->chain, builder->profile, *sample);
                for (size_t i = 0; i < (to_callees && has_frames ? chain->n : 1); i++) {
                        Row *row = find_row(builder, *sample, to_callees ? chain->n - 1 - i : 0, false);

                        if (row && row->graph &&
                            EXCHANGE(row->cost.last_visit, (uintptr_t) *sample) != (uintptr_t) *sample)
                                call_tree_add(graphs, row->graph, path, has_frames ? i + 1 : 0);
                }
        }
}

static void add_section(Builder *builder, Scale scale, Span span, Relation relation) {
        const Layout *layout = builder->layout;
        Section section = { .scale = scale, .span = span, .relation = relation };

        section.scale.covered_ns = span.covered_ns;
        section.scale.busy = (Cost){};
        ARRAY_FOREACH(sample, &builder->samples) {
                cost_add(&section.scale.busy, *sample);
                section.kernel_samples += (*sample)->kernel_stack ? (*sample)->count : 0;
        }

        builder->section = &section;
        if (relation == RELATION_CALLERS)
                count_neighbours(builder, layout->callers, TO_CALLERS);
        else if (relation == RELATION_CALLEES)
                count_neighbours(builder, layout->callees, TO_CALLEES);
        else
                count_rows(builder);
        rank_rows(&section, layout);
        if (layout->graph && relation == RELATION_NONE)
                grow_graphs(builder);

        array_push(&builder->report->sections, section);
        builder->section = NULL;
}

static int compare_spans(const void *a, const void *b) {
        return COMPARE(((const Span *) a)->start_ns, ((const Span *) b)->start_ns);
}

/* The intervals of a series, oldest first, with the holes between them; or else the whole range as one. */
static Spans list_intervals(const Profile *profile, const Layout *layout) {
        _cleanup_(array_cleanup) Spans spans = {};
        uint64_t end_ns = profile->start_ns;
        Spans intervals = {};

        if (!layout->every_ns) {
                array_push(&intervals, profile_totals(profile, 0).span);
                return intervals;
        }

        /* Of several hosts' spans in one step, the longest stands for all. */
        _cleanup_(table_deinit) Table positions = TABLE_INIT(uint64_t, uint32_t);
        ARRAY_FOREACH(span, &profile->spans) {
                Span *step = array_find_or_push(&spans, &positions, &span->start_ns, *span);

                step->end_ns = MAX(step->end_ns, span->end_ns);
                step->covered_ns = MAX(step->covered_ns, span->covered_ns);
        }
        array_push(&spans, (Span){ .start_ns = profile->end_ns, .end_ns = profile->end_ns });
        array_sort(&spans, compare_spans);
        ARRAY_FOREACH(span, &spans) {
                if (span->start_ns >= end_ns + MAX(GAP_MIN_NS, layout->every_ns))
                        array_push(&intervals, (Span){ .start_ns = end_ns, .end_ns = span->start_ns });
                if (span->end_ns > span->start_ns)
                        array_push(&intervals, *span);
                end_ns = MAX(end_ns, span->end_ns);
        }
        return intervals;
}

static void add_event(Builder *builder, EventId event, const Timeline *timeline, const Spans *intervals) {
        const Layout *layout = builder->layout;
        Scale scale = scale_of(builder->profile, event);
        size_t next = 0;

        ARRAY_FOREACH(interval, intervals) {
                uint64_t end_ns = interval == array_last(intervals) ? UINT64_MAX : interval[1].start_ns;

                builder->samples.n = 0;
                for (; next < timeline->n && timeline->items[next]->time_ns < end_ns; next++)
                        if (timeline->items[next]->event == event)
                                array_push(&builder->samples, timeline->items[next]);

                if (layout->callers)
                        add_section(builder, scale, *interval, RELATION_CALLERS);
                if (layout->callees)
                        add_section(builder, scale, *interval, RELATION_CALLEES);
                if (!layout->callers && !layout->callees)
                        add_section(builder, scale, *interval, RELATION_NONE);
        }
}

static int check_found(const Report *report, Relation relation, const char *pattern, Error *error) {
        ARRAY_FOREACH(section, &report->sections)
                if (section->relation == relation && report->graphs.nodes.items[section->graph].cost.samples > 0)
                        return 0;
        if (!pattern || report->profile->samples.n == 0)
                return 0;
        return error_set(error, ENOENT, "not-found",
                         "no-match: no selected stack has a function '%s'; names are matched whole, so try '*%s*'",
                         pattern, pattern);
}

int report_build(Report *report, const Layout *layout, Profile *profile, Error *error) {
        _cleanup_(array_cleanup) Spans intervals = list_intervals(profile, layout);
        _cleanup_(array_cleanup) Timeline timeline = timeline_of(profile);
        struct utsname here;
        bool is_local = uname(&here) == 0 && strcmp(here.nodename, profile_string(profile, profile->host)) == 0;
        _cleanup_(builder_deinit) Builder builder = {
                report, layout, profile, { profile, is_local, layout->qualified, layout->for_people }
        };
        uint32_t end = profile_end(profile, ROW_EVENT);

        *report = (Report){ layout, profile, .graphs = { &report->symbols, .merges_recursion = true },
                            .keys.only_grows = true };
        frame_symbols_update(&report->symbols, profile);
        call_tree_add_root(&report->graphs, TO_CALLERS); /* so that 0 can mean none */
        find_frame_values(&builder);
        for (EventId event = end > 1 ? 1 : 0; event < end; event++)
                add_event(&builder, event, &timeline, &intervals);
        return check_found(report, RELATION_CALLERS, layout->callers, error)
                       ?: check_found(report, RELATION_CALLEES, layout->callees, error);
}

void report_deinit(Report *report) {
        ARRAY_FOREACH(section, &report->sections)
                array_deinit(&section->rows);
        array_deinit(&report->sections);
        call_tree_deinit(&report->graphs);
        array_deinit(&report->symbols);
        pool_deinit(&report->keys);
}
