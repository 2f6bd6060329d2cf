#include "client/base/output.h"
#include "client/commands/stat/print.h"
#include "client/source/record-target.h"
#include "proto/base/clock.h"
#include "proto/base/log.h"

#define RUNS_MAX 100000
#define INTERVAL_MIN_MSEC 10
#define INTERVAL_MAX_MSEC 86400000

#define USUAL_EVENTS "context-switches,cpu-migrations,page-faults,cycles,instructions,branches,branch-misses"

/* What each further -d adds. */
static const char *const detailed_events[] = {
        "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
        "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
        "L1-dcache-prefetches,L1-dcache-prefetch-misses",
};

typedef struct Stat {
        RecordTarget target;
        StatStyle style;
        uint64_t n_runs, interval_msec;
        size_t detail;
        bool per_cpu;
        const char *path;

        Output output;
        Counts latest, sum;
        bool has_printed;
        int status; /* of the first run that failed */
} Stat;

static int take_detail(void *stat, const Option *option, const char *argument, Error *error) {
        ((Stat *) stat)->detail++;
        return 0;
}

static const Option options[] = {
        { "repeat", 'r', "N", "Measure N times, and print the mean and its spread",
          OPTION_NUMBER(Stat, n_runs, 1, RUNS_MAX) },
        { "interval-print", 'I', "MSEC", "Print the counts of each interval",
          OPTION_NUMBER(Stat, interval_msec, INTERVAL_MIN_MSEC, INTERVAL_MAX_MSEC) },
        { "per-cpu", 'A', NULL, "With -a, a row for each CPU", OPTION_FLAG(Stat, per_cpu) },
        { "detailed", 'd', NULL, "Add cache events; repeat it for more", take_detail },
        { "json", 'j', NULL, "Print JSON; with -I, one line for each interval", OPTION_FLAG(Stat, style.as_json) },
        { "field-separator", 'x', "TEXT", "Print values with TEXT between them", OPTION_TEXT(Stat, style.separator) },
        { "output", 'o', "FILE", "Write to FILE, apart from the command's own output", OPTION_TEXT(Stat, path) },
        /* As perf spells them. */
        { "no-aggr", 0, NULL, NULL, OPTION_FLAG(Stat, per_cpu) },
        { "big-num", 'B', NULL, NULL },
        {},
};

static const Usage usage = {
        .synopsis = "stat [OPTION]... [[--] COMMAND [ARGUMENT]...]",
        .description = "Counts events in a command and its children, in running processes, or on the machine.\n"
                       "With -a or -p, a command only sets the duration.\n",
        .examples = "cpuprof stat xz big.tar\n"
                    "cpuprof stat -r 10 -e page-faults,cycles:u ./benchmark\n"
                    "cpuprof stat -p 1234 -I 1000 -e context-switches\n"
                    "sudo cpuprof stat -a -A --duration 10s --json\n",
        .runs_command = true,
};

static void stat_deinit(Stat *stat) {
        record_target_deinit(&stat->target);
        output_deinit(&stat->output);
        counts_deinit(&stat->latest);
        counts_deinit(&stat->sum);
}

static int print_interval(Stat *stat, const Counts *now, Error *error) {
        _cleanup_(counts_deinit) Counts change = {};
        bool is_first = !EXCHANGE(stat->has_printed, true);

        counts_add(&change, now, is_first ? NULL : &stat->latest);
        stat_print(&stat->style, &change, now->seconds.mean, is_first, stat->output.file);
        return output_commit(&stat->output, error) ?: stat->output.reader_gone ? SESSION_STOP : 0;
}

static int take_counts(void *userdata, const msgpack_object *body, bool is_update, Error *error) {
        Stat *stat = userdata;
        Counts now = counts_decode(body, stat->per_cpu);
        int r = is_update && stat->interval_msec ? print_interval(stat, &now, error) : 0;

        if (stat->latest.seconds.n == 0 && now.own_only)
                log_warning("hidden: only the processes that are yours, and what they start, are counted; "
                            "to count everything, use sudo");
        counts_deinit(&stat->latest);
        stat->latest = now;
        return r;
}

static double seconds_of(struct timeval time) {
        return (double) time.tv_sec + (double) time.tv_usec / 1e6;
}

/* Returns 1 if the user has interrupted it. */
static int run_once(Stat *stat, const Endpoint *endpoint, Connection *connection, Error *error) {
        _cleanup_(workload_deinit) Workload workload = {};
        _cleanup_(packer_deinit) Packer params = params_new();
        Session session = { connection, "count", &params, .take = take_counts, .userdata = stat };
        int r;

        event_list_encode(&stat->target.events, 0, 0, &params);
        if (stat->interval_msec)
                pack_uint(pack_key(&params, "interval_ns"), stat->interval_msec * NS_PER_MSEC);
        r = record_target_run(&stat->target, endpoint, &workload, &session, error);
        stat->status = stat->status ?: workload.status;
        if (r < 0)
                return r;

        /* The daemon's time includes two messages, which a short command would notice. */
        if (record_target_is_command(&stat->target)) {
                ARRAY_FOREACH(count, &stat->latest.list)
                        count->was_detached = stat->target.gains_privileges;
                stat->latest.seconds.mean = ns_to_seconds(session.elapsed_ns);
                running_stats_add(&stat->sum.user_seconds, seconds_of(workload.usage.ru_utime));
                running_stats_add(&stat->sum.system_seconds, seconds_of(workload.usage.ru_stime));
        }
        counts_add(&stat->sum, &stat->latest, NULL);
        return session.signal != 0;
}

static int stat_run(Stat *stat, const Endpoint *endpoint, Error *error) {
        _cleanup_(connection_freep) Connection *connection = NULL;
        int r;

        if ((r = output_open(&stat->output, stat->path, error)) < 0 ||
            (r = connection_open(endpoint, /* may_start_daemon= */ true, &connection, error)) < 0)
                return r;
        for (uint64_t run = 0; r == 0 && run < stat->n_runs; run++)
                r = run_once(stat, endpoint, connection, error);
        if (r < 0)
                return r;
        if (!stat->interval_msec)
                stat_print(&stat->style, &stat->sum, STAT_WHOLE_RUN, true, stat->output.file);
        return output_commit(&stat->output, error);
}

static int stat_check(Stat *stat, Error *error) {
        const RecordTarget *target = &stat->target;
        bool is_machine = !record_target_is_command(target) && target->pids.n + target->tids.n == 0;

        if (stat->per_cpu && !is_machine)
                return error_usage(error, "-A needs -a");
        if (stat->n_runs > 1 && stat->interval_msec)
                return error_usage(error, "give either -r or -I");
        if (stat->n_runs > 1 && !target->command && !target->duration_ns)
                return error_usage(error, "-r needs a command or --duration");
        if (stat->style.as_json && stat->style.separator)
                return error_usage(error, "give either --json or -x");

        if (stat->style.separator && strcmp(stat->style.separator, "\\t") == 0)
                stat->style.separator = "\t";
        if (target->events.n == 0)
                event_list_add(&stat->target.events,
                               is_machine ? "cpu-clock," USUAL_EVENTS : "task-clock," USUAL_EVENTS, error);
        for (size_t i = 0; i < MIN(stat->detail, ELEMENTSOF(detailed_events)); i++)
                event_list_add(&stat->target.events, detailed_events[i], error);
        ARRAY_FOREACH(event, &target->events)
                if (event->period || event->scale > 0)
                        return error_usage(error, "stat takes no samples, so %s can have no rate", event->name);
        return 0;
}

int command_stat(Endpoint *endpoint, char **argv) {
        _cleanup_(stat_deinit) Stat stat = { .n_runs = 1 };
        const OptionGroup groups[] = { record_target_options(&stat.target), { "Counting", options, &stat }, {} };
        Error error;
        char **words = options_parse(&usage, groups, endpoint, argv);
        int r;

        if (record_target_finish(&stat.target, words, endpoint, &error) < 0 || stat_check(&stat, &error) < 0)
                return usage_error("stat", "%s", error.message);

        if (!stat.style.as_json && !stat.style.separator)
                output_mention_extension(stat.path, "text", TEXT_EXTENSIONS);

        _cleanup_free_ char *subject = record_target_describe(&stat.target);
        stat.style.subject = subject;
        r = stat_run(&stat, endpoint, &error);
        if (r < 0)
                log_error("%s", error.message);
        return stat.status ?: r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
