#include "client/source/sum.h"

#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/model/profile-select.h"

#define GAP_MIN_NS (500 * NS_PER_MSEC)

/* What the parts say of the events, or of the modules, that have one name. */
typedef struct Namesake {
        uint64_t frequency, period; /* the highest */
        uint32_t build;             /* of the first module */
        const Profile *first;
        bool differs;
} Namesake;

typedef struct Sum {
        Profile *profile;
        Pool names;
        Table namesakes; /* RowKind and name → Namesake */
} Sum;

static void sum_deinit(Sum *sum) {
        pool_deinit(&sum->names);
        table_deinit(&sum->namesakes);
}

void sum_parts_deinit(SumParts *parts) {
        ARRAY_FOREACH(part, parts)
                profile_free(part->profile);
        array_deinit(parts);
}

static Namesake *sum_namesake(Sum *sum, RowKind kind, const Profile *from, StringId name) {
        return table_put(&sum->namesakes, (uint32_t[]){ kind, pool_add_text(&sum->names, profile_string(from, name)) });
}

static void sum_survey(Sum *sum, const Profile *from) {
        for (EventId id = 1; id < profile_end(from, ROW_EVENT); id++) {
                const Event *event = profile_event(from, id);
                Namesake *known = sum_namesake(sum, ROW_EVENT, from, event->name);

                if (known->frequency && event->frequency && known->frequency != event->frequency)
                        profile_warn(sum->profile, "mixed-frequency", "the sources sampled at different rates",
                                     "go by cores and shares, which are weighed, and not by counts of samples");
                known->frequency = MAX(known->frequency, event->frequency);
                known->period = MAX(known->period, event->period);
        }
        for (ModuleId id = 1; id < profile_end(from, ROW_MODULE); id++) {
                const Module *module = profile_module(from, id);
                _cleanup_free_ char *text = string_format("%s %s", profile_string(from, module->build_id),
                                                          profile_string(from, module->path));
                uint32_t build = pool_add_text(&sum->names, text);
                Namesake *known = sum_namesake(sum, ROW_MODULE, from, module->name);

                if (!known->first)
                        *known = (Namesake){ .build = build, .first = from };
                known->differs |= known->first != from && known->build != build;
        }
}

/* An event is one row at any rate. So is a function in any build of its module, unless addresses are kept. */
static void unify_row(RowKind kind, void *row, const Profile *from, void *userdata) {
        Module *module = row;
        Event *event = row;
        Sum *sum = userdata;

        if (kind == ROW_EVENT) {
                const Namesake *known = sum_namesake(sum, kind, from, event->name);

                event->frequency = known->frequency;
                event->period = known->period;
        } else if (kind == ROW_MODULE && !(sum->profile->detail & DETAIL_ADDRESSES) &&
                   sum_namesake(sum, kind, from, module->name)->differs)
                module->path = module->build_id = 0;
        else if (kind == ROW_WARNING)
                memset(row, 0, sizeof(Warning));
}

static void sum_warn(Sum *sum, const SumPart *part, const char *code, const char *message, const char *fix) {
        _cleanup_free_ char *named = string_format("%s%s%s", part->name ?: "", part->name ? ": " : "", message);

        profile_warn(sum->profile, code, named, fix);
}

static void sum_add_warnings(Sum *sum, const SumPart *part) {
        const Profile *from = part->profile;
        uint64_t length_ns = from->end_ns - from->start_ns, covered_ns = profile_totals(from, 0).span.covered_ns;

        for (uint32_t id = 1; id < profile_end(from, ROW_WARNING); id++) {
                const Warning *warning = profile_warning(from, id);

                sum_warn(sum, part, profile_string(from, warning->code), profile_string(from, warning->message),
                         profile_string(from, warning->fix));
        }
        if (!from->is_sum && covered_ns + GAP_MIN_NS <= length_ns) {
                _cleanup_free_ char *message =
                        string_format("%.1f s of its %.1f s were not sampled", ns_to_seconds(length_ns - covered_ns),
                                      ns_to_seconds(length_ns));

                sum_warn(sum, part, "gap", message, "");
        }
}

/* Two recordings of one host at one time each have their samples, but the time and the machine's figures count once. */
static void discount_overlap(Sum *sum, const SumPart *part, const SumPart *earlier) {
        const Profile *other = earlier->profile;
        Profile *profile = part->profile;

        if (MAX(profile->start_ns, other->start_ns) + GAP_MIN_NS > MIN(profile->end_ns, other->end_ns) ||
            strcmp(profile_host_name(profile, 0), profile_host_name(other, 0)) != 0)
                return;

        ARRAY_FOREACH(span, &profile->spans) {
                uint64_t start_ns = MAX(span->start_ns, other->start_ns), end_ns = MIN(span->end_ns, other->end_ns);

                if (!span->host && start_ns < end_ns)
                        span_scale(span, 1 - (double) (end_ns - start_ns) / (double) (span->end_ns - span->start_ns));
        }

        _cleanup_free_ char *message =
                string_format("%s has the same host at the same time", earlier->name ?: "another source");
        sum_warn(sum, part, "overlap", message, "a sample that is in both counts twice");
}

#define KEEP_HOSTS(array, item, host)                                                          \
        ({                                                                                     \
                size_t n_ = 0;                                                                 \
                ARRAY_FOREACH(item, array)                                                     \
                        if (host_filter_takes(filter, profile_host_name(profile, host), NULL)) \
                                (array)->items[n_++] = *item;                                  \
                (array)->n = n_;                                                               \
        })

/* Returns whether any host is left. */
static bool keep_hosts(Profile *profile, const HostFilter *filter) {
        if (!host_filter_is_set(filter))
                return true;
        KEEP_HOSTS(&profile->samples, sample, profile_thread_process(profile, sample->thread)->host);
        KEEP_HOSTS(&profile->cpus, total, total->host);
        KEEP_HOSTS(&profile->process_totals, total, profile_process(profile, total->process)->host);
        KEEP_HOSTS(&profile->spans, span, span->host);
        return profile->spans.n > 0 || host_filter_takes(filter, profile_host_name(profile, 0), NULL);
}

static void sum_name(Sum *sum, const SumParts *parts) {
        _cleanup_(pool_deinit) Pool names = {};

        ARRAY_FOREACH(part, parts) {
                _cleanup_(array_cleanup) Hosts hosts = profile_hosts(part->profile);

                ARRAY_FOREACH(host, &hosts)
                        pool_add_text(&names, host->name);
        }

        uint32_t n = pool_end(&names) - 1;
        _cleanup_free_ char *several = string_format("%u hosts", n);
        sum->profile->host = profile_add_string(sum->profile, n > 1 ? several : pool_get(&names, n));
}

Profile *profile_sum(const SumParts *parts, const HostFilter *filter) {
        _cleanup_(sum_deinit) Sum sum = { profile_new(DETAIL_ALL), .namesakes = TABLE_INIT(uint32_t[2], Namesake) };
        _cleanup_(array_cleanup) SumParts taken = {};

        ARRAY_FOREACH(part, parts)
                if (keep_hosts(part->profile, filter)) {
                        array_push(&taken, *part);
                        sum.profile->detail &= part->profile->detail;
                        sum_survey(&sum, part->profile);
                }
        sum_name(&sum, &taken);
        ARRAY_FOREACH(part, &taken) {
                sum_add_warnings(&sum, part);
                for (const SumPart *earlier = taken.items; earlier < part; earlier++)
                        discount_overlap(&sum, part, earlier);
                profile_merge_edited(sum.profile, part->profile, &(Query){ .step_ns = 1 }, unify_row, &sum);
        }
        sum.profile->is_sum = true;
        return sum.profile;
}
