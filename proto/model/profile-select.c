#include "proto/model/profile-select.h"

#include "proto/base/search.h"
#include "proto/model/matcher.h"
#include "proto/model/profile-copy.h"

typedef struct Selection {
        const Query *query;
        Matcher matcher;
        ProfileCopy copy;
        uint64_t start_ns, end_ns;
        uint64_t resolution_ns;
        bool whole; /* no time range was asked for */
} Selection;

static void selection_find_range(Selection *selection, const Profile *from) {
        const Query *query = selection->query;
        uint64_t until = MIN(query->until_ns ?: UINT64_MAX, from->end_ns), since = query->since_ns;

        if (query->last_ns && query->last_ns < until)
                since = MAX(since, until - query->last_ns);
        selection->whole = since <= from->start_ns && until == from->end_ns;
        selection->start_ns = MAX(since, from->start_ns);
        selection->end_ns = MAX(until, selection->start_ns);
        selection->resolution_ns = from->resolution_ns;
        if (selection->whole || since >= until)
                return;

        ARRAY_FOREACH(span, &from->spans) {
                if (span->end_ns <= since || span->start_ns >= until ||
                    (span->start_ns >= since && span->end_ns <= until))
                        continue;
                selection->start_ns = MIN(selection->start_ns, span->start_ns);
                selection->end_ns = MAX(selection->end_ns, span->end_ns);
                selection->resolution_ns = MAX(selection->resolution_ns, span->end_ns - span->start_ns);
        }
}

static bool selection_holds(const Selection *selection, uint64_t time_ns) {
        return selection->whole || (time_ns >= selection->start_ns && time_ns < selection->end_ns);
}

static uint64_t selection_step_start(const Selection *selection, uint64_t time_ns) {
        uint64_t step = selection->query->step_ns;

        return step ? time_ns - time_ns % step : 0;
}

static uint64_t selection_bucket(const Selection *selection, uint64_t span_start_ns) {
        return MAX(selection_step_start(selection, span_start_ns), selection->start_ns);
}

static int compare_times(const void *a, const void *b) {
        return COMPARE(*(const uint64_t *) a, *(const uint64_t *) b);
}

/* The latest of the sorted `starts` that is not after `time_ns`. */
static uint64_t span_start_at(const uint64_t *starts, size_t n, uint64_t time_ns) {
        size_t n_begun = COUNT_WHILE(i, n, starts[i] <= time_ns);

        return n_begun > 0 ? starts[n_begun - 1] : time_ns;
}

static void add_samples(Selection *selection, bool recount) {
        const Profile *from = selection->copy.from;
        Profile *to = selection->copy.to;
        ARRAY(uint64_t) starts = {};

        /* A sample with its own time goes where its span goes, so that counts and covered time stay together. */
        if (from->detail & DETAIL_TIME && selection->query->step_ns)
                ARRAY_FOREACH(span, &from->spans)
                        array_push(&starts, span->start_ns);
        array_sort(&starts, compare_times);

        ARRAY_FOREACH(sample, &from->samples) {
                if (!selection_holds(selection, sample->time_ns) || !matcher_takes_sample(&selection->matcher, sample))
                        continue;

                uint64_t bucket = selection_bucket(selection, span_start_at(starts.items, starts.n, sample->time_ns));
                Sample copied = profile_copy_sample(&selection->copy, sample);
                if (!(to->detail & DETAIL_TIME) && !profile_event(from, sample->event)->is_gauge)
                        copied.time_ns = bucket;
                profile_add_sample(to, &copied);

                if (recount) {
                        CpuTotal total = { .time_ns = bucket,
                                           .event = copied.event,
                                           .cpu = sample->cpu,
                                           .host = profile_thread_process(to, copied.thread)->host };

                        *(sample->kernel_stack ? &total.kernel : &total.user) = sample->count;
                        profile_add_cpu(to, &total);
                }
        }
        array_deinit(&starts);
}

static void add_cpus(Selection *selection, bool recount) {
        bool narrows = query_narrows(selection->query);

        ARRAY_FOREACH(total, &selection->copy.from->cpus) {
                if (!selection_holds(selection, total->time_ns) ||
                    !matcher_takes_cpu(&selection->matcher, total->cpu) ||
                    !matcher_takes_event(&selection->matcher, total->event))
                        continue;

                CpuTotal copied = profile_copy_cpu(&selection->copy, *total);
                copied.time_ns = selection_bucket(selection, total->time_ns);
                if (recount)
                        copied.user = copied.kernel = 0;
                if (narrows)
                        copied.idle = copied.hidden = 0;
                profile_add_cpu(selection->copy.to, &copied);
        }
}

static void add_process_totals(Selection *selection) {
        ARRAY_FOREACH(total, &selection->copy.from->process_totals)
                if (selection_holds(selection, total->time_ns) &&
                    matcher_takes_process(&selection->matcher, total->process)) {
                        ProcessTotal copied = profile_copy_process_total(&selection->copy, *total);

                        copied.time_ns = selection_bucket(selection, total->time_ns);
                        profile_add_process_total(selection->copy.to, &copied);
                }
}

static void add_header(Selection *selection) {
        ProfileCopy *copy = &selection->copy;
        Profile *to = copy->to;

        to->host = to->host ?: profile_copy_row(copy, ROW_STRING, copy->from->host);
        to->start_ns = to->end_ns ? MIN(to->start_ns, selection->start_ns) : selection->start_ns;
        to->end_ns = MAX(to->end_ns, selection->end_ns);
        to->is_sum |= copy->from->is_sum;
        to->resolution_ns = MAX(to->resolution_ns, selection->resolution_ns);
        for (EventId id = 1; id < profile_end(copy->from, ROW_EVENT); id++)
                if (matcher_takes_event(&selection->matcher, id))
                        profile_copy_row(copy, ROW_EVENT, id);
        for (uint32_t id = 1; id < profile_end(copy->from, ROW_WARNING); id++)
                profile_copy_row(copy, ROW_WARNING, id);
}

/* In each step, a gauge keeps only what was read in its host's last span. */
static void drop_old_readings(Selection *selection) {
        _cleanup_(table_deinit) Table last = TABLE_INIT(uint64_t[2], uint64_t);
        Profile *to = selection->copy.to;
        __typeof__(to->samples) samples = EXCHANGE(to->samples, (__typeof__(to->samples)){});

        ARRAY_FOREACH(span, &selection->copy.from->spans) {
                uint64_t *last_ns = table_put(&last, (uint64_t[]){ selection_step_start(selection, span->start_ns),
                                                                   profile_copy_span(&selection->copy, *span).host });

                *last_ns = MAX(*last_ns, selection_holds(selection, span->start_ns) ? span->start_ns : 0);
        }
        index_deinit(&to->sample_index);
        ARRAY_FOREACH(sample, &samples) {
                uint64_t key[] = { selection_step_start(selection, sample->time_ns),
                                   profile_thread_process(to, sample->thread)->host };

                if (!profile_event(to, sample->event)->is_gauge ||
                    sample->time_ns >= *(uint64_t *) table_put(&last, key))
                        profile_add_sample(to, sample);
        }
        array_deinit(&samples);
}

static bool has_gauge(const Profile *profile) {
        for (EventId id = 1; id < profile_end(profile, ROW_EVENT); id++)
                if (profile_event(profile, id)->is_gauge)
                        return true;
        return false;
}

static void add(Profile *to, const Profile *from, const Query *query, bool keeps_host, RowEditor *edit,
                void *userdata) {
        bool recount = query_narrows(query) || query->terms[FILTER_CPU].n > 0;
        Selection selection = { .query = query };

        matcher_init(&selection.matcher, from, query);
        profile_copy_init(&selection.copy, to, from);
        selection.copy.edit = edit;
        selection.copy.userdata = userdata;
        selection_find_range(&selection, from);

        add_header(&selection);
        selection.copy.host = keeps_host ? profile_copy_row(&selection.copy, ROW_STRING, from->host) : 0;
        add_cpus(&selection, recount);
        add_samples(&selection, recount);
        add_process_totals(&selection);
        ARRAY_FOREACH(span, &from->spans)
                if (selection_holds(&selection, span->start_ns)) {
                        Span copied = profile_copy_span(&selection.copy, *span);

                        copied.start_ns = selection_bucket(&selection, span->start_ns);
                        profile_add_span(to, &copied);
                }
        /* A step of 1 ns keeps every reading. That is how a file's parts are joined, so it must not go over them all.
         */
        if (has_gauge(from) && query->step_ns != 1)
                drop_old_readings(&selection);

        profile_copy_deinit(&selection.copy);
        matcher_deinit(&selection.matcher);
}

void profile_add(Profile *to, const Profile *from, const Query *query) {
        add(to, from, query, false, NULL, NULL);
}

void profile_merge(Profile *to, const Profile *from, const Query *query) {
        add(to, from, query, true, NULL, NULL);
}

void profile_merge_edited(Profile *to, const Profile *from, const Query *query, RowEditor *edit, void *userdata) {
        add(to, from, query, true, edit, userdata);
}

Profile *profile_select(const Profile *from, const Query *query) {
        Profile *to = profile_new(query->detail & from->detail);

        profile_add(to, from, query);
        return to;
}
