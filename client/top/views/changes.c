/* Each function's own cost, beside what it was in the baseline. */
#include <math.h>

#include "client/analysis/diff.h"
#include "client/top/view.h"

enum {
        CHANGE,
        WAS,
        NOW,
        VERDICT,
        MODULE,
        NAME,
};

static const PageColumn columns[] = {
        { CHANGE, "Change", 7, .numeric = true, .sortable = true },
        { WAS, "Was", 7, .optional = 2, .numeric = true, .sortable = true },
        { NOW, "Now", 7, .optional = 2, .numeric = true, .sortable = true },
        { VERDICT, "", 6 },
        { MODULE, "Module", 12, .grow = 1, .max_width = 24, .optional = 3, .sortable = true },
        { NAME, "Symbol", 20, .grow = 4, .sortable = true },
        {},
};

typedef struct Changes {
        Profile *baseline; /* narrowed like the selection, so it goes with the sums */
        Diff *diff;
        Error error;
} Changes;

static void changes_clear(void *state) {
        Changes *changes = state;

        profile_free(TAKE_PTR(changes->baseline));
        diff_free(TAKE_PTR(changes->diff));
}

static Profile *baseline_profile(const Selection *selection) {
        const SliceBuffer *buffer = &selection->settings->baseline;
        _cleanup_(selection_deinit) Selection before;

        selection_init(&before, selection->store, selection->settings, buffer, NULL);
        selection_move(&before, buffer->shown, NULL, NULL);
        return selection_to_profile(&before);
}

static double shown_scale(const Selection *selection) {
        return selection->is_time ? 100 : 1;
}

static void add_summary(const Changes *changes, const Selection *selection, Line *line) {
        const Change *total = &changes->diff->total;
        TimeRange range = selection->settings->baseline.shown;
        char end[TIME_TEXT_MAX_BYTES];

        line_add(line, ROLE_LABEL, "Baseline ");
        line_add_duration(line, ROLE_STRONG, range.until_ns - range.since_ns);
        line_format(line, ROLE_PLAIN, " up to%s", strchr(time_format(range.until_ns, end), ' ') ?: end);
        line_format(line, ROLE_LABEL, "  %s ", selection->is_time ? "CPU%" : changes->diff->unit);
        line_format(line, ROLE_STRONG, "%.1f → %.1f", total->before * shown_scale(selection),
                    total->after * shown_scale(selection));
        line_add(line, ROLE_FAINT, total->significant ? "" : " (within noise)");
}

static void changes_list(void *state, const Selection *selection, Page *page) {
        _cleanup_(profile_freep) Profile *now = selection_to_profile(selection);
        Changes *changes = state;

        page->noun = "symbols";
        changes->baseline = changes->baseline ?: baseline_profile(selection);
        diff_free(TAKE_PTR(changes->diff));
        if (diff_new(changes->baseline, now, DIFF_BY_CORES, DIFF_DEFAULT_NOISE, &changes->diff, &changes->error) < 0) {
                page->empty = changes->error.message;
                return;
        }

        add_summary(changes, selection, lines_add(&page->panel));
        ARRAY_FOREACH(function, &changes->diff->functions) {
                Row row = { hash_bytes(function->name, strlen(function->name)) * 3 +
                                    hash_bytes(function->module, strlen(function->module)),
                            function->name, .item = (uint32_t) (function - changes->diff->functions.items) };

                row.sort_text = page->sort == NAME ? function->name : page->sort == MODULE ? function->module : NULL;
                row.sort_value = page->sort == WAS   ? function->self.before
                                 : page->sort == NOW ? function->self.after
                                                     : fabs(change_delta(&function->self)) + function->self.after / 1e6;
                if (pattern_matches(&selection->settings->filter, function->name))
                        page_add_row(page, &row);
        }
}

static void changes_cell(void *state, const Selection *selection, const Row *row, const PageColumn *column,
                         Line *line) {
        const DiffFunction *function = &((Changes *) state)->diff->functions.items[row->item];
        double delta = change_delta(&function->self);
        Role role = !function->self.significant ? ROLE_FAINT : delta > 0 ? ROLE_GROWN : ROLE_SHRUNK;

        switch (column->id) {
        case CHANGE:
                return line_format(line, role, "%+.1f", delta * shown_scale(selection));
        case WAS:
                return line_add_percent(line, ROLE_PLAIN, function->self.before * shown_scale(selection));
        case NOW:
                return line_add_percent(line, ROLE_PLAIN, function->self.after * shown_scale(selection));
        case VERDICT:
                return line_add(line, role, role == ROLE_FAINT ? "noise" : delta > 0 ? "grew" : "shrank");
        case MODULE:
                return line_add(line, ROLE_PLAIN, function->module);
        default:
                return line_add(line, function->kind == MODULE_KERNEL ? ROLE_KERNEL : ROLE_USER, function->name);
        }
}

static RowTarget changes_subject(void *state, const Selection *selection, const Row *row) {
        return (RowTarget){ .target = { FILTER_SYM, .name = row->name } };
}

const View changes_view = {
        .title = "Changes",
        .summary = "each function's CPU% now and in the baseline; a change that chance could explain is noise",
        .columns = columns,
        .state_size = sizeof(Changes),
        .clear = changes_clear,
        .list = changes_list,
        .cell = changes_cell,
        .subject = changes_subject,
};
