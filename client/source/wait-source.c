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

typedef struct Gathering {
        const Inquiry *inquiry;
        bool wants_past;
        Profile *sum;
        Profile *latest; /* not yet in the sum: the next update would supersede its open waits */
        char own_comm[16];
} Gathering;

void inquiry_deinit(Inquiry *inquiry) {
        workload_deinit(&inquiry->workload);
        source_deinit(&inquiry->source);
}

static bool inquiry_has_range(const Inquiry *inquiry) {
        return inquiry->source.since || inquiry->source.until || inquiry->source.query.last_ns;
}

int inquiry_check(const Inquiry *inquiry, const Endpoint *endpoint, Error *error) {
        const char *ahead = inquiry->command ? "a command" : inquiry->duration_ns ? "--duration" : NULL;

        if (inquiry->command && inquiry->duration_ns)
                return error_usage(error, "give either --duration or a command");
        if (ahead && (inquiry->source.input || inquiry_has_range(inquiry)))
                return error_usage(error, "%s traces from now on, and cannot be used with %s", ahead,
                                   inquiry->source.input ? "-i" : "--last, --since or --until");
        if (inquiry->command && endpoint->host)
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
                CpuTotal total = { profile->detail & DETAIL_TIME ? profile->start_ns : sample->time_ns, sample->event,
                                   sample->cpu };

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

/* Until its exec, the command's process is a copy of this one that waits to be let go. */
static bool wait_is_not_ours(const Profile *profile, const Sample *sample, void *userdata) {
        const Gathering *gathering = userdata;
        const Thread *thread = profile_thread(profile, sample->thread);

        return thread->tid != (uint32_t) gathering->inquiry->workload.pid ||
               strcmp(profile_string(profile, thread->comm), gathering->own_comm) != 0;
}

static void gathering_add(Gathering *gathering, Profile *profile) {
        gathering->sum = gathering->sum ?: profile_new(profile->detail);
        profile_add(gathering->sum, profile, &(Query){ .step_ns = 1, .detail = profile->detail });
        profile_free(profile);
}

static void gathering_deinit(Gathering *gathering) {
        profile_free(gathering->sum);
        profile_free(gathering->latest);
}

static int take_profile(void *userdata, const msgpack_object *body, bool is_update, Error *error) {
        Gathering *gathering = userdata;
        const Inquiry *inquiry = gathering->inquiry;
        Profile *profile;

        if (is_update && gathering->wants_past)
                return 0;

        int r = profile_decode(body, &profile, error);
        if (r < 0)
                return r;
        if (gathering->latest)
                gathering_add(gathering, profile_keep_samples(gathering->latest, wait_has_ended, NULL));
        gathering->latest = profile;

        if (!is_update && !inquiry->command && !gathering->wants_past &&
            (!inquiry->duration_ns || isatty(STDERR_FILENO)))
                log_info("tracing for %g s; Ctrl-C ends it sooner",
                         ns_to_seconds(inquiry->duration_ns ?: DEFAULT_DURATION_NS));
        return gathering->wants_past ? SESSION_ENOUGH : 0;
}

static int inquiry_wants_past(const Inquiry *inquiry, Connection *connection, bool *ret, Error *error) {
        const msgpack_object *status;

        if (inquiry->command || inquiry->duration_ns)
                return 0;

        int r = connection_call(connection, "status", NULL, &status, error);
        if (r < 0)
                return r;
        *ret = value_bool(value_get(value_get(status, "tracing"), "kept"), false);
        if (!*ret && inquiry_has_range(inquiry))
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
static int inquiry_prepare_command(Inquiry *inquiry, Error *error) {
        Query *query = &inquiry->source.query;
        bool chosen = inquiry->all_tasks || query->terms[FILTER_PID].n > 0 || query->terms[FILTER_TID].n > 0 ||
                      query->terms[FILTER_TREE].n > 0;
        int r = workload_prepare(&inquiry->workload, inquiry->command, error);

        return r < 0 || chosen ? r : query_add(query, FILTER_TREE, (uint32_t) inquiry->workload.pid, NULL, error);
}

static int inquiry_trace(Inquiry *inquiry, const Endpoint *endpoint, Profile **ret_profile, Error *error) {
        _cleanup_(gathering_deinit) Gathering gathering = { inquiry };
        _cleanup_(connection_freep) Connection *connection = NULL;
        _cleanup_(array_cleanup) ARRAY(uint32_t) pids = {};
        _cleanup_(packer_deinit) Packer params = {};
        Source *source = &inquiry->source;
        int r;

        if ((r = connection_open(endpoint, CONNECT_MAY_START_DAEMON, &connection, error)) < 0 ||
            (r = inquiry_wants_past(inquiry, connection, &gathering.wants_past, error)) < 0 ||
            (inquiry->command && (r = inquiry_prepare_command(inquiry, error)) < 0))
                return r;
        if ((source->since || source->until) &&
            (r = time_range_from_ends(source->since, source->until, clock_now_ns(CLOCK_REALTIME), &(TimeRange){},
                                      error)) < 0)
                return r;

        /* Each wait's own time is not worth the room, unless the format needs it. */
        source->query.detail |= source->optional_detail & ~DETAIL_TIME;
        pack_map_begin(&params);
        query_encode(&source->query, &params);
        pack_bool(pack_key(&params, inquiry->of_locks ? "locks" : "offcpu"), true);
        pack_bool(pack_key(&params, "past"), gathering.wants_past);
        pack_uint(pack_key(&params, "interval_ns"), UPDATE_INTERVAL_NS);
        pack_map_end(&params);

        if (!inquiry->command && !endpoint->host)
                ARRAY_FOREACH(term, &source->query.terms[FILTER_PID])
                        array_push(&pids, term->number);
        r = session_run(&(Session){ connection, "trace", &params, inquiry->command ? &inquiry->workload : NULL,
                                    inquiry->command ? 0 : inquiry->duration_ns ?: DEFAULT_DURATION_NS, pids.items, pids.n,
                                    take_profile, &gathering },
                        error);
        if (r < 0)
                return r;

        gathering_add(&gathering, TAKE_PTR(gathering.latest));
        prctl(PR_GET_NAME, gathering.own_comm);
        if (inquiry->command && strcmp(basename(inquiry->command[0]), gathering.own_comm) != 0)
                gathering.sum = profile_keep_samples(gathering.sum, wait_is_not_ours, &gathering);
        if (gathering.wants_past)
                warn_overhang(&source->query, gathering.sum);
        *ret_profile = TAKE_PTR(gathering.sum);
        return 0;
}

static int inquiry_read(Inquiry *inquiry, const Endpoint *endpoint, Profile **ret_profile, Error *error) {
        const char *wanted = inquiry->of_locks ? EVENT_LOCK_WAIT : EVENT_OFF_CPU;
        int r = source_load(&inquiry->source, endpoint, ret_profile, error);

        if (r < 0 || inquiry->source.query.terms[FILTER_EVENT].n > 0)
                return r;
        for (EventId id = 1; id < profile_end(*ret_profile, ROW_EVENT); id++)
                if (strcmp(profile_string(*ret_profile, profile_event(*ret_profile, id)->name), wanted) == 0)
                        return 0;
        return error_set(error, ENODATA, "unsupported", "%s holds no %s; 'cpuprof %s -o FILE.cpuprof' saves that",
                         inquiry->source.input, inquiry->of_locks ? "waits for locks" : "off-CPU time",
                         inquiry->of_locks ? "locks" : "offcpu");
}

int inquiry_run(Inquiry *inquiry, const Endpoint *endpoint, Profile **ret_profile, Error *error) {
        return (inquiry->source.input ? inquiry_read : inquiry_trace)(inquiry, endpoint, ret_profile, error);
}
