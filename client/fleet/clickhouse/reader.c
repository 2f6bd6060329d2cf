#include "client/fleet/clickhouse/reader.h"

#include <inttypes.h>

#include "client/fleet/clickhouse/columns.h"
#include "client/fleet/clickhouse/conditions.h"
#include "client/fleet/clickhouse/gaps.h"
#include "client/fleet/clickhouse/names.h"
#include "client/fleet/clickhouse/periods.h"
#include "client/fleet/clickhouse/plan.h"
#include "proto/base/memory.h"
#include "proto/model/coarse.h"
#include "proto/model/memory-events.h"

#define FEW_HOSTS_MAX 50

/* What follows the key in an answer. */
typedef struct Sum {
        uint64_t time_ns, thread;
        StringId host;
        union {
                struct {
                        uint64_t stack, count, value, max_value;
                };
                ProcessTotal total;
        };
} Sum;

typedef struct Reader {
        const FleetQuery *asked;
        const Query *query;
        Http *http;
        Plan plan;
        Profile *profile;
        Names names;
        Table hosts; /* StringId → HostRange */
        EventId cpu_event;
        bool by_process, met_merged;
        char step[64]; /* in SQL, the start of a row's step */
        ARRAY(Sum) samples, totals;
} Reader;

static void reader_deinit(Reader *reader) {
        http_free(reader->http);
        plan_deinit(&reader->plan);
        profile_free(reader->profile);
        names_deinit(&reader->names);
        table_deinit(&reader->hosts);
        array_deinit(&reader->samples);
        array_deinit(&reader->totals);
}

static uint64_t read_step(const Reader *reader, Rows *rows) {
        return MAX(rows_number(rows, 4) * NS_PER_SEC, reader->profile->start_ns);
}

static StringId read_text(const Reader *reader, Rows *rows) {
        _cleanup_free_ char *text = rows_string(rows);

        return profile_add_string(reader->profile, text);
}

static int load_spans(Reader *reader, Error *error) {
        _cleanup_(array_cleanup) ARRAY(Span) spans = {};
        _cleanup_(array_cleanup) Sql sql = {};
        Profile *profile = reader->profile;
        uint64_t frequency = 0;
        Rows rows;
        int r;

        sql_add(&sql,
                "SELECT %s AS step, host, min(start_ns), max(end_ns), max(if(summary, toUInt32(0), seconds)), "
                "max(merged), max(frequency), max(push_seconds)",
                reader->step);
        columns_add_names(&sql, span_sum_columns(), "sum(", ")");
        sql_add(&sql, " FROM cpuprof.slices WHERE %s GROUP BY step, host ORDER BY step", reader->plan.all.where.items);

        for (r = sql_select(reader->http, &sql, &reader->plan.all.ids, &rows, error); rows_remain(&rows);) {
                Span span = { .start_ns = read_step(reader, &rows) };
                HostRange *whole = table_put(&reader->hosts, &(StringId){ span.host = read_text(reader, &rows) });
                uint64_t start_ns = rows_number(&rows, 8);

                span.end_ns = rows_number(&rows, 8);
                profile->resolution_ns = MAX(profile->resolution_ns, rows_number(&rows, 4) * NS_PER_SEC);
                reader->met_merged |= rows_number(&rows, 1);
                frequency = MAX(frequency, rows_number(&rows, 8));
                uint64_t interval_ns = rows_number(&rows, 4) * NS_PER_SEC;
                columns_read(&rows, span_sum_columns(), profile, &span);
                rows.is_cut |= span.end_ns < MAX(span.start_ns, start_ns);
                array_push(&spans, span);
                *whole = (HostRange){ span.host, whole->start_ns ?: start_ns, MAX(whole->end_ns, span.end_ns),
                                      whole->covered_ns + span.covered_ns, MAX(whole->interval_ns, interval_ns) };
        }

        TABLE_FOREACH(HostRange, whole, &reader->hosts) {
                profile->start_ns = MIN(profile->start_ns ?: UINT64_MAX, whole->start_ns);
                profile->end_ns = MAX(profile->end_ns, whole->end_ns);
                profile->host = whole->host;
        }
        profile->resolution_ns = MAX(profile->resolution_ns, PERIOD_MIN_NS);
        ARRAY_FOREACH(span, &spans) {
                span->start_ns = MAX(span->start_ns, profile->start_ns);
                profile_add_span(profile, span);
        }
        if (reader->hosts.n > 1) {
                _cleanup_free_ char *name = string_format("%zu hosts", reader->hosts.n);

                profile->host = profile_add_string(profile, name);
        }

        /* Hosts may sample at different rates, and are one event all the same. */
        if (!query_wants_memory(reader->query))
                reader->cpu_event = profile_add_row(profile, ROW_EVENT,
                                                    &(Event){ profile_add_string(profile, PROFILE_DEFAULT_EVENT),
                                                              profile_add_string(profile, "nanoseconds"), frequency });
        return r ?: rows_check(&rows, error);
}

static int load_cpus(Reader *reader, Error *error) {
        _cleanup_(array_cleanup) Sql sql = {};
        bool narrows = query_narrows(reader->query);
        Rows rows;
        int r;

        sql_add(&sql,
                "SELECT %s AS step, host, %s AS number, sum(cpus_user), sum(cpus_kernel), sum(cpus_idle), sum(cpus_hidden) "
                "FROM cpuprof.slices ARRAY JOIN cpus, cpus_user, cpus_kernel, cpus_idle, cpus_hidden WHERE %s "
                "GROUP BY step, host, number",
                reader->step, reader->asked->fleet->grain == GRAIN_PROGRAM ? "bitOr(cpus, 4294967295)" : "cpus",
                reader->plan.all.where.items);
        for (r = sql_select(reader->http, &sql, &reader->plan.all.ids, &rows, error); rows_remain(&rows);) {
                CpuTotal total = { read_step(reader, &rows), reader->cpu_event };

                total.host = read_text(reader, &rows);
                total.cpu = (uint32_t) rows_number(&rows, 4);
                rows.is_cut |= total.cpu >= CPUS_MAX && total.cpu != PROFILE_CPU_ANY;
                for (uint64_t *sum = &total.user; sum <= &total.hidden; sum++)
                        *sum = rows_number(&rows, 8) * !narrows;
                profile_add_cpu(reader->profile, &total);
        }
        return r ?: rows_check(&rows, error);
}

/* Selects a Sum's key. What is the same for all rows is not grouped by, which would slow the server down. */
static void add_sum(const Reader *reader, Sql *sql, const char *keys, const char *sums, const char *table) {
        sql_add(sql, "SELECT %s AS step, %s, %s, %s, %s FROM cpuprof.%s WHERE ", reader->step,
                reader->by_process ? "thread" : "program",
                reader->asked->by_host && !reader->by_process ? "host" : "''", keys, sums, table);
}

static void add_grouping(const Reader *reader, Sql *sql, const char *keys) {
        sql_add(sql, " GROUP BY %s%s%s, %s", reader->plan.step_seconds ? "step, " : "",
                reader->asked->by_host && !reader->by_process ? "host, " : "",
                reader->by_process ? "thread" : "program", keys);
}

static Sum read_sum(Reader *reader, Rows *rows) {
        Sum sum = { read_step(reader, rows) };

        names_want(&reader->names, TABLE_THREADS, sum.thread = rows_number(rows, 8));
        sum.host = read_text(reader, rows);
        return sum;
}

static int load_samples(Reader *reader, bool of_gauges, Error *error) {
        const char *stack = reader->asked->fleet->needs_no_frames ? "outline" : "stack";
        const Batches *batches = of_gauges ? &reader->plan.last : &reader->plan.all;
        _cleanup_(array_cleanup) Sql sql = {};
        Rows rows;
        int r;

        add_sum(reader, &sql, stack, "sum(count), sum(value), max(max_value)", "samples");
        sql_add(&sql, "%s%s", batches->where.items,
                of_gauges           ? " AND gauge"
                : reader->cpu_event ? ""
                                    : " AND NOT gauge");
        if ((r = conditions_add_processes(&sql, reader->http, reader->query, reader->plan.days.items, true, error)) < 0)
                return r;
        conditions_add_code(&sql, reader->query, reader->plan.days.items);
        add_grouping(reader, &sql, stack);

        for (r = sql_select(reader->http, &sql, &batches->ids, &rows, error); rows_remain(&rows);) {
                Sum sum = read_sum(reader, &rows);

                names_want(&reader->names, TABLE_STACKS, sum.stack = rows_number(&rows, 8));
                sum.count = rows_number(&rows, 8);
                sum.value = rows_number(&rows, 8);
                sum.max_value = rows_number(&rows, 8);
                array_push(&reader->samples, sum);
        }
        return r ?: rows_check(&rows, error);
}

static int load_totals(Reader *reader, Error *error) {
        _cleanup_(array_cleanup) Sql sql = {};
        Rows rows;
        int r;

        add_sum(reader, &sql, "cgroup, limit_millicores", "sum(throttled_ns), sum(forks)", "process_totals");
        sql_add(&sql, "%s", reader->plan.all.where.items);
        if ((r = conditions_add_processes(&sql, reader->http, reader->query, reader->plan.days.items, false, error)) <
            0)
                return r;
        add_grouping(reader, &sql, "cgroup, limit_millicores");

        for (r = sql_select(reader->http, &sql, &reader->plan.all.ids, &rows, error); rows_remain(&rows);) {
                Sum sum = read_sum(reader, &rows);

                sum.total.cgroup = read_text(reader, &rows);
                sum.total.limit_millicores = rows_number(&rows, 8);
                sum.total.throttled_ns = rows_number(&rows, 8);
                sum.total.forks = rows_number(&rows, 8);
                array_push(&reader->totals, sum);
        }
        return r ?: rows_check(&rows, error);
}

static void add_sums(Reader *reader) {
        Profile *profile = reader->profile;

        ARRAY_FOREACH(sum, &reader->samples) {
                Sample sample = names_stack(&reader->names, sum->stack);

                sample.time_ns = sum->time_ns;
                sample.thread = names_thread(&reader->names, sum->thread, sum->host);
                sample.cpu = PROFILE_CPU_ANY;
                sample.count = sum->count;
                sample.value = sum->value;
                sample.max_value = sum->max_value;
                profile_add_sample(profile, &sample);
                if (query_narrows(reader->query))
                        profile_add_cpu(profile,
                                        &(CpuTotal){ sample.time_ns, sample.event, PROFILE_CPU_ANY,
                                                     sample.kernel_stack ? 0 : sample.count,
                                                     sample.kernel_stack ? sample.count : 0,
                                                     .host = profile_thread_process(profile, sample.thread)->host });
        }
        ARRAY_FOREACH(sum, &reader->totals) {
                sum->total.time_ns = sum->time_ns;
                sum->total.process =
                        profile_thread(profile, names_thread(&reader->names, sum->thread, sum->host))->process;
                profile_add_process_total(profile, &sum->total);
        }
}

/* As history does. */
static int check_detail(Reader *reader, Error *error) {
        const char *problem = "in part of this range history kept the PIDs of the busiest processes only";
        const char *fix = "select the others with --process, --unit or --cgroup";
        uint64_t draw_ns = 0;

        ARRAY_FOREACH(sample, &reader->profile->samples)
                draw_ns = MAX(draw_ns, reader->cpu_event ? sample->max_value : 0);
        if (draw_ns > 0)
                profile_warn_format(
                        reader->profile, "thinned", "a shorter range is more exact",
                        "history keeps a random part of the rare stacks, each standing for up to %.2f s of CPU time: the "
                        "totals of programs are exact, small costs of functions are estimates",
                        ns_to_seconds(draw_ns));
        if (!reader->by_process && reader->asked->fleet->grain == GRAIN_ANY)
                profile_warn_format(reader->profile, "by-program", "select fewer with --hosts or --label",
                                    "of more than %d hosts, processes are summed by program", FEW_HOSTS_MAX);

        if (!reader->met_merged || reader->query->terms[FILTER_PID].n + reader->query->terms[FILTER_TREE].n == 0)
                return 0;
        if (reader->profile->samples.n == 0)
                return error_set(error, EOPNOTSUPP, "unsupported", "%s, and none of them matches: %s", problem, fix);
        profile_warn_format(reader->profile, "merged-processes", fix, "%s", problem);
        return 0;
}

static int load_sums(Reader *reader, Error *error) {
        Grain grain = reader->asked->fleet->grain;
        int r;

        if (reader->plan.step_seconds)
                snprintf(reader->step, sizeof(reader->step), "toUInt32(toUInt32(time) - toUInt32(time) %% %" PRIu64 ")",
                         reader->plan.step_seconds);
        if ((r = load_spans(reader, error)) < 0)
                return r;

        if (reader->asked->fleet->is_for_few_hosts && reader->hosts.n > FEW_HOSTS_MAX)
                return error_set(error, E2BIG, "limit",
                                 "this examines each host by itself, at most %d, and %zu are selected: "
                                 "choose with --hosts or --label; 'report --sort host' shows the busiest",
                                 FEW_HOSTS_MAX, reader->hosts.n);

        /* The sizes of processes make no sense as those of a program. */
        reader->by_process = grain == GRAIN_PROCESS ||
                             (grain == GRAIN_ANY && (reader->hosts.n <= FEW_HOSTS_MAX || !reader->cpu_event));
        if ((r = load_samples(reader, false, error)) < 0 ||
            (r = reader->cpu_event ? load_cpus(reader, error) : load_samples(reader, true, error)) < 0 ||
            (reader->cpu_event && grain != GRAIN_PROGRAM && (r = load_totals(reader, error)) < 0) ||
            (r = names_load(&reader->names, reader->http, reader->plan.days.items, error)) < 0)
                return r;
        add_sums(reader);
        return check_detail(reader, error);
}

int fleet_load(const FleetQuery *asked, Profile **ret_profile, Error *error) {
        _cleanup_(reader_deinit) Reader reader = { asked, asked->query, .profile = profile_new(0),
                                                   .hosts = TABLE_INIT(StringId, HostRange), .step = "toUInt32(0)" };
        const char *dropped = query_needs_detail(asked->query);
        int r;

        names_init(&reader.names, reader.profile);
        if (dropped)
                return error_set(error, EOPNOTSUPP, "unsupported",
                                 "a fleet holds history, which keeps sums and not %s. Only a host's live window has "
                                 "that detail: use --host",
                                 dropped);
        r = http_open(&asked->fleet->server, asked->timeout_ns, &reader.http, error)
                    ?: plan_init(&reader.plan, reader.http, asked, error);
        if (r == -EREMOTEIO && sql_table_is_missing(reader.http))
                return error_set(error, ENOENT, "not-found",
                                 "%s has no profiles yet: run 'cpuprof push --clickhouse %s'", asked->fleet->server.url,
                                 asked->fleet->server.url);
        if (r < 0 || (reader.plan.all.ids.n > 0 && (r = load_sums(&reader, error)) < 0))
                return r;

        if (reader.hosts.n == 0) {
                reader.profile->start_ns = reader.plan.since_ns;
                reader.profile->end_ns = reader.plan.until_ns;
        }
        if ((r = gaps_warn(reader.profile, &reader.hosts, &reader.plan, reader.http, asked, error)) < 0)
                return r;
        reader.profile->is_sum = true;
        *ret_profile = TAKE_PTR(reader.profile);
        return 0;
}
