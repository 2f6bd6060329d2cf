/* The half of source.h that reads the command line. */
#include <pwd.h>

#include "client/base/times.h"
#include "client/source/event-list.h"
#include "client/source/source.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/parse.h"
#include "proto/base/text.h"

/* The ids below these are Filters. */
enum {
        OPTION_INPUT = FILTER_MAX,
        OPTION_LAST,
        OPTION_SINCE,
        OPTION_UNTIL,
        OPTION_KERNEL_ONLY,
        OPTION_USER_ONLY,
        OPTION_LINES,
        OPTION_STRICT,
};

static const Option options[] = {
        { "input", 'i', "FILE", "Read a saved profile, not the daemon", OPTION_INPUT },
        { "last", 0, "DURATION", "The last 10s, 5m, ...; by default the whole window", OPTION_LAST },
        { "since", 0, "TIME", "From 03:00, 'yesterday 14:30', -2h, ...", OPTION_SINCE },
        { "until", 0, "TIME", "Up to this time", OPTION_UNTIL },
        { "pid", 'p', "PID", "A process", FILTER_PID },
        { "tid", 't', "TID", "A thread", FILTER_TID },
        { "tree", 0, "PID", "A process and its descendants, exited ones too", FILTER_TREE },
        { "process", 0, "NAME", "Every thread of a program, by its file's name", FILTER_PROCESS },
        { "comm", 0, "NAME", "Threads, by their own name", FILTER_COMM },
        { "user", 'u', "USER", "A user's processes, by name or number", FILTER_UID },
        { "unit", 0, "UNIT", "A systemd unit, or a glob; .service is implied", FILTER_UNIT },
        { "cgroup", 0, "CGROUP", "A cgroup and its children", FILTER_CGROUP },
        { "cpu", 'C', "LIST", "These CPUs, such as 0-3,8", FILTER_CPU },
        { "dso", 0, "NAME", "Samples taken in this program or library", FILTER_DSO },
        { "sym", 0, "GLOB", "Samples with this function anywhere in the stack", FILTER_SYM },
        { "event", 'e', "EVENT", "Samples of this event", FILTER_EVENT },
        { "kernel-only", 0, NULL, "Samples taken in the kernel", OPTION_KERNEL_ONLY },
        { "user-only", 0, NULL, "Samples taken in user code", OPTION_USER_ONLY },
        { "lines", 0, NULL, "Add source files and lines", OPTION_LINES },
        { "strict", 0, NULL, "Fail on an empty selection, a gap or a loss", OPTION_STRICT },
        /* As perf spells them. */
        { "comms", 0, "NAME", NULL, FILTER_COMM },
        { "dsos", 0, "NAME", NULL, FILTER_DSO },
        {},
};

static int take_ids(Query *query, Filter filter, const char *argument, Error *error) {
        _cleanup_free_ char *list = string_copy(argument);

        for (char *rest = list, *word; (word = strsep(&rest, ","));) {
                uint64_t id;

                if (option_number(word, 0, INT32_MAX, &id, error) < 0 ||
                    query_add(query, filter, (uint32_t) id, NULL, error) < 0)
                        return -EINVAL;
        }
        return 0;
}

static int take_user(Query *query, const char *argument, Error *error) {
        uint64_t uid;

        if (parse_number(argument, 0, UINT32_MAX, &uid) < 0) {
                const struct passwd *user = getpwnam(argument);

                if (!user)
                        return error_set(error, ENOENT, "usage", "there is no user '%s'; give a name or a number",
                                         argument);
                uid = user->pw_uid;
        }
        return query_add(query, FILTER_UID, (uint32_t) uid, NULL, error);
}

static int take_cpus(Query *query, const char *argument, Error *error) {
        _cleanup_(array_cleanup) CpuList cpus = {};

        if (parse_cpu_list(argument, &cpus) < 0 || cpus.n == 0)
                return error_set(error, EINVAL, "usage", "'%s' is not a list of CPUs such as 0-3,8", argument);
        ARRAY_FOREACH(cpu, &cpus)
                if (query_add(query, FILTER_CPU, *cpu, NULL, error) < 0)
                        return -E2BIG;
        return 0;
}

static int take_events(Query *query, const char *text, Error *error) {
        _cleanup_(event_list_deinit) EventList events = {};
        int r = event_list_add(&events, text, error);

        for (size_t i = 0; r == 0 && i < events.n; i++)
                r = query_add(query, FILTER_EVENT, 0, events.items[i].name, error);
        return r;
}

/* Both ends are read again, as each can settle the other's day. A range that is well spelled but cannot be used fails
 * later, when the message can say what range is held. */
static int take_range(Source *source, Error *error) {
        TimeRange range = {};
        int r = time_range_from_ends(source->since, source->until, clock_now_ns(CLOCK_REALTIME), &range, error);

        if (source->since && source->query.last_ns)
                return error_set(error, EINVAL, "usage", "give either --last or --since");
        source->query.since_ns = range.since_ns;
        source->query.until_ns = range.until_ns;
        return r < 0 && strcmp(error->code, "bad-time") == 0 ? r : 0;
}

static int take_option(void *userdata, int id, const char *argument, Error *error) {
        Source *source = userdata;
        Query *query = &source->query;

        switch (id) {
        case OPTION_INPUT:
                source->input = argument;
                return 0;
        case OPTION_LAST:
                if (source->since)
                        return error_set(error, EINVAL, "usage", "give either --last or --since");
                return option_duration(argument, NS_PER_MSEC, &query->last_ns, error);
        case OPTION_SINCE:
        case OPTION_UNTIL:
                *(id == OPTION_SINCE ? &source->since : &source->until) = argument;
                return take_range(source, error);
        case OPTION_KERNEL_ONLY:
        case OPTION_USER_ONLY:
                *(id == OPTION_KERNEL_ONLY ? &query->kernel_only : &query->user_only) = true;
                if (query->kernel_only && query->user_only)
                        return error_set(error, EINVAL, "usage", "give either --kernel-only or --user-only");
                return 0;
        case OPTION_LINES:
                query->detail |= DETAIL_LINES;
                return 0;
        case OPTION_STRICT:
                source->strict = true;
                return 0;
        case FILTER_PID:
        case FILTER_TID:
        case FILTER_TREE:
                return take_ids(query, id, argument, error);
        case FILTER_UID:
                return take_user(query, argument, error);
        case FILTER_CPU:
                return take_cpus(query, argument, error);
        case FILTER_EVENT:
                return take_events(query, argument, error);
        case FILTER_CGROUP:
                return query_add(query, id, 0, text_after(argument, "/sys/fs/cgroup/") ?: argument, error);
        default:
                return query_add(query, id, 0, argument, error);
        }
}

OptionGroup source_options(Source *source) {
        return (OptionGroup){ "Selection (a repeated option means \"or\", different ones \"and\")", options,
                              take_option, source };
}
