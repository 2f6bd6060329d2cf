#include "client/source/source.h"

#include <inttypes.h>

#include "client/base/times.h"
#include "client/source/sum.h"
#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"
#include "proto/model/memory-events.h"
#include "proto/model/profile-select.h"
#include "proto/wire/profile-codec.h"
#include "proto/wire/query-codec.h"

/* A range that overhangs what is held by less than this is taken as held. */
#define OVERHANG_MAX_NS (500 * NS_PER_MSEC)
#define HOSTS_NAMED_MAX 5

#define NEEDS_FLEET "--label, --password-file and --ca-file are for --fleet"

/* One load: the query as of now, and what the source can answer. */
typedef struct Request {
        Query query; /* shares its terms with the Source */
        uint64_t now_ns;
        const char *holder;
        TimeRange held;
} Request;

void source_deinit(Source *source) {
        query_deinit(&source->query);
        array_deinit(&source->inputs);
        array_deinit(&source->fleet.labels);
        array_deinit(&source->hosts.globs);
}

void source_mention_recording(const Source *source) {
        if (!source_is_stored(source) && access(DEFAULT_RECORDING, F_OK) == 0)
                log_info("reading the live daemon; for the recording here, add '-i " DEFAULT_RECORDING "'");
}

/* `file` is NULL for the daemon. */
static int request_init(Request *request, const Source *source, const Profile *file, Error *error) {
        TimeRange range = { source->query.since_ns, source->query.until_ns };
        int r = 0;

        *request = (Request){ .query = source->query, .now_ns = clock_now_ns(CLOCK_REALTIME) };
        if (file) {
                request->holder = source->input;
                request->held = (TimeRange){ file->start_ns, file->end_ns };
        }
        if (source->since || source->until)
                r = file ? time_range_near(source->since, source->until, request->now_ns, request->held, &range, error)
                         : time_range_from_ends(source->since, source->until, request->now_ns, &range, error);
        request->query.since_ns = range.since_ns;
        request->query.until_ns = range.until_ns;
        request->query.detail |= source->optional_detail;
        return r;
}

static char *request_describe_held(const Request *request) {
        char start[TIME_TEXT_MAX_BYTES], end[TIME_TEXT_MAX_BYTES];

        return string_format("%s holds %s to %s", request->holder, time_format(request->held.since_ns, start),
                             time_format(request->held.until_ns, end));
}

static int request_refuse_range(const Request *request, Error *error) {
        _cleanup_free_ char *held = request_describe_held(request);
        Error cause = *error;

        return error_set(error, EINVAL, cause.code, "%s; %s", cause.message, held);
}

/* Whether more was asked for than the answer spans. Gaps inside the answer are found by warnings.c. */
static bool request_overhangs_range(const Request *request, uint64_t start_ns, uint64_t end_ns, bool is_empty) {
        const Query *query = &request->query;
        uint64_t until_ns = query->until_ns ? MIN(query->until_ns, request->now_ns) : end_ns;
        uint64_t since_ns = query->last_ns ? until_ns - MIN(query->last_ns, until_ns) : query->since_ns;

        if (!since_ns && !query->until_ns && !query->last_ns)
                return false;
        return is_empty || until_ns > end_ns + OVERHANG_MAX_NS ||
               ((since_ns || query->last_ns) && since_ns + OVERHANG_MAX_NS < start_ns);
}

static bool request_overhangs(const Request *request, const Profile *profile) {
        return request_overhangs_range(request, profile->start_ns, profile->end_ns, profile->spans.n == 0);
}

static void request_warn_gap(const Request *request, Profile *profile) {
        _cleanup_free_ char *held = request_describe_held(request);
        _cleanup_free_ char *message =
                string_format("%s: %s", profile->spans.n ? "part of the range is missing" : "the range is empty", held);

        profile_warn(profile, "gap", message, "ask for a range inside that");
        /* An empty answer has only the nearest time that its source can express, such as that of the boot. */
        if (profile->spans.n == 0 && request->query.until_ns) {
                profile->end_ns = request->query.until_ns;
                profile->start_ns =
                        request->query.since_ns ?: profile->end_ns - MIN(request->query.last_ns, profile->end_ns);
        }
}

static void request_warn_hosts(const Request *request, Profile *sum) {
        _cleanup_(array_cleanup) Hosts hosts = profile_hosts(sum);
        char start[TIME_TEXT_MAX_BYTES], end[TIME_TEXT_MAX_BYTES];

        ARRAY_FOREACH(host, &hosts)
                if (request_overhangs_range(request, host->start_ns, host->end_ns, false))
                        profile_warn_format(sum, "gap", "", "%s: of the range, it holds only %s to %s", host->name,
                                            time_format(host->start_ns, start), time_format(host->end_ns, end));
}

static void warn_uneven(Profile *sum) {
        _cleanup_(array_cleanup) Hosts hosts = profile_hosts(sum);
        uint64_t longest_ns = profile_totals(sum, 0).span.covered_ns;
        size_t n = 0;

        ARRAY_FOREACH(host, &hosts)
                if (host->covered_ns + MAX(longest_ns / 10, OVERHANG_MAX_NS) < longest_ns && n++ < HOSTS_NAMED_MAX)
                        profile_warn_format(sum, "uneven",
                                            "rates are means over the longer time; --last can make the times equal",
                                            "%s was sampled for %.1f s, and another host for %.1f s", host->name,
                                            ns_to_seconds(host->covered_ns), ns_to_seconds(longest_ns));
        if (n > HOSTS_NAMED_MAX)
                profile_warn_format(sum, "uneven", "", "%zu more hosts were sampled for less time",
                                    n - HOSTS_NAMED_MAX);
}

/* Groups a sum by the query's step, which brings the hosts' first spans together. */
static void sum_finish(const Source *source, Profile **sum) {
        Query query = { .step_ns = source->query.step_ns, .detail = DETAIL_ALL };

        (*sum)->is_sum = true;
        profile_free(EXCHANGE(*sum, profile_select(*sum, &query)));
        warn_uneven(*sum);
}

static int request_ask_held(Request *request, Connection *connection, Error *error) {
        const msgpack_object *status;
        int r = connection_call(connection, "status", NULL, &status, error);

        if (r < 0)
                return r;

        const msgpack_object *window = value_get(status, "window"), *history = value_get(status, "history");
        request->holder = "the daemon";
        request->held.until_ns = value_uint(value_get(window, "end_ns"), request->now_ns);
        request->held.since_ns = MIN(value_uint(value_get(window, "start_ns"), request->now_ns),
                                     value_uint(value_get(history, "start_ns"), 0) ?: UINT64_MAX);
        return 0;
}

uint64_t source_step_ns(uint64_t length_ns, unsigned max_steps) {
        static const uint32_t slice_seconds[] = { 1, 10, 60, 600, 3600, 6 * 3600 };
        uint64_t least = length_ns / max_steps / NS_PER_SEC;

        for (size_t i = 0; i < ELEMENTSOF(slice_seconds); i++)
                if (slice_seconds[i] > least)
                        return slice_seconds[i] * NS_PER_SEC;
        return (least / (24 * 3600) + 1) * 24 * 3600 * NS_PER_SEC;
}

static void request_choose_step(Request *request, const Source *source, Connection *connection) {
        Query *query = &request->query;

        if ((!query->since_ns && !query->until_ns && !query->last_ns) ||
            request_ask_held(request, connection, &(Error){}) < 0)
                return;

        uint64_t until_ns = MIN(query->until_ns ?: UINT64_MAX, request->held.until_ns);
        uint64_t since_ns = MIN(MAX(query->since_ns, request->held.since_ns), until_ns);
        query->step_ns = source_step_ns(MIN(until_ns - since_ns, query->last_ns ?: UINT64_MAX), source->max_steps);
}

static int fetch_profile(Connection *connection, const Query *query, Profile **ret_profile, Error *error) {
        _cleanup_(packer_deinit) Packer params = params_new();
        const msgpack_object *result;
        int r;

        query_encode(query, &params);
        r = connection_call(connection, query_wants_memory(query) ? "memory" : "profile", &params, &result, error);
        return r < 0 ? r : profile_decode(result, ret_profile, error);
}

int source_fetch(const Source *source, Connection *connection, Profile **ret_profile, Error *error) {
        Request request;
        Error ignored;
        int r;

        r = request_init(&request, source, NULL, error);
        if (r < 0)
                return request_ask_held(&request, connection, &ignored) < 0 ? r : request_refuse_range(&request, error);

        if (source->max_steps)
                request_choose_step(&request, source, connection);
        r = fetch_profile(connection, &request.query, ret_profile, error);
        if (r == -EREMOTEIO && source->optional_detail &&
            (strcmp(error->code, "unsupported") == 0 || (source->max_steps && strcmp(error->code, "limit") == 0))) {
                request.query.detail = source->query.detail;
                r = fetch_profile(connection, &request.query, ret_profile, error);
        }
        if (r >= 0 && connection_is_group(connection)) {
                request_warn_hosts(&request, *ret_profile);
                sum_finish(source, ret_profile);
        } else if (r >= 0 && request_overhangs(&request, *ret_profile) &&
                   request_ask_held(&request, connection, &ignored) == 0)
                request_warn_gap(&request, *ret_profile);
        return r;
}

int source_read(const Source *source, Profile **ret_profile, ArchiveInfo *ret_info, Error *error) {
        unsigned needed = source->query.detail | (source->query.terms[FILTER_CPU].n > 0 ? DETAIL_CPU : 0);
        _cleanup_(profile_freep) Profile *whole = NULL;
        Request request;
        int r;

        r = archive_read(source->input, query_wants_memory(&source->query), &whole, ret_info, error);
        if (r < 0)
                return r;
        if (needed & ~whole->detail & (DETAIL_TIME | DETAIL_CPU))
                return error_set(error, ENODATA, "unsupported",
                                 "%s holds totals, without the time and CPU of each sample, which this needs",
                                 source->input);

        r = request_init(&request, source, whole, error);
        if (r < 0)
                return request_refuse_range(&request, error);

        *ret_profile = profile_select(whole, &request.query);
        if (request_overhangs(&request, *ret_profile))
                request_warn_gap(&request, *ret_profile);
        return 0;
}

static bool has_fleet_options(const Source *source) {
        return source->fleet.labels.n > 0 || source->fleet.server.password_file || source->fleet.server.ca_file;
}

int source_connect(const Source *source, const Endpoint *endpoint, bool may_start_daemon, Connection **ret_connection,
                   Error *error) {
        if (source->fleet.server.url)
                return error_usage(error, "this needs a running daemon, and a fleet holds only history: use --host");
        if (has_fleet_options(source))
                return error_usage(error, NEEDS_FLEET);
        if (endpoint->hosts.n > 1 || host_filter_is_set(&source->hosts) || source->input)
                return connection_open_group(endpoint, &source->hosts, ret_connection, error);
        return connection_open(endpoint, may_start_daemon, ret_connection, error);
}

static int source_ask(const Source *source, const Endpoint *endpoint, Profile **ret_profile, Error *error) {
        _cleanup_(connection_freep) Connection *connection = NULL;
        int r = source_connect(source, endpoint, false, &connection, error);

        return r < 0 ? r : source_fetch(source, connection, ret_profile, error);
}

static int source_sum_files(const Source *source, const Endpoint *endpoint, Profile **ret_profile, Error *error) {
        _cleanup_(sum_parts_deinit) SumParts parts = {};
        Profile *profile;
        int r;

        for (size_t i = 0; i < (source->inputs.n ?: 1); i++) {
                Source file = *source;

                file.input = source->inputs.n ? source->inputs.items[i] : source->input;
                if ((r = source_read(&file, &profile, NULL, error)) < 0)
                        return r;
                array_push(&parts, (SumPart){ file.input, profile });
        }
        if (parts.n == 1 && !endpoint->host && !host_filter_is_set(&source->hosts) && !profile_has_hosts(profile)) {
                *ret_profile = TAKE_PTR(parts.items[0].profile);
                return 0;
        }
        *ret_profile = profile_sum(&parts, &source->hosts);

        /* The hosts are filtered as they answer, since they also go by what --host calls them. */
        if (endpoint->host) {
                sum_parts_deinit(&parts);
                array_push(&parts, (SumPart){ NULL, TAKE_PTR(*ret_profile) });
                if ((r = source_ask(source, endpoint, &profile, error)) < 0)
                        return r;
                array_push(&parts, (SumPart){ NULL, profile });
                *ret_profile = profile_sum(&parts, &(HostFilter){});
        }
        sum_finish(source, ret_profile);
        return 0;
}

static int source_ask_fleet(const Source *source, const Endpoint *endpoint, Profile **ret_profile, Error *error) {
        Request request;
        int r = request_init(&request, source, NULL, error);
        FleetQuery asked = { &source->fleet,
                             &request.query,
                             &source->hosts.globs,
                             source->hosts.side,
                             source->hosts.side_is_excluded,
                             source->by_host,
                             request.now_ns,
                             endpoint->timeout_ns };

        if (source->input || endpoint->host)
                return error_usage(error, "--fleet cannot be summed with -i or --host; choose its hosts with --hosts");
        request.query.detail = source->query.detail;
        if (r >= 0 && (r = fleet_load(&asked, ret_profile, error)) >= 0)
                warn_uneven(*ret_profile);
        return r;
}

int source_load(const Source *source, const Endpoint *endpoint, Profile **ret_profile, Error *error) {
        if (source->fleet.server.url)
                return source_ask_fleet(source, endpoint, ret_profile, error);
        if (has_fleet_options(source))
                return error_usage(error, NEEDS_FLEET);
        return (source->input ? source_sum_files : source_ask)(source, endpoint, ret_profile, error);
}

char *source_name(const Source *source) {
        if (source->inputs.n > 1)
                return string_format("%s and %zu more", source->input, source->inputs.n - 1);
        return string_copy(source->input ?: source->fleet.server.url ?: "");
}

char *source_describe(const Source *source, const Profile *profile, EventId event) {
        char range[RANGE_TEXT_MAX_BYTES], resolution[64] = "";
        ProfileTotals totals = profile_totals(profile, event);
        _cleanup_free_ char *name = profile->is_sum && (!source->input || source->hosts.side)
                                            ? string_copy(profile_host_name(profile, 0))
                                            : source_name(source);

        if (profile->resolution_ns)
                snprintf(resolution, sizeof(resolution), ", at a resolution of %g s",
                         ns_to_seconds(profile->resolution_ns));
        return string_format("%s%s%s%s: %" PRIu64 " samples in %.1f s", name, *name ? ", " : "",
                             time_range_format(profile->start_ns, profile->end_ns, range), resolution,
                             totals.user + totals.kernel, ns_to_seconds(totals.span.covered_ns));
}
