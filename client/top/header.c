#include "client/top/header.h"

#include <limits.h>

#include "client/top/event-panel.h"
#include "client/top/notices.h"
#include "client/top/strip.h"
#include "proto/base/clock.h"

#define GAP_WIDTH 2
#define LOAD_MIN_HEIGHT 16
#define STRIP_MIN_HEIGHT 14
#define TALL_STRIP_MIN_HEIGHT 36

/* The parts of a line, the most important first. */
typedef Lines Fields;

static Line *field_add(Fields *fields, const char *label) {
        Line *field = lines_add(fields);

        line_add(field, ROLE_LABEL, label);
        return field;
}

/* Adds those that fit. */
static void fields_draw(const Fields *fields, int width, Line *line) {
        ARRAY_FOREACH(field, fields) {
                int gap = line->width > 0 ? GAP_WIDTH : 0;

                if (gap && field->width > width - line->width - gap)
                        continue;
                line_pad(line, line->width + gap);
                line_append(line, field);
        }
}

static void add_span(const Viewer *viewer, const Selection *selection, Fields *fields) {
        static const char *const periods[PERIOD_MAX] = { "interval", "window", "total" };
        const char *kind = viewer->moment.until_ns         ? "moment"
                           : viewer->past.until_ns         ? "history"
                           : !selection->buffer->window_ns ? "range"
                                                           : periods[viewer->settings.period];
        uint64_t length_ns = selection->range.until_ns - MIN(selection->range.since_ns, selection->range.until_ns);
        Line *field = lines_add(fields);

        /* A slice counts where it starts, so a full window is up to one slice short. */
        line_format(field, ROLE_LABEL, "%s ", kind);
        if (selection->span.covered_ns + 3 * NS_PER_SEC / 2 < length_ns) {
                line_add_duration(field, ROLE_STRONG, selection->span.covered_ns);
                line_add(field, ROLE_LABEL, " of ");
        }
        line_add_duration(field, ROLE_STRONG, length_ns);
}

static void add_title(const Viewer *viewer, const Selection *selection, Fields *fields) {
        const Profile *rows = viewer->store.rows;
        const Event *event = profile_event(rows, selection->event);
        const char *name = profile_string(rows, event->name);
        _cleanup_free_ char *input = source_name(viewer->feed.source);
        bool is_now = selection->buffer->window_ns || (viewer->feed.is_live && !viewer->past.until_ns);
        char buffer[TIME_TEXT_MAX_BYTES];
        const char *clock = time_format(selection->range.until_ns ?: clock_now_ns(CLOCK_REALTIME), buffer);

        line_add(lines_add(fields), ROLE_STRONG, "cpuprof");
        line_add(lines_add(fields), ROLE_STRONG, is_now ? strchr(clock, ' ') + 1 : clock);
        if (selection->buffer->paused)
                line_add(lines_add(fields), ROLE_WARNING | STYLE_FILLED, "PAUSED");
        add_span(viewer, selection, fields);
        if (event->frequency) {
                line_add_count(lines_add(fields), ROLE_STRONG, event->frequency);
                line_add(&fields->items[fields->n - 1], ROLE_LABEL, " Hz");
        } else if (event->period)
                line_add_count(field_add(fields, "period "), ROLE_STRONG, event->period);
        if (*name && strcmp(name, PROFILE_DEFAULT_EVENT) != 0)
                line_add(lines_add(fields), ROLE_STRONG, name);
        if (*input)
                line_add(field_add(fields, viewer->feed.source->input ? "file " : "fleet "), ROLE_PLAIN, input);
        if (selection->buffer->host)
                line_add(field_add(fields, "on "), ROLE_PLAIN, profile_string(rows, selection->buffer->host));
}

static uint64_t selection_lost(const Selection *selection) {
        uint64_t lost = 0;

        for (Loss loss = 0; loss < LOSS_MAX; loss++)
                lost += selection->span.lost[loss];
        return lost;
}

static void add_count(Line *field, Role role, uint64_t count, const uint64_t *change) {
        line_add_count(field, role, count);
        if (!change)
                return;
        line_add(field, ROLE_FAINT, " (+");
        line_add_count(field, ROLE_FAINT, *change);
        line_add(field, ROLE_FAINT, ")");
}

static void add_counts(const Viewer *viewer, const Selection *selection, Fields *fields) {
        _cleanup_(selection_deinit) Selection last;
        bool moves = selection->buffer->window_ns && !viewer->moment.until_ns;

        selection_init(&last, selection->store, selection->settings, selection->buffer, NULL);
        if (moves)
                selection_move(&last, slice_buffer_range(selection->buffer, PERIOD_INTERVAL), NULL, NULL);

        add_count(field_add(fields, "samples "), ROLE_STRONG, selection->n_samples, moves ? &last.n_samples : NULL);
        add_count(field_add(fields, "lost "), ROLE_WARNING, selection_lost(selection),
                  moves ? &(uint64_t){ selection_lost(&last) } : NULL);
        for (Loss loss = 0; loss < LOSS_MAX; loss++)
                if (selection->span.lost[loss]) {
                        Line *field = lines_add(fields);

                        line_format(field, ROLE_WARNING, "%s: ", loss_name(loss));
                        add_count(field, ROLE_WARNING, selection->span.lost[loss],
                                  moves && last.span.lost[loss] ? &last.span.lost[loss] : NULL);
                }
        add_count(field_add(fields, "incomplete "), ROLE_STRONG, selection->incomplete,
                  moves ? &last.incomplete : NULL);
        if (selection->hidden)
                add_count(field_add(fields, "hidden "), ROLE_WARNING, selection->hidden, moves ? &last.hidden : NULL);
}

static void add_percent(Line *field, double fraction) {
        line_format(field,
                    fraction >= STALL_NOTABLE ? ROLE_WARNING
                    : fraction >= 0.005       ? ROLE_STRONG
                                              : ROLE_FAINT,
                    "%.0f%%", 100 * fraction);
}

static void add_load(const Selection *selection, bool is_wide, Fields *fields) {
        Load load = load_of(selection);
        Line *field;

        line_format(field_add(fields, "load "), ROLE_STRONG, "%.1f", load.average);
        line_format(field_add(fields, is_wide ? "runnable " : "run "), ROLE_STRONG, "%.*f", is_wide, load.runnable);
        line_format(field_add(fields, is_wide ? "uninterruptible " : "D "), ROLE_STRONG, "%.*f", is_wide,
                    load.uninterruptible);
        add_percent(field_add(fields, "iowait "), load.iowait);
        add_percent(field_add(fields, "steal "), load.steal);
        add_percent(field = field_add(fields, is_wide ? "PSI cpu " : "PSI c "), load.pressure_cpu);
        line_add(field, ROLE_LABEL, is_wide ? " memory " : " m ");
        add_percent(field, load.pressure_memory);
        line_add(field, ROLE_LABEL, " io ");
        add_percent(field, load.pressure_io);
        add_percent(field_add(fields, is_wide ? "throttled " : "thr "), load.throttled);
}

static void draw_notices(const Viewer *viewer, int width, int room, Lines *lines) {
        _cleanup_(lines_deinit) Lines notices = {};

        notices_collect(viewer, &notices);
        for (size_t i = 0; i < notices.n && room > 0; i++) {
                size_t before = lines->n;

                lines_wrap(lines, &notices.items[i], width, MAX(room - (int) (notices.n - 1 - i), 1));
                room -= (int) (lines->n - before);
        }
}

void header_draw(const Viewer *viewer, int width, int height, Canvas *canvas) {
        _cleanup_(lines_deinit) Fields title = {}, counts = {}, load = {};
        const Selection *selection = viewer_cpu_selection(viewer);
        _cleanup_(line_deinit) Line all_counts = {};
        int field_room = height ? width : INT_MAX;
        Line *line = lines_add(&canvas->lines);

        add_title(viewer, selection, &title);
        add_counts(viewer, selection, &counts);
        fields_draw(&title, field_room, line);
        fields_draw(&counts, INT_MAX, &all_counts);
        /* Only on a wide screen, so that the layout does not jump whenever a number gains a digit. */
        if (width < 140 || line->width + GAP_WIDTH + all_counts.width > width)
                line = lines_add(&canvas->lines);
        fields_draw(&counts, field_room, line);

        if (!height || height >= LOAD_MIN_HEIGHT) {
                add_load(selection, field_room >= 110, &load);
                fields_draw(&load, field_room, lines_add(&canvas->lines));
        }
        if (height >= STRIP_MIN_HEIGHT || viewer->moment.until_ns)
                strip_draw(selection, viewer_extent(viewer), viewer->moment, width,
                           height >= TALL_STRIP_MIN_HEIGHT ? 2 : 1, canvas);
        if (viewer->feed.events || selection->buffer->events.n > 1)
                event_panel_draw(selection, field_room, height ? height / 4 : INT_MAX, &canvas->lines);
        draw_notices(viewer, field_room, height ? MAX(height / 7, 1) : INT_MAX, &canvas->lines);
}
