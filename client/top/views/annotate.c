/* One function's instructions and source, as they were sampled when the view was opened. */
#include "client/top/views/annotate.h"

#include <inttypes.h>

#include "client/analysis/annotate/annotation.h"
#include "proto/model/profile-select.h"

enum {
        SHARE,
        SAMPLES,
        CODE,
};

static const PageColumn columns[] = {
        { SHARE, "Share", 6, .numeric = true },
        { SAMPLES, "Hits", 7, .optional = 1, .numeric = true },
        { CODE, "Code", 20, .grow = 1 },
        {},
};

typedef struct Annotate {
        Annotation annotation;
        AnnotationRows rows;
        bool hides_source;
} Annotate;

static void annotate_deinit(void *state) {
        Annotate *annotate = state;

        annotation_deinit(&annotate->annotation);
        array_deinit(&annotate->rows);
}

static void annotate_list(void *state, const Selection *selection, Page *page) {
        Annotate *annotate = state;
        Annotation *annotation = &annotate->annotation;
        Line *title = lines_add(&page->panel);

        line_add(title, ROLE_STRONG, annotation->qualified);
        line_format(title, ROLE_PLAIN, " in %s: %" PRIu64 " samples of %s", annotation->module,
                    annotation->cost.samples, annotation->event);
        if (annotation->unreadable)
                line_format(lines_add(&page->panel), ROLE_WARNING, "Only offsets: %s.", annotation->unreadable);

        page->shape = PAGE_AS_ADDED;
        page->noun = "lines";
        ARRAY_FOREACH(row, &annotate->rows) {
                size_t position = (size_t) (row - annotate->rows.items);
                const char *text = row->is_source ? annotation_source(annotation, row->instruction)
                                                  : annotation_string(annotation, row->instruction->text);

                if (!row->is_source || !annotate->hides_source)
                        page_add_row(page, &(Row){ position, text ?: "", .item = (uint32_t) position });
        }
}

static void annotate_cell(void *state, const Selection *selection, const Row *row, const PageColumn *column,
                          Line *line) {
        const Annotate *annotate = state;
        const Annotation *annotation = &annotate->annotation;
        const AnnotationRow *shown = &annotate->rows.items[row->item];
        const Instruction *instruction = shown->instruction;
        bool has_cost = !shown->is_source && shown->cost.samples;

        if (column->id == SHARE && has_cost)
                line_add_percent(line, ROLE_STRONG, annotation_percent(annotation, shown->cost));
        else if (column->id == SAMPLES && has_cost)
                line_add_count(line, ROLE_PLAIN, shown->cost.samples);
        else if (column->id == CODE && shown->is_source)
                line_format(line, ROLE_LABEL, "%s:%" PRIu32 "  %s",
                            basename(annotation_string(annotation, instruction->file)), instruction->line, row->name);
        else if (column->id == CODE) {
                _cleanup_free_ char *code = annotation_code(annotation, instruction);

                line_add(line, has_cost ? ROLE_STRONG : ROLE_PLAIN, code);
        }
}

const View annotate_view = {
        .title = "Annotate",
        .summary =
                "one function's instructions, each with its share of the function's samples; > marks where a jump lands",
        .columns = columns,
        .state_size = sizeof(Annotate),
        .deinit = annotate_deinit,
        .list = annotate_list,
        .cell = annotate_cell,
};

DEFINE_CLEANUP(Query *, query_deinit)

/* The viewer keeps no addresses, so the span on show is loaded again with them. */
static int load_function(const Viewer *viewer, SymbolId symbol, Profile **ret_profile, Error *error) {
        Source source = *viewer->feed.source;
        TimeRange range = viewer_cpu_selection(viewer)->range;
        _cleanup_(query_deinitp) Query *query = &source.query;

        query_copy(query, &viewer->feed.source->query);
        query->detail = DETAIL_ADDRESSES;
        query->since_ns = range.since_ns;
        query->until_ns = range.until_ns;
        query->last_ns = query->step_ns = 0;
        source.since = source.until = NULL;
        source.optional_detail = DETAIL_LINES;
        if (query_add(query, FILTER_SYM, 0, row_store_name(&viewer->store, symbol), error) < 0)
                return -EINVAL;

        int r = source_load(&source, viewer->feed.endpoint, ret_profile, error);
        for (size_t i = 0; r >= 0 && i < viewer->settings.focus.n; i++) {
                Query step = viewer->settings.focus.steps[i].query;

                step.detail = DETAIL_ALL;
                profile_free(EXCHANGE(*ret_profile, profile_select(*ret_profile, &step)));
        }
        return r;
}

static void point_at_hottest(Pane *pane) {
        const Annotate *annotate = pane->state;
        const AnnotationRow *hottest = NULL;

        ARRAY_FOREACH(row, &annotate->rows)
                if (!row->is_source && (!hottest || cost_compare(row->cost, hottest->cost) < 0))
                        hottest = row;
        pane_rewind(pane);
        pane->follows = true;
        pane->key = hottest ? (uint64_t) (hottest - annotate->rows.items) : 0;
}

void annotate_open(Viewer *viewer, int unused) {
        _cleanup_(profile_freep) Profile *profile = NULL;
        Annotation annotation = {};
        RowTarget subject;
        Error error;

        if (!viewer_row_target(viewer, &subject) || !subject.symbol)
                return;
        if (load_function(viewer, subject.symbol, &profile, &error) < 0 ||
            annotation_build(&annotation, profile, 1, row_store_name(&viewer->store, subject.symbol),
                             row_store_module_name(&viewer->store, subject.symbol), &error) < 0) {
                viewer_set_message(viewer, "%s", error.message);
                return;
        }

        viewer_show(viewer, &annotate_view);
        Annotate *annotate = viewer->pane->state;
        annotate_deinit(annotate);
        annotate->annotation = annotation;
        annotate->rows = annotation_rows(&annotate->annotation, true);
        point_at_hottest(viewer->pane);
}

void annotate_toggle_source(Viewer *viewer, int unused) {
        Annotate *annotate = viewer->pane->state;

        annotate->hides_source ^= true;
}
