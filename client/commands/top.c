#include <ctype.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>

#include "client/analysis/warnings.h"
#include "client/top/screen.h"
#include "client/top/terminal.h"
#include "proto/base/clock.h"

#define DELAY_MIN_NS (50 * NS_PER_MSEC)
#define DELAY_MAX_NS (3600 * NS_PER_SEC)
#define TEXT_WIDTH 100

typedef struct Top {
        Source source;
        Dictionary *dictionary;
        Viewer viewer;
        const View *view;
        const char *sort;
        uint64_t delay_ns;
        bool once;
        EventList events;
        uint64_t frequency, period;
} Top;

static int take_view(void *field, const Option *option, const char *argument, Error *error) {
        Top *top = field;

        top->view = view_find(argument);
        return top->view ? 0 : error_usage(error, "'%s' is not one of: %s", argument, option->choices);
}

static int take_delay(void *field, const Option *option, const char *argument, Error *error) {
        if (option_duration(field, option, argument, error) < 0)
                return -EINVAL;
        return *(uint64_t *) field > DELAY_MAX_NS ? error_usage(error, "at most an hour") : 0;
}

static int take_filter(void *pattern, const Option *option, const char *argument, Error *error) {
        pattern_set(pattern, argument);
        return strlen(argument) < PATTERN_MAX_BYTES ? 0 : error_usage(error, "at most %d bytes", PATTERN_MAX_BYTES - 1);
}

/* An option's choices are in the order of their enumeration. */
static const Option options[] = {
        { "view", 0, "NAME", "Start in this view", take_view,
          .choices = "threads symbols kernel stacks flame locks waits memory" },
        { "delay", 'd', "SECONDS", "The heartbeat: 1 by default, 0.05 at least", take_delay, offsetof(Top, delay_ns),
          DELAY_MIN_NS },
        { "once", 0, NULL, "Print the view as text, with every row, and end", OPTION_FLAG(Top, once) },
        { "span", 0, "SPAN", "interval, window (the default), or total since the start",
          OPTION_CHOICE(Top, viewer.settings.period, "interval window total") },
        { "group", 0, "KEY", "Threads: by thread, process, program, user, unit or tree",
          OPTION_CHOICE(Top, viewer.settings.grouping, "thread process program user unit tree") },
        { "per-cpu", 0, NULL, "Symbols: a column for each CPU", OPTION_FLAG(Top, viewer.settings.per_cpu) },
        { "fold-user", 0, NULL, "Symbols: user code as one row for each process",
          OPTION_FLAG(Top, viewer.settings.fold_user) },
        { "unfold", 0, NULL, FOLD_OPTION_HELP, OPTION_FLAG(Top, viewer.settings.unfold) },
        { "calls", 0, "SHAPE", "Flame: as a graph, or a tree of callees or callers",
          OPTION_CHOICE(Top, viewer.settings.calls, "graph callees callers") },
        { "sort", 's', "COLUMN", "Sort by the column with this title", OPTION_TEXT(Top, sort) },
        { "filter", 0, "TEXT", "Only the rows that hold this text", take_filter,
          offsetof(Top, viewer.settings.filter) },
        { "event", 'e', "EVENT[,SCALE|,=PERIOD]", "Sample this event, from now on; repeat it for a column each",
          OPTION_EVENTS(Top, events) },
        { "freq", 'F', "HZ", "Sample at this rate, from now on; 999 with -e",
          OPTION_NUMBER(Top, frequency, 1, INT32_MAX) },
        { "count", 'c', "PERIOD", "One sample for this many events, in place of -F",
          OPTION_NUMBER(Top, period, 1, INT64_MAX) },
        { "all-cpus", 'a', NULL, NULL },
        { "call-graph", 0, "MODE", "Accepted as in perf, like -g; stacks are always on" },
        { "stacks", 'g', NULL, NULL },
        { "stdio", 0, NULL, NULL, OPTION_FLAG(Top, once) },
        {},
};

static const Usage usage = {
        .synopsis = "top [OPTION]...",
        .description =
                "Shows what the CPUs are doing, live: threads, functions, the kernel in plain words, stacks and a\n"
                "flame graph. Press ? in it for the keys. With no terminal it prints one view and ends.\n"
                "Run as root with no daemon, it starts one for itself.\n",
        .examples = "cpuprof top\n"
                    "cpuprof top --view kernel --span interval\n"
                    "cpuprof top --once --view symbols --process postgres\n"
                    "cpuprof top -e cpu-clock -e page-faults -e sched:sched_switch,=10\n"
                    "cpuprof top --since 03:00 --until 03:10\n"
                    "cpuprof top -i profile.cpuprof --view flame\n",
};

static void top_deinit(Top *top) {
        viewer_deinit(&top->viewer);
        dictionary_free(top->dictionary);
        event_list_deinit(&top->events);
        source_deinit(&top->source);
}

/* In a file or in the past, events are selected. Otherwise they are recorded, unless they are the window's own. */
static int choose_events(Top *top, Source *source, Feed *feed, Error *error) {
        EventList *events = &top->events;
        bool has_rate = top->frequency || top->period;

        if (top->frequency && top->period)
                return error_usage(error, "give either -F or -c");
        if (source_is_stored(source) || source->since || source->until)
                return has_rate ? error_usage(error, "-F and -c are for live samples")
                                : event_list_select(events, &source->query, error);

        if (events->n == 0)
                event_list_add(events, PROFILE_DEFAULT_EVENT, error);
        ARRAY_FOREACH(event, events)
                if (has_rate || event->period || event->scale > 0 || strcmp(event->name, PROFILE_DEFAULT_EVENT) != 0)
                        feed->events = events;
        feed->frequency = top->frequency;
        feed->period = top->period;
        return 0;
}

static int await_samples(Viewer *viewer, Error *error) {
        Feed *feed = &viewer->feed;
        int timeout_msec =
                (int) MIN((feed->endpoint->timeout_ns + feed->interval_ns) / NS_PER_MSEC, (uint64_t) INT32_MAX);

        for (feed_dispatch(feed); viewer_is_collecting(viewer) && !feed->retry_ns; feed_dispatch(feed))
                if (poll(&(struct pollfd){ connection_fd(feed->connection), POLLIN }, 1, timeout_msec) == 0)
                        return error_set(
                                error, ETIMEDOUT, "timeout",
                                "timed out: the daemon sent no samples; check that it runs, or raise --timeout");
        *error = viewer_is_collecting(viewer) ? feed->disconnect_error : viewer_stream(viewer)->error;
        return error->message[0] ? -EIO : 0;
}

/* Only for missing samples: the header has shown the other warnings. */
static int report_missing(const Viewer *viewer) {
        const Selection *selection = viewer->pane->view->event ? &viewer->selection : viewer_cpu_selection(viewer);
        _cleanup_(profile_freep) Profile *profile = selection_to_profile(selection);
        const Source *source = viewer->feed.source;
        const Profile *rows = viewer->store.rows;

        ARRAY_FOREACH(timed, &viewer->selection.buffer->warnings)
                profile_warn(profile, profile_string(rows, timed->warning.code),
                             profile_string(rows, timed->warning.message), profile_string(rows, timed->warning.fix));

        _cleanup_(warnings_deinit) Warnings warnings = warnings_collect(profile, &source->query);
        warnings_print(&warnings, SEVERITY_MISSING);
        return warnings_status(&warnings, source->strict);
}

static int print_once(Viewer *viewer) {
        _cleanup_(canvas_deinit) Canvas canvas = {};
        struct winsize size = {};
        Error error;

        if (await_samples(viewer, &error) < 0)
                return command_fail(&error);
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
        screen_compose(viewer, size.ws_col ?: TEXT_WIDTH, 0, &canvas);
        ARRAY_FOREACH(line, &canvas.lines) {
                _cleanup_free_ char *text = line_text(line);

                if (*text || line != array_last(&canvas.lines))
                        puts(text);
        }
        return report_missing(viewer);
}

/* Returns the exit status, or less than 0 the signal that ended the viewer. */
static int top_run(Top *top, Endpoint *endpoint) {
        Viewer *viewer = &top->viewer;
        Query *query = &top->source.query;
        Error error;
        int r;

        /* Only the view of symbols has a column for each event. */
        top->view = top->view ?: top->events.n > 1 ? &symbols_view : views[0];

        int sort = top->sort ? view_find_column(top->view, top->sort) : 0;
        if (sort < 0)
                return usage_error("top", "--sort: the %c%s view cannot be sorted by '%s'", tolower(*top->view->title),
                                   top->view->title + 1, top->sort);

        /* The viewer applies --kernel-only and --user-only itself, so that a key can undo them. */
        viewer->settings.space = query->kernel_only ? SPACE_KERNEL : query->user_only ? SPACE_USER : SPACE_BOTH;
        query->kernel_only = query->user_only = false;
        viewer->settings.unfold |= !fold_suits(query);

        setlocale(LC_CTYPE, "");
        top->dictionary = dictionary_load(&viewer->dictionary_problem);
        viewer_init(viewer, top->dictionary, endpoint, &top->source, top->delay_ns);
        if (choose_events(top, &top->source, &viewer->feed, &error) < 0 || feed_open(&viewer->feed, &error) < 0)
                return command_fail(&error);
        viewer_show(viewer, top->view);
        viewer->pane->page.sort = sort;
        if (top->once || !terminal_is_usable())
                return print_once(viewer);

        r = terminal_run(viewer, &error);
        return r < 0 ? command_fail(&error) : r == SIGINT ? EXIT_SUCCESS : -r;
}

int command_top(Endpoint *endpoint, char **argv) {
        Top top = { .viewer.settings.period = PERIOD_WINDOW, .delay_ns = NS_PER_SEC };
        const OptionGroup groups[] = { { "Viewer", options, &top }, source_options(&top.source), {} };

        options_parse(&usage, groups, endpoint, argv);
        int status = top_run(&top, endpoint);
        top_deinit(&top);

        /* The signal is raised only now, as a private daemon had to be stopped first. */
        if (status < 0) {
                signal(-status, SIG_DFL);
                raise(-status);
        }
        return status < 0 ? EXIT_FAILURE : status;
}
