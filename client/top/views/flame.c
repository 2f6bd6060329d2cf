/* The call tree: as a flame graph with its root on top, or as a list of callees or of callers. */
#include "client/analysis/call-tree.h"
#include "client/top/view.h"

/* A branch of the list starts open if it has this share. */
#define OPEN_PERCENT 5.0
#define INDENT_MAX 40

enum {
        TOTAL,
        SELF,
        BAR,
        MODULE,
        NAME,
};

static const PageColumn columns[] = {
        { TOTAL, "Total%", 6, .numeric = true },
        { SELF, "Self%", 6, .optional = 1, .numeric = true },
        { BAR, "", 8, .grow = 1, .max_width = 20, .optional = 2, .is_picture = true },
        { MODULE, "Module", 12, .grow = 1, .max_width = 20, .optional = 3 },
        { NAME, "", 30, .grow = 8 },
        {},
};

/* What Esc restores after a zoom. */
typedef struct ZoomStep {
        size_t n_zoom, n_focus;
} ZoomStep;

typedef struct Flame {
        const RowStore *store;
        CallTree tree;
        ARRAY(CallLabel) zoom; /* the path to the node that fills the width */
        ARRAY(ZoomStep) zoom_steps;
        Table opened; /* a node's key → whether the user opened or closed it */
        bool is_list;
} Flame;

static void flame_clear(void *state) {
        call_tree_deinit(&((Flame *) state)->tree);
}

static void flame_deinit(void *state) {
        Flame *flame = state;

        array_deinit(&flame->zoom);
        array_deinit(&flame->zoom_steps);
        table_deinit(&flame->opened);
}

static CallTree *flame_tree(Flame *flame, const Selection *selection) {
        if (flame->tree.nodes.n == 0) {
                flame->tree = (CallTree){ &selection->store->symbols, .ties_by_label = true };
                flame->store = selection->store;
                call_tree_add_root(&flame->tree, selection->settings->calls == CALLS_CALLERS ? TO_CALLERS : TO_CALLEES);
        }
        return &flame->tree;
}

static void flame_add(void *state, const Selection *selection, const Sample *sample) {
        const RowStore *store = selection->store;
        const Pattern *filter = &selection->settings->filter;
        StringId program = process_label(profile_thread_process(store->rows, sample->thread));
        CallPath path = call_path_of(store->rows, sample);

        if (!pattern_matches_stack(filter, store, sample->kernel_stack) &&
            !pattern_matches_stack(filter, store, sample->user_stack) &&
            !pattern_matches(filter, profile_string(store->rows, program)))
                return;
        path.cost.value = 0; /* the viewer ranks by count alone */
        if (selection->settings->space == SPACE_KERNEL)
                path.n_user = 0;
        else {
                path.is_cut = sample->cut != 0;
                path.program = LABEL_PROGRAM + program;
        }
        call_tree_add(flame_tree(state, selection), 0, path, 0);
}

static const CallNode *flame_node(const Flame *flame, CallId node) {
        return &flame->tree.nodes.items[node];
}

static Row node_row(const Flame *flame, CallId id) {
        const RowStore *store = flame->store;
        const CallNode *node = flame_node(flame, id);
        const char *name = label_is_symbol(node->label)      ? row_store_name(store, node->label)
                           : node->label == LABEL_ROOT       ? "all"
                           : node->label == LABEL_INCOMPLETE ? "[incomplete]"
                                                             : profile_string(store->rows, node->label - LABEL_PROGRAM);

        return (Row){ .key = node->key, .name = name, .item = id };
}

static Style node_style(const Flame *flame, CallId id) {
        const RowStore *store = flame->store;
        const CallNode *node = flame_node(flame, id);

        if (!label_is_symbol(node->label))
                return node->label == LABEL_INCOMPLETE ? ROLE_WARNING : ROLE_OTHERS;
        while (node->direction == TO_CALLEES && row_store_category(store, node->label) == CATEGORY_OTHER) {
                const CallNode *caller = flame_node(flame, node->parent);

                if (!label_is_symbol(caller->label) || !row_store_in_kernel(store, caller->label))
                        break;
                node = caller;
        }
        return category_style(row_store_category(store, node->label));
}

/* `left` and `width` are in columns, and not yet rounded. */
static void graph_add(Flame *flame, CallId id, int depth, double left, double width, Page *page) {
        Row row = node_row(flame, id);

        row.depth = depth;
        row.x = (int) (left + 0.5);
        row.width = (int) (left + width + 0.5) - row.x;
        page_add_row(page, &row);
        if ((size_t) depth >= page->wanted) {
                page->is_cut = true;
                return;
        }

        size_t n = call_tree_expand(&flame->tree, id);
        double per_sample = width / (double) flame_node(flame, id)->cost.samples, end = left + width;
        for (size_t i = 0; i < n; i++) {
                CallId child = flame_node(flame, id)->children.items[i];
                double part = MIN(per_sample * (double) flame_node(flame, child)->cost.samples, end - left);

                if (part < 1)
                        break;
                graph_add(flame, child, depth + 1, left, part, page);
                left += part;
        }
}

static void graph_list(Flame *flame, Page *page) {
        CallId top = 0;

        ARRAY_FOREACH(label, &flame->zoom) {
                CallId child = call_tree_child(&flame->tree, top, *label);

                if (!child || !flame_node(flame, child)->cost.samples)
                        break;
                top = child;
        }
        page->shape = PAGE_GRAPH;
        if (flame_node(flame, top)->cost.samples)
                graph_add(flame, top, 0, 0, page->width, page);
        if (top)
                line_add(&page->note, ROLE_PLAIN, "zoomed in");
}

static bool node_is_open(const Flame *flame, const Selection *selection, CallId id, bool heads_branch) {
        const CallNode *node = flame_node(flame, id);
        const bool *chosen = flame->opened.n > 0 ? table_get(&flame->opened, &node->key) : NULL;

        return chosen ? *chosen : !heads_branch || selection_share(selection, node->cost.samples) >= OPEN_PERCENT;
}

/* As in perf, an only child continues its parent's branch without an indent. A row's `x` is whether it heads a branch,
 * and its `width` whether it is open. */
static void list_add_children(Flame *flame, const Selection *selection, CallId parent, int depth, Page *page) {
        size_t n = call_tree_expand(&flame->tree, parent);
        bool forks = n > 1 || parent == 0;

        for (size_t i = 0; i < n; i++) {
                Row row = node_row(flame, flame_node(flame, parent)->children.items[i]);

                if (page->rows.n >= page->wanted) {
                        page->is_cut = true;
                        return;
                }
                row.depth = depth + forks;
                row.x = forks;
                row.width = page->is_text || node_is_open(flame, selection, row.item, forks);
                page_add_row(page, &row);
                if (row.width)
                        list_add_children(flame, selection, row.item, row.depth, page);
        }
}

static void flame_list(void *state, const Selection *selection, Page *page) {
        Flame *flame = state;
        bool inverted = flame_tree(flame, selection)->nodes.items[0].direction == TO_CALLERS;

        page->detail_lines = 2;
        /* Text has no boxes to tell frames apart, and must not cut names. */
        flame->is_list = selection->settings->calls != CALLS_GRAPH || page->is_text;
        if (!flame->is_list) {
                graph_list(flame, page);
                return;
        }

        for (int id = TOTAL; id < NAME; id++)
                if (id != SELF || !inverted)
                        page_add_column(page, &columns[id]);
        strcpy(page_add_column(page, &columns[NAME])->title,
               inverted ? "Function, then callers" : "Program, then callees");
        page->shape = PAGE_AS_ADDED;
        list_add_children(flame, selection, 0, -1, page);
}

static void add_box(const Flame *flame, const Row *row, Line *line) {
        static const Role shades[] = { ROLE_USER, ROLE_USER_PALE, ROLE_USER_DEEP };
        Style style = node_style(flame, row->item);

        line_add(line, ROLE_PLAIN, "▏");
        if (row->width > 3)
                line_add(line, ROLE_PLAIN, row->name);
        line_cut(line, row->width);
        line_pad(line, row->width);
        if (style == category_style(CATEGORY_USER))
                style = shades[profile_symbol(flame->store->rows, flame_node(flame, row->item)->label)->module %
                               ELEMENTSOF(shades)];
        line_restyle(line, style | STYLE_FILLED);
}

static void add_branch(Flame *flame, const Row *row, Line *line) {
        bool has_children = call_tree_expand(&flame->tree, row->item) > 0;
        Style style = node_style(flame, row->item);

        line_repeat(line, ROLE_PLAIN, "  ", MIN(row->depth, INDENT_MAX));
        line_add(line, ROLE_LABEL, has_children && !row->width ? "▸ " : !row->x ? "  " : has_children ? "▾ " : "· ");
        line_add(line, style == ROLE_OTHERS ? ROLE_STRONG : style, row->name);
}

static void flame_cell(void *state, const Selection *selection, const Row *row, const PageColumn *column, Line *line) {
        Flame *flame = state;
        CallNode node = *flame_node(flame, row->item);
        bool in_kernel = label_is_symbol(node.label) && row_store_in_kernel(selection->store, node.label);
        BarPart part = { in_kernel ? ROLE_KERNEL : ROLE_USER, in_kernel ? BAR_KERNEL : BAR_USER,
                         selection_share(selection, node.cost.samples) / 100 };

        if (!flame->is_list)
                return add_box(flame, row, line);
        switch (column->id) {
        case TOTAL:
                return line_add_percent(line, ROLE_STRONG, selection_share(selection, node.cost.samples));
        case SELF:
                return line_add_percent(line, ROLE_PLAIN,
                                        selection_share(selection, call_tree_self(&flame->tree, row->item)));
        case BAR:
                return line_add_bar(line, column->width, &part, 1, BAR_REST);
        case MODULE:
                return line_add(line, ROLE_PLAIN,
                                label_is_symbol(node.label) ? row_store_module_name(selection->store, node.label) : "");
        default:
                return add_branch(flame, row, line);
        }
}

static void flame_detail(void *state, const Selection *selection, const Row *row, Line *line) {
        const CallNode *node = flame_node(state, row->item);

        line_format(line, ROLE_LABEL, "Share %.1f%%, %s", selection_share(selection, node->cost.samples),
                    selection->is_time ? "CPU% " : "");
        selection_add_cost(selection, line, ROLE_LABEL, node->cost.samples);
        line_add(line, ROLE_LABEL, "  ");
        if (label_is_symbol(node->label))
                detail_of_symbol(selection, node->label, line);
        else
                line_add(line, ROLE_STRONG, row->name);
}

static RowTarget flame_subject(void *state, const Selection *selection, const Row *row) {
        CallLabel label = flame_node(state, row->item)->label;

        if (label_is_symbol(label))
                return row_target_symbol(selection, label);
        return (RowTarget){ .target = { FILTER_PROCESS, .name = label >= LABEL_PROGRAM ? row->name : NULL } };
}

static void flame_zoom(Flame *flame, const Selection *selection, CallId id) {
        size_t depth = flame_node(flame, id)->depth;

        array_push(&flame->zoom_steps, (ZoomStep){ MIN(flame->zoom.n, depth - 1), selection->settings->focus.n });
        flame->zoom.n = 0;
        array_reserve(&flame->zoom, depth);
        for (flame->zoom.n = depth; id; id = flame_node(flame, id)->parent)
                flame->zoom.items[--depth] = flame_node(flame, id)->label;
}

static bool flame_action(void *state, const Selection *selection, const Row *row, Action action) {
        Flame *flame = state;
        const ZoomStep *last = array_last(&flame->zoom_steps);
        size_t n_focus = selection->settings->focus.n;

        if (action == ACTION_BACK && last && n_focus <= last->n_focus + 1) {
                flame->zoom.n = MIN(flame->zoom.n, last->n_zoom);
                flame->zoom_steps.n--;
                /* The selection goes back too, unless this zoom added nothing to it, as in a recursion. */
                return n_focus <= last->n_focus;
        }
        if (action == ACTION_ENTER && row && row->depth > 0 && !flame->is_list)
                flame_zoom(flame, selection, row->item);
        if (!row || !flame->is_list || action == ACTION_ENTER || action == ACTION_BACK)
                return false;

        if (flame->opened.n == 0)
                flame->opened = TABLE_INIT(uint64_t, bool);
        *(bool *) table_put(&flame->opened, &row->key) = action == ACTION_TOGGLE ? !row->width : action == ACTION_RIGHT;
        return true;
}

const View flame_view = {
        .title = "Flame",
        .summary = "a flame graph: each function lies below its caller, and is as wide as its share",
        .columns = columns,
        .state_size = sizeof(Flame),
        .clear = flame_clear,
        .add = flame_add,
        .deinit = flame_deinit,
        .list = flame_list,
        .cell = flame_cell,
        .detail = flame_detail,
        .subject = flame_subject,
        .action = flame_action,
};
