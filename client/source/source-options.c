/* The half of source.h that reads the command line. */
#include <pwd.h>

#include "client/base/times.h"
#include "client/source/event-list.h"
#include "client/source/source.h"
#include "proto/base/clock.h"
#include "proto/base/parse.h"
#include "proto/base/text.h"

static int add_numbers(Query *query, const Option *option, const char *argument, Error *error) {
        _cleanup_(array_cleanup) IdList ids = {};
        int r = (option->value == FILTER_CPU ? option_cpus : option_ids)(&ids, option, argument, error);

        for (size_t i = 0; r == 0 && i < ids.n; i++)
                r = query_add(query, option->value, ids.items[i], NULL, error);
        return r;
}

static int add_user(Query *query, const char *argument, Error *error) {
        uint64_t uid;

        if (parse_number(argument, 0, UINT32_MAX, &uid) < 0) {
                const struct passwd *user = getpwnam(argument);

                if (!user)
                        return error_usage(error, "there is no user '%s'; give a name or a number", argument);
                uid = user->pw_uid;
        }
        return query_add(query, FILTER_UID, (uint32_t) uid, NULL, error);
}

static int add_events(Query *query, const char *text, Error *error) {
        _cleanup_(event_list_deinit) EventList events = {};

        return event_list_add(&events, text, error) ?: event_list_select(&events, query, error);
}

static int take_filter(void *source, const Option *option, const char *argument, Error *error) {
        Query *query = &((Source *) source)->query;
        Filter filter = option->value;

        if (filter == FILTER_UID)
                return add_user(query, argument, error);
        if (filter == FILTER_EVENT)
                return add_events(query, argument, error);
        if (filter == FILTER_CGROUP)
                argument = text_after(argument, "/sys/fs/cgroup/") ?: argument;
        return filter_is_text(filter) ? query_add(query, filter, 0, argument, error)
                                      : add_numbers(query, option, argument, error);
}

static int take_last(void *field, const Option *option, const char *argument, Error *error) {
        Source *source = field;

        return source->since ? error_usage(error, "give either --last or --since")
                             : option_duration(&source->query.last_ns, option, argument, error);
}

/* Both ends are read again, as each can decide the other's day. A range that is well spelled but cannot be used fails
 * later, when the message can say what range is held. */
static int take_time(void *field, const Option *option, const char *argument, Error *error) {
        Source *source = field;
        TimeRange range = {};

        *(option->value ? &source->until : &source->since) = argument;
        if (source->since && source->query.last_ns)
                return error_usage(error, "give either --last or --since");

        int r = time_range_from_ends(source->since, source->until, clock_now_ns(CLOCK_REALTIME), &range, error);
        source->query.since_ns = range.since_ns;
        source->query.until_ns = range.until_ns;
        return r < 0 && strcmp(error->code, "bad-time") == 0 ? r : 0;
}

static int take_space(void *source, const Option *option, const char *argument, Error *error) {
        Query *query = &((Source *) source)->query;

        *(option->value ? &query->kernel_only : &query->user_only) = true;
        return query->kernel_only && query->user_only ? error_usage(error, "give either --kernel-only or --user-only")
                                                      : 0;
}

static int take_lines(void *source, const Option *option, const char *argument, Error *error) {
        ((Source *) source)->query.detail |= DETAIL_LINES;
        return 0;
}

static int take_input(void *field, const Option *option, const char *argument, Error *error) {
        Source *source = field;

        array_push(&source->inputs, argument);
        source->input = source->inputs.items[0];
        return 0;
}

static int take_hosts(void *field, const Option *option, const char *argument, Error *error) {
        return strchr(argument, ',') ? error_usage(error, "repeat it for each name or glob, with no commas")
                                     : option_words(field, option, argument, error);
}

#define OPTION_FILTER(filter) take_filter, .value = filter, .repeats = true

static int take_label(void *source, const Option *option, const char *argument, Error *error) {
        array_push(&((Source *) source)->fleet.labels, argument);
        return strchr(argument, '=') ? 0 : error_usage(error, "give KEY=VALUE, such as region=eu");
}

static const Option options[] = {
        { "input", 'i', "FILE", "Read a saved profile, not the daemon; several are summed", take_input,
          .repeats = true },
        { "fleet", 0, "URL", "Read what hosts have pushed to this ClickHouse", option_url,
          offsetof(Source, fleet.server.url) },
        { "label", 0, "KEY=VALUE", "Of a fleet's hosts, those with this label", take_label, .repeats = true },
        { "password-file", 0, "FILE", "Holds the password of --fleet's user",
          OPTION_TEXT(Source, fleet.server.password_file) },
        { "ca-file", 0, "FILE", "Check --fleet's certificate against this", OPTION_TEXT(Source, fleet.server.ca_file) },
        { "hosts", 0, "GLOB", "Of several hosts, those with this name", take_hosts, offsetof(Source, hosts.globs),
          .repeats = true },
        { "last", 0, "DURATION", "The last 10s, 5m, ...; by default the whole window", take_last, .min = NS_PER_MSEC },
        { "since", 0, "TIME", "From 03:00, 'yesterday 14:30', -2h, ...", take_time },
        { "until", 0, "TIME", "Up to this time", take_time, .value = true },
        { "pid", 'p', "PID", "A process", OPTION_FILTER(FILTER_PID) },
        { "tid", 't', "TID", "A thread", OPTION_FILTER(FILTER_TID) },
        { "tree", 0, "PID", "A process and its descendants, exited ones too", OPTION_FILTER(FILTER_TREE) },
        { "process", 0, "NAME", "Every thread of a program, by its file, started name or script",
          OPTION_FILTER(FILTER_PROCESS) },
        { "comm", 0, "NAME", "Threads, by their own name", OPTION_FILTER(FILTER_COMM) },
        { "user", 'u', "USER", "A user's processes, by name or number", OPTION_FILTER(FILTER_UID) },
        { "unit", 0, "UNIT", "A systemd unit, or a glob; .service is implied", OPTION_FILTER(FILTER_UNIT) },
        { "cgroup", 0, "CGROUP", "A cgroup and its children", OPTION_FILTER(FILTER_CGROUP) },
        { "cpu", 'C', "LIST", "These CPUs, such as 0-3,8", OPTION_FILTER(FILTER_CPU) },
        { "dso", 0, "NAME", "Samples taken in this program or library", OPTION_FILTER(FILTER_DSO) },
        { "sym", 0, "GLOB", "Samples with this function anywhere in the stack", OPTION_FILTER(FILTER_SYM) },
        { "event", 'e', "EVENT", "Samples of this event", OPTION_FILTER(FILTER_EVENT) },
        { "kernel-only", 0, NULL, "Samples taken in the kernel", take_space, .value = true },
        { "user-only", 0, NULL, "Samples taken in user code", take_space },
        { "lines", 0, NULL, "Add source files and lines", take_lines },
        { "strict", 0, NULL, "Fail on an empty selection, a gap or a loss", OPTION_FLAG(Source, strict) },
        /* As perf spells them. */
        { "comms", 0, "NAME", NULL, OPTION_FILTER(FILTER_COMM) },
        { "dsos", 0, "NAME", NULL, OPTION_FILTER(FILTER_DSO) },
        {},
};

OptionGroup source_options(Source *source) {
        return (OptionGroup){ "Selection (a repeated option means \"or\", different ones \"and\")", options, source };
}
