#include "client/source/wait-source.h"

#include <sys/prctl.h>

#include "client/base/times.h"
#include "client/source/session.h"
#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/model/profile-select.h"
#include "proto/model/waits.h"
#include "proto/wire/profile-codec.h"
#include "proto/wire/query-codec.h"

#define DEFAULT_DURATION_NS (5 * NS_PER_SEC)
#define UPDATE_INTERVAL_NS (2 * NS_PER_SEC)
#define OVERHANG_MAX_NS (500 * NS_PER_MSEC)

typedef struct TraceSum {
        const WaitSource *waits;
        bool wants_past;
        Profile *sum;
        Profile *latest; /* not yet in the sum: the next update replaces its waits that are still open */
        char own_comm[16];
        uint32_t own_pid, copy_pid;
} TraceSum;

void wait_source_deinit(WaitSource *waits) {
        workload_deinit(&waits->workload);
        source_deinit(&waits->source);
}

static bool wait_source_has_range(const WaitSource *waits) {
        return waits->source.since || waits->source.until || waits->source.query.last_ns;
}

int wait_source_check(const WaitSource *waits, const Endpoint *endpoint, Error *error) {
        const char *ahead = waits->command ? "a command" : waits->duration_ns ? "--duration" : NULL;

        if (waits->command && waits->duration_ns)
                return error_usage(error, "give either --duration or a command");
        if (ahead && (waits->source.input || wait_source_has_range(waits)))
                return error_usage(error, "%s traces from now on, and cannot be used with %s", ahead,
                                   waits->source.input ? "-i" : "--last, --since or --until");
        if (waits->source.input && endpoint->host)
                return error_usage(error, "waits come either from -i or from --host");
        if (waits->command && endpoint->host)
                return error_usage(error, "a command runs here, not on --host; use --duration");
        return 0;
}

Profile *profile_keep_samples(Profile *profile,
                              bool (*keep)(const Profile *profile, const Sample *sample, void *userdata),
                              void *userdata) {
        size_t n_kept = 0;

        ARRAY_FOREACH(total, &profile->cpus)
                total->user = total->kernel = 0;
        ARRAY_FOREACH(sample, &profile->samples) {
                CpuTotal total = { .time_ns = profile->detail & DETAIL_TIME ? profile->start_ns : sample->time_ns,
                                   .event = sample->event,
                                   .cpu = sample->cpu,
                                   .host = profile_thread_process(profile, sample->thread)->host };

                if (!keep(profile, sample, userdata))
                        continue;
                *(sample->kernel_stack ? &total.kernel : &total.user) = sample->count;
                profile_add_cpu(profile, &total);
                profile->samples.items[n_kept++] = *sample;
        }
        profile->samples.n = n_kept;

        Profile *kept = profile_select(profile, &(Query){ .step_ns = 1, .detail = profile->detail });
        profile_free(profile);
        return kept;
}

static bool wait_has_ended(const Profile *profile, const Sample *sample, void *userdata) {
        return !outcome_is_open(wait_outcome(profile, sample->wait));
}

/* This process waits for the daemon. Until its exec, the command's is a copy of it that waits to be released. */
static bool wait_is_not_ours(const Profile *profile, const Sample *sample, void *userdata) {
        const TraceSum *trace = userdata;
        const Thread *thread = profile_thread(profile, sample->thread);

        return (thread->tid != trace->own_pid && thread->tid != trace->copy_pid) ||
               strcmp(profile_string(profile, thread->comm), trace->own_comm) != 0;
}

static void trace_sum_add(TraceSum *trace, Profile *profile) {
        trace->sum = trace->sum ?: profile_new(profile->detail);
        profile_merge(trace->sum, profile, &(Query){ .step_ns = 1, .detail = profile->detail });
        profile_free(profile);
}

static void trace_sum_deinit(TraceSum *trace) {
        profile_free(trace->sum);
        profile_free(trace->latest);
}

static int take_profile(void *userdata, const msgpack_object *body, bool is_update, Error *error) {
        TraceSum *trace = userdata;
        const WaitSource *waits = trace->waits;
        Profile *profile;

        if (is_update && trace->wants_past)
                return 0;

        int r = profile_decode(body, &profile, error);
        if (r < 0)
                return r;
        if (trace->latest)
                trace_sum_add(trace, profile_keep_samples(trace->latest, wait_has_ended, NULL));
        trace->latest = profile;

        if (!is_update && !waits->command && !trace->wants_past && (!waits->duration_ns || isatty(STDERR_FILENO)))
                log_info("tracing for %g s; Ctrl-C ends it sooner",
                         ns_to_seconds(waits->duration_ns ?: DEFAULT_DURATION_NS));
        return trace->wants_past ? SESSION_STOP : 0;
}

static int wait_source_wants_past(const WaitSource *waits, Connection *connection, bool *ret, Error *error) {
        const msgpack_object *status;

        if (waits->command || waits->duration_ns)
                return 0;

        int r = connection_call(connection, "status", NULL, &status, error);
        if (r < 0)
                return r;
        *ret = value_bool(value_get(value_get(status, "tracing"), "kept"), false);
        if (!*ret && wait_source_has_range(waits))
                return error_set(error, ENODATA, "unsupported",
                                 "the daemon traces waits only while someone looks, so it has none of the past: use "
                                 "--duration, or set keep-tracing = yes in its configuration");
        return 0;
}

static void warn_overhang(const Query *query, Profile *profile) {
        uint64_t since_ns = query->last_ns ? profile->end_ns - MIN(query->last_ns, profile->end_ns) : query->since_ns;

        if (profile->spans.n == 0 || ((since_ns || query->last_ns) && since_ns + OVERHANG_MAX_NS < profile->start_ns))
                profile_warn(profile, "gap", "part of the range is missing: waits are kept only as long as the window",
                             "ask for a later range, or lengthen the window");
}

/* Selects the command's processes, unless the options have chosen others. */
static int wait_source_prepare_command(WaitSource *waits, Error *error) {
        Query *query = &waits->source.query;
        bool chosen = waits->all_tasks || query->terms[FILTER_PID].n > 0 || query->terms[FILTER_TID].n > 0 ||
                      query->terms[FILTER_TREE].n > 0;
        int r = workload_prepare(&waits->workload, waits->command, error);

        return r < 0 || chosen ? r : query_add(query, FILTER_TREE, (uint32_t) waits->workload.pid, NULL, error);
}

static int wait_source_trace(WaitSource *waits, const Endpoint *endpoint, Profile **ret_profile, Error *error) {
        _cleanup_(trace_sum_deinit) TraceSum trace = { waits };
        _cleanup_(connection_freep) Connection *connection = NULL;
        _cleanup_(array_cleanup) ARRAY(uint32_t) pids = {};
        _cleanup_(packer_deinit) Packer params = params_new();
        Source *source = &waits->source;
        int r;

        if ((r = source_connect(source, endpoint, /* may_start_daemon= */ true, &connection, error)) < 0 ||
            (r = wait_source_wants_past(waits, connection, &trace.wants_past, error)) < 0 ||
            (waits->command && (r = wait_source_prepare_command(waits, error)) < 0))
                return r;
        if ((source->since || source->until) &&
            (r = time_range_from_ends(source->since, source->until, clock_now_ns(CLOCK_REALTIME), &(TimeRange){},
                                      error)) < 0)
                return r;

        /* Each wait's own time makes updates much larger, so it is asked for only if the format needs it. */
        source->query.detail |= source->optional_detail & ~DETAIL_TIME;
        query_encode(&source->query, &params);
        pack_bool(pack_key(&params, "locks"), waits->of_locks || waits->of_both);
        pack_bool(pack_key(&params, "offcpu"), !waits->of_locks || waits->of_both);
        pack_bool(pack_key(&params, "past"), trace.wants_past);
        pack_uint(pack_key(&params, "interval_ns"), UPDATE_INTERVAL_NS);

        if (!waits->command && !endpoint->host)
                ARRAY_FOREACH(term, &source->query.terms[FILTER_PID])
                        array_push(&pids, term->number);
        r = session_run(&(Session){ connection, "trace", &params, waits->command ? &waits->workload : NULL,
                                    waits->command ? 0 : waits->duration_ns ?: DEFAULT_DURATION_NS, pids.items, pids.n,
                                    take_profile, &trace },
                        error);
        if (r < 0)
                return r;

        trace_sum_add(&trace, TAKE_PTR(trace.latest));
        trace.sum->is_sum = connection_is_group(connection);
        prctl(PR_GET_NAME, trace.own_comm);
        trace.own_pid = (uint32_t) getpid();
        if (waits->command && strcmp(basename(waits->command[0]), trace.own_comm) != 0)
                trace.copy_pid = (uint32_t) waits->workload.pid;
        if (!trace.sum->is_sum)
                trace.sum = profile_keep_samples(trace.sum, wait_is_not_ours, &trace);
        if (trace.wants_past)
                warn_overhang(&source->query, trace.sum);
        *ret_profile = TAKE_PTR(trace.sum);
        return 0;
}

int wait_source_run(WaitSource *waits, const Endpoint *endpoint, Profile **ret_profile, Error *error) {
        const char *wanted = waits->of_locks ? EVENT_LOCK_WAIT : EVENT_OFF_CPU;

        if (!waits->source.input)
                return wait_source_trace(waits, endpoint, ret_profile, error);

        int r = source_load(&waits->source, endpoint, ret_profile, error);
        if (r < 0 || waits->source.query.terms[FILTER_EVENT].n > 0)
                return r;
        for (EventId id = 1; id < profile_end(*ret_profile, ROW_EVENT); id++)
                if (strcmp(profile_string(*ret_profile, profile_event(*ret_profile, id)->name), wanted) == 0)
                        return 0;
        return error_set(error, ENODATA, "unsupported", "%s holds no %s; 'cpuprof %s -o FILE.cpuprof' saves that",
                         waits->source.input, waits->of_locks ? "waits for locks" : "off-CPU time",
                         waits->of_locks ? "locks" : "offcpu");
}
