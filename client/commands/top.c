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

enum {
        OPTION_VIEW,
        OPTION_DELAY,
        OPTION_ONCE,
        OPTION_SPAN,
        OPTION_GROUP,
        OPTION_PER_CPU,
        OPTION_FOLD_USER,
        OPTION_CALLS,
        OPTION_SORT,
        OPTION_FILTER,
        OPTION_EVENT,
        OPTION_FREQUENCY,
        OPTION_PERIOD,
        OPTION_IGNORED,
};

/* In the order of the ids. An option's choices are in the order of their enumeration. */
static const Option options[] = {
        { "view", 0, "NAME", "Start in this view", OPTION_VIEW, "threads symbols kernel stacks flame locks waits" },
        { "delay", 'd', "SECONDS", "The heartbeat: 1 by default, 0.05 at least", OPTION_DELAY },
        { "once", 0, NULL, "Print the view as text, with every row, and end", OPTION_ONCE },
        { "span", 0, "SPAN", "interval, window (the default), or total since the start", OPTION_SPAN,
          "interval window total" },
        { "group", 0, "KEY", "Threads: by thread, process, program, user, unit or tree", OPTION_GROUP,
          "thread process program user unit tree" },
        { "per-cpu", 0, NULL, "Symbols: a column for each CPU", OPTION_PER_CPU },
        { "fold-user", 0, NULL, "Symbols: user code as one row for each process", OPTION_FOLD_USER },
        { "calls", 0, "SHAPE", "Flame: as a graph, or a tree of callees or callers", OPTION_CALLS,
          "graph callees callers" },
        { "sort", 's', "COLUMN", "Sort by the column with this title", OPTION_SORT },
        { "filter", 0, "TEXT", "Only the rows that hold this text", OPTION_FILTER },
        { "event", 'e', "EVENT[,SCALE|,=PERIOD]", "Sample this event, from now on; repeat it for a column each",
          OPTION_EVENT },
        { "freq", 'F', "HZ", "Sample at this rate, from now on; 999 with -e", OPTION_FREQUENCY },
        { "count", 'c', "PERIOD", "One sample for this many events, in place of -F", OPTION_PERIOD },
        { "all-cpus", 'a', NULL, NULL, OPTION_IGNORED },
        { "call-graph", 0, "MODE", "Accepted as in perf, like -g; stacks are always on", OPTION_IGNORED },
        { "stacks", 'g', NULL, NULL, OPTION_IGNORED },
        { "stdio", 0, NULL, NULL, OPTION_ONCE },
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

typedef struct Arguments {
        Settings *settings;
        const View *view;
        const char *sort;
        uint64_t delay_ns;
        bool once;
        EventList events;
        uint64_t frequency, period;
} Arguments;

static void arguments_deinit(Arguments *arguments) {
        event_list_deinit(&arguments->events);
}

static int refuse_choice(int id, const char *argument, Error *error) {
        return error_set(error, EINVAL, "usage", "'%s' is not one of: %s", argument, options[id].choices);
}

static int take_choice(int id, const char *argument, unsigned *ret, Error *error) {
        const char *word = options[id].choices;

        for (*ret = 0; *word; ++*ret) {
                size_t n = strcspn(word, " ");

                if (strlen(argument) == n && strncasecmp(word, argument, n) == 0)
                        return 0;
                word += n + strspn(word + n, " ");
        }
        return refuse_choice(id, argument, error);
}

static int take_option(void *userdata, int id, const char *argument, Error *error) {
        Arguments *arguments = userdata;
        Settings *settings = arguments->settings;

        switch (id) {
        case OPTION_VIEW:
                arguments->view = view_find(argument);
                return arguments->view ? 0 : refuse_choice(id, argument, error);
        case OPTION_DELAY:
                if (option_duration(argument, DELAY_MIN_NS, &arguments->delay_ns, error) < 0)
                        return -EINVAL;
                return arguments->delay_ns > DELAY_MAX_NS ? error_set(error, ERANGE, "usage", "at most an hour") : 0;
        case OPTION_SPAN:
                return take_choice(id, argument, &settings->period, error);
        case OPTION_GROUP:
                return take_choice(id, argument, &settings->grouping, error);
        case OPTION_CALLS:
                return take_choice(id, argument, &settings->calls, error);
        case OPTION_FILTER:
                if (strlen(argument) >= PATTERN_MAX_BYTES)
                        return error_set(error, E2BIG, "usage", "at most %d bytes", PATTERN_MAX_BYTES - 1);
                pattern_set(&settings->filter, argument);
                return 0;
        case OPTION_EVENT:
                return event_list_add(&arguments->events, argument, error);
        case OPTION_FREQUENCY:
                return option_number(argument, 1, INT32_MAX, &arguments->frequency, error);
        case OPTION_PERIOD:
                return option_number(argument, 1, INT64_MAX, &arguments->period, error);
        case OPTION_SORT:
                arguments->sort = argument;
                return 0;
        default:
                arguments->once |= id == OPTION_ONCE;
                settings->per_cpu |= id == OPTION_PER_CPU;
                settings->fold_user |= id == OPTION_FOLD_USER;
                return 0;
        }
}

/* In a file or in the past, events are selected. Otherwise they are recorded, unless the window's own will do. */
static int choose_events(Arguments *arguments, Source *source, Feed *feed, Error *error) {
        EventList *events = &arguments->events;
        bool has_rate = arguments->frequency || arguments->period;

        if (arguments->frequency && arguments->period)
                return error_set(error, EINVAL, "usage", "give either -F or -c");
        if (source->input || source->since || source->until) {
                if (has_rate)
                        return error_set(error, EINVAL, "usage", "-F and -c are for live samples");
                ARRAY_FOREACH(event, events)
                        if (query_add(&source->query, FILTER_EVENT, 0, event->name, error) < 0)
                                return -EINVAL;
                return 0;
        }

        if (events->n == 0)
                event_list_add(events, PROFILE_DEFAULT_EVENT, error);
        ARRAY_FOREACH(event, events)
                if (has_rate || event->period || event->scale > 0 || strcmp(event->name, PROFILE_DEFAULT_EVENT) != 0)
                        feed->events = events;
        feed->frequency = arguments->frequency;
        feed->period = arguments->period;
        return 0;
}

static int await_samples(Viewer *viewer, Error *error) {
        Feed *feed = &viewer->feed;
        int patience_msec =
                (int) MIN((feed->endpoint->timeout_ns + feed->interval_ns) / NS_PER_MSEC, (uint64_t) INT32_MAX);

        for (feed_dispatch(feed); viewer_is_collecting(viewer) && !feed->retry_ns; feed_dispatch(feed))
                if (poll(&(struct pollfd){ feed_fd(feed), POLLIN }, 1, patience_msec) == 0)
                        return error_set(
                                error, ETIMEDOUT, "timeout",
                                "timed out: the daemon sent no samples; check that it runs, or raise --timeout");
        *error = viewer_is_collecting(viewer) ? feed->loss : viewer_stream(viewer)->refusal;
        return error->message[0] ? -EIO : 0;
}

/* The header has told the rest of what the text lacks. */
static int report_missing(const Viewer *viewer) {
        const Scene *scene = viewer->pane->view->event ? &viewer->scene : viewer_overview(viewer);
        _cleanup_(profile_freep) Profile *profile = scene_to_profile(scene, true);
        const Source *source = viewer->feed.source;
        const Profile *rows = viewer->catalog.rows;

        ARRAY_FOREACH(dated, &viewer->scene.reel->warnings)
                profile_warn(profile, profile_string(rows, dated->warning.code),
                             profile_string(rows, dated->warning.message), profile_string(rows, dated->warning.fix));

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
static int top_run(Endpoint *endpoint, int argc, char **argv) {
        _cleanup_(source_deinit) Source source = {};
        _cleanup_(dictionary_freep) Dictionary *dictionary = NULL;
        _cleanup_(viewer_deinit) Viewer viewer = { .settings.period = PERIOD_WINDOW };
        _cleanup_(arguments_deinit) Arguments arguments = { &viewer.settings, .delay_ns = NS_PER_SEC };
        OptionGroup groups[] = { { "Viewer", options, take_option, &arguments }, source_options(&source), {} };
        Error error;
        int r;

        if (options_parse(&usage, groups, endpoint, argc, argv, &r) < 0)
                return r;

        /* That is the view with a column for each event. */
        arguments.view = arguments.view ?: arguments.events.n > 1 ? &symbols_view : view_at(0);

        int sort = arguments.sort ? view_find_column(arguments.view, arguments.sort) : 0;
        if (sort < 0)
                return usage_error("top", "--sort: the %s view cannot be sorted by '%s'", arguments.view->name,
                                   arguments.sort);

        /* The viewer does this itself, so that a key can undo it. */
        viewer.settings.space = source.query.kernel_only ? SPACE_KERNEL
                                : source.query.user_only ? SPACE_USER
                                                         : SPACE_BOTH;
        source.query.kernel_only = source.query.user_only = false;

        setlocale(LC_CTYPE, "");
        dictionary = dictionary_load(&viewer.dictionary_problem);
        viewer_init(&viewer, dictionary, endpoint, &source, arguments.delay_ns);
        if (choose_events(&arguments, &source, &viewer.feed, &error) < 0 || feed_open(&viewer.feed, &error) < 0)
                return command_fail(&error);
        viewer_show(&viewer, arguments.view);
        viewer.pane->sort = sort;
        if (arguments.once || !terminal_is_usable())
                return print_once(&viewer);

        r = terminal_run(&viewer, &error);
        return r < 0 ? command_fail(&error) : r == SIGINT ? EXIT_SUCCESS : -r;
}

int command_top(Endpoint *endpoint, int argc, char **argv) {
        int status = top_run(endpoint, argc, argv);

        /* Only now, as a private daemon had to be stopped first. */
        if (status < 0) {
                signal(-status, SIG_DFL);
                raise(-status);
        }
        return status < 0 ? EXIT_FAILURE : status;
}
