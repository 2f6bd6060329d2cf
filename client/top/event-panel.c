#include "client/top/event-panel.h"

#include "client/analysis/cost.h"
#include "proto/base/memory.h"
#include "proto/base/parse.h"

#define NAME_WIDTH 23 /* leaves room for two CPUs in 80 columns */
#define CELL_WIDTH 19
#define CHANGE_WIDTH 12

typedef ARRAY(Cost) Costs;

/* The sum comes first, and then each CPU. */
static Costs costs_by_cpu(const Selection *selection, EventId event, TimeRange range) {
        Costs costs = {};

        array_push(&costs, (Cost){});
        ARRAY_FOREACH(slice, &selection->buffer->slices)
                for (size_t i = 0; range_holds(range, slice) && i < slice->samples.n; i++) {
                        const Sample *sample = &slice->samples.items[i];

                        if (sample->event != event)
                                continue;
                        cost_add(&costs.items[0], sample);
                        if (sample->cpu < CPUS_MAX)
                                cost_add(array_reach(&costs, sample->cpu + 1), sample);
                }
        return costs;
}

static void add_right(Line *line, int width, Line *text) {
        line_pad(line, line->width + width - text->width);
        line_append(line, text);
        line_deinit(text);
}

static void add_cell(Line *line, Cost cost, const char *unit) {
        char amount[AMOUNT_TEXT_MAX_BYTES];
        Line text = {};

        line_add_count(&text, ROLE_STRONG, cost.samples);
        add_right(line, CELL_WIDTH - CHANGE_WIDTH, &text);
        line_add(&text, ROLE_PLAIN, "+");
        if (strcmp(unit, "events") == 0)
                line_add_count(&text, ROLE_PLAIN, cost.value);
        else
                line_add(&text, ROLE_PLAIN, amount_format(cost.value, unit, amount));
        add_right(line, CHANGE_WIDTH, &text);
}

static void add_titles(const Selection *selection, size_t n_cells, size_t n_wanted, Line *line) {
        line_add(line, ROLE_LABEL, selection->buffer->window_ns ? "Latest samples, change" : "Samples, counter change");
        line_pad(line, NAME_WIDTH);
        for (size_t i = 0; i < n_cells; i++) {
                Line title = {};

                if (i == 0)
                        line_add(&title, ROLE_LABEL, "all CPUs");
                else
                        line_format(&title, ROLE_LABEL, "CPU%zu%s", i - 1,
                                    i + 1 == n_cells && n_cells < n_wanted ? " …" : "");
                add_right(line, CELL_WIDTH, &title);
        }
}

void event_panel_draw(const Selection *selection, int width, int max_lines, Lines *lines) {
        const Profile *rows = selection->rows;
        TimeRange range = selection->buffer->window_ns && !selection->buffer->paused
                                  ? slice_buffer_range(selection->buffer, PERIOD_INTERVAL)
                                  : selection->range;
        size_t n_events = MIN(selection->buffer->events.n, (size_t) MAX(max_lines - 1, 0)),
               n_wanted = selection->cpus.n + 1;
        _cleanup_free_ Costs *costs = memory_new(Costs, n_events + 1);

        for (size_t i = 0; i < n_events; i++) {
                costs[i] = costs_by_cpu(selection, selection->buffer->events.items[i], range);
                n_wanted = MAX(n_wanted, costs[i].n);
        }

        size_t n_cells = MIN(n_wanted, (size_t) MAX((width - NAME_WIDTH) / CELL_WIDTH, 1));
        if (n_events > 0)
                add_titles(selection, n_cells, n_wanted, lines_add(lines));
        for (size_t i = 0; i < n_events; i++) {
                const Event *event = profile_event(rows, selection->buffer->events.items[i]);
                Line *line = lines_add(lines);

                line_add(line, ROLE_STRONG, profile_string(rows, event->name));
                line_cut(line, NAME_WIDTH);
                line_pad(line, NAME_WIDTH);
                for (size_t cell = 0; cell < n_cells; cell++)
                        add_cell(line, cell < costs[i].n ? costs[i].items[cell] : (Cost){},
                                 profile_string(rows, event->unit));
                array_deinit(&costs[i]);
        }
}
