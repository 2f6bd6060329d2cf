#include "client/source/hosts.h"

#include <fnmatch.h>
#include <math.h>

#include "proto/model/profile-select.h"

/* Hosts whose samples weigh the same within this have the same rate. */
#define RATE_TOLERANCE 1.001

typedef struct Rate {
        double count, value;
        double remainder; /* of rounding, carried to the next sample so that the host's total stays right */
} Rate;

static bool host_matches(const char *glob, const char *name, const char *alias) {
        return fnmatch(glob, name, FNM_CASEFOLD) == 0 || (alias && fnmatch(glob, alias, FNM_CASEFOLD) == 0);
}

bool host_filter_takes(const HostFilter *filter, const char *name, const char *alias) {
        if (filter->side && host_matches(filter->side, name, alias) == filter->side_is_excluded)
                return false;
        ARRAY_FOREACH(glob, &filter->globs)
                if (host_matches(*glob, name, alias))
                        return true;
        return filter->globs.n == 0;
}

static int compare_hosts(const void *a, const void *b) {
        return strverscmp(((const Host *) a)->name, ((const Host *) b)->name);
}

Hosts profile_hosts(const Profile *profile) {
        _cleanup_(table_deinit) Table positions = TABLE_INIT(StringId, uint32_t);
        Hosts hosts = {};

        ARRAY_FOREACH(span, &profile->spans) {
                Host first = { span->host, profile_host_name(profile, span->host), span->start_ns };
                Host *host = array_find_or_push(&hosts, &positions, &span->host, first);

                host->start_ns = MIN(host->start_ns, span->start_ns);
                host->end_ns = MAX(host->end_ns, span->end_ns);
                host->covered_ns += span->covered_ns;
        }
        array_sort(&hosts, compare_hosts);
        return hosts;
}

bool profile_has_hosts(const Profile *profile) {
        ARRAY_FOREACH(span, &profile->spans)
                if (span->host)
                        return true;
        return false;
}

#define TAKE_ROWS(array, item, its_host)             \
        memset(&view.array, 0, sizeof(view.array));  \
        ARRAY_FOREACH(item, &sum->array)             \
                if (((its_host) ?: sum->host) == id) \
        array_push(&view.array, *item)

Profile *profile_of_host(const Profile *sum, const char *name) {
        if (!sum)
                return NULL;

        StringId id = pool_find(&sum->rows[ROW_STRING], name, strlen(name));
        Profile *profile = profile_new(sum->detail), view = *sum; /* shares the rows */

        TAKE_ROWS(samples, sample, profile_thread_process(sum, sample->thread)->host);
        TAKE_ROWS(process_totals, total, profile_process(sum, total->process)->host);
        TAKE_ROWS(cpus, total, total->host);
        TAKE_ROWS(spans, span, span->host);
        profile->host = profile_add_string(profile, name);
        profile_merge(profile, &view, &(Query){ .step_ns = 1 });

        array_deinit(&view.samples);
        array_deinit(&view.process_totals);
        array_deinit(&view.cpus);
        array_deinit(&view.spans);
        return profile;
}

static Rate *rate_of(Table *rates, EventId event, StringId host) {
        return table_put(rates, (uint32_t[]){ event, host });
}

static uint64_t count_scale(uint64_t count, double factor) {
        return (uint64_t) llround((double) count * factor);
}

static void level_event(Profile *profile, EventId event, Table *rates, double least_weight) {
        ARRAY_FOREACH(sample, &profile->samples) {
                if (sample->event != event)
                        continue;

                Rate *rate = rate_of(rates, event, profile_thread_process(profile, sample->thread)->host);
                double count = (double) sample->value / least_weight + rate->remainder;
                sample->count = (uint64_t) llround(MAX(count, 1.0));
                rate->remainder = count - (double) sample->count;
        }
        ARRAY_FOREACH(total, &profile->cpus) {
                const Rate *rate = rate_of(rates, total->event, total->host);

                if (total->event != event || rate->value <= 0)
                        continue;

                double factor = rate->value / rate->count / least_weight;
                total->user = count_scale(total->user, factor);
                total->kernel = count_scale(total->kernel, factor);
                total->idle = count_scale(total->idle, factor);
                total->hidden = count_scale(total->hidden, factor);
        }
}

void profile_level_rates(Profile *profile) {
        _cleanup_(table_deinit) Table rates = TABLE_INIT(uint32_t[2], Rate);

        ARRAY_FOREACH(sample, &profile->samples) {
                Rate *rate = rate_of(&rates, sample->event, profile_thread_process(profile, sample->thread)->host);

                rate->count += (double) (sample->count ?: 1);
                rate->value += sample->wait ? 0 : (double) sample->value;
        }
        for (EventId event = 1; event < profile_end(profile, ROW_EVENT); event++) {
                double least = INFINITY, most = 0;

                TABLE_FOREACH(Rate, rate, &rates)
                        if (*(const EventId *) table_key(&rates, rate) == event && rate->value > 0) {
                                least = MIN(least, rate->value / rate->count);
                                most = MAX(most, rate->value / rate->count);
                        }
                if (most > least * RATE_TOLERANCE &&
                    strcmp(profile_string(profile, profile_event(profile, event)->unit), "nanoseconds") == 0)
                        level_event(profile, event, &rates, least);
        }
}

void span_scale(Span *span, double factor) {
        uint64_t figures[SPAN_FIGURES];

        memcpy(figures, (char *) span + offsetof(Span, load_ns), sizeof(figures));
        for (size_t i = 0; i < SPAN_FIGURES; i++)
                figures[i] = count_scale(figures[i], factor);
        memcpy((char *) span + offsetof(Span, load_ns), figures, sizeof(figures));
        span->covered_ns = count_scale(span->covered_ns, factor);
}
