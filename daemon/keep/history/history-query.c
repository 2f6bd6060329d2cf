#include "daemon/keep/history/history-query.h"

#include "daemon/base/job.h"
#include "daemon/keep/history/coarsen.h"
#include "daemon/keep/history/plan.h"
#include "daemon/keep/history/thin.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/model/coarse.h"
#include "proto/model/memory-events.h"
#include "proto/model/profile-select.h"

/* How much a query may decode for each hour of its range, and at most. Time goes with these. */
#define BUDGET_BYTES_PER_HOUR (1024 * KIB)
#define BUDGET_MAX_BYTES (12 * MIB)
/* A selection adds little to the result, and needs the more stacks to choose from. */
#define BUDGET_FACTOR_NARROW 2
/* A time series cannot fall back on coarser slices. Past this it reads summaries, even if callers were wanted. */
#define SERIES_MAX_BYTES (48 * MIB)
/* The rows that the steps of a time series share. */
#define SERIES_ROWS 100000
#define SAMPLE_OVERHEAD_BYTES 96
/* Slices must be added in order, but this many are decoded meanwhile. */
#define READ_AHEAD 2

typedef struct Answer {
        const HistoryQuery *asked;
        PlanRequest request;
        Query query; /* borrows the terms of the caller's, and has no range */
        Profile *profile;
        uint64_t start_ns;
        uint64_t began_ns, reading_ns; /* on this thread's CPU clock, and the CPU time of those that decode */
        bool met_merged;               /* some processes that the caller may see have lost their PIDs */
} Answer;

int history_query_check(const Query *query, Error *error) {
        const char *what = query_needs_detail(query);

        if (!what)
                return 0;
        return error_set(error, EOPNOTSUPP, "unsupported",
                         "the range reaches into history, which keeps sums over 1 s or more and not %s. "
                         "Only the live window has that detail: choose a range within it, or set a longer window",
                         what);
}

static uint64_t budget_bytes(const HistoryQuery *asked) {
        double hours = ns_to_seconds(asked->until_ns - asked->since_ns) / 3600;
        double budget = MIN(MAX(hours, 1.0) * BUDGET_BYTES_PER_HOUR, (double) BUDGET_MAX_BYTES);

        return (uint64_t) budget * (query_narrows(asked->query) ? BUDGET_FACTOR_NARROW : 1);
}

static size_t profile_bytes(const Profile *profile) {
        size_t size = (profile->samples.n + profile->cpus.n) * (sizeof(Sample) + SAMPLE_OVERHEAD_BYTES);

        for (RowKind kind = 0; kind < ROW_KINDS; kind++)
                size += profile->rows[kind].size_bytes;
        return size;
}

static int check_limits(const Answer *answer, Error *error) {
        const char *advice = "choose a shorter range, a longer step or fewer processes";

        if (answer->asked->cancelled && *answer->asked->cancelled)
                return error_set(error, ECANCELED, "limit", "the query was cancelled");
        if (profile_bytes(answer->profile) > HISTORY_QUERY_MAX_BYTES)
                return error_set(error, E2BIG, "limit", "the answer is larger than %zu MiB: %s",
                                 HISTORY_QUERY_MAX_BYTES / MIB, advice);
        if (clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - answer->began_ns + answer->reading_ns > HISTORY_QUERY_MAX_CPU_NS)
                return error_set(error, ETIME, "limit", "the query takes more than %.0f s: %s",
                                 ns_to_seconds(HISTORY_QUERY_MAX_CPU_NS), advice);
        return 0;
}

/* Takes the part over. Access comes before selection, or the counts of a selection would tell of others' work. */
static void add_part(Answer *answer, Profile *part, size_t max_rows) {
        const HistoryQuery *asked = answer->asked;
        const Query *query = &answer->query;

        if (asked->access)
                part = access_restrict(asked->access, part);
        answer->met_merged |= profile_has_merged_processes(part);
        if (profile_match_frequency(part, answer->profile))
                profile_warn(answer->profile, "mixed-frequency", "the sampling frequency changed within the range",
                             "go by cores and CPU%, which allow for that, and not by the counts of samples");

        /* What is selected gets all the rows. */
        if (part->samples.n > max_rows && query_narrows(query))
                profile_free(EXCHANGE(part, profile_select(part, query)));
        if (part->samples.n > max_rows)
                profile_thin_in_place(part, max_rows);

        /* Parts that claim one start fall into one span. */
        part->start_ns = answer->start_ns;
        profile_add(answer->profile, part, query);
        profile_free(part);
}

static bool has_long_span(const Profile *part) {
        ARRAY_FOREACH(span, &part->spans)
                if (span->end_ns - span->start_ns > SLICE_STEP_NS)
                        return true;
        return false;
}

/* What is read of a slice: all of it, or the steps that the range touches. */
static Range slice_range(const PlanRequest *request, const SliceFile *slice) {
        Range range = { slice->start_ns, slice->end_ns };

        if (slice->level > 0 || !request->has_steps)
                return range;
        range.start_ns = MAX(range.start_ns, request->since_ns - request->since_ns % SLICE_STEP_NS);
        range.end_ns = MIN(range.end_ns, (request->until_ns + SLICE_STEP_NS - 1) / SLICE_STEP_NS * SLICE_STEP_NS);
        return range;
}

/* Takes the part over. Returns 0 if it lacks the steps that the plan relies on. */
static int add_slice(Answer *answer, const SliceFile *slice, Profile *part, size_t max_rows) {
        Range range = slice_range(&answer->request, slice);

        if (slice->level == 0 && answer->request.has_steps && has_long_span(part)) {
                profile_free(part);
                return answer->request.has_steps = false;
        }
        if (range.start_ns > slice->start_ns || range.end_ns < slice->end_ns)
                profile_free(
                        EXCHANGE(part, profile_select(part, &(Query){ range.start_ns, range.end_ns, .step_ns = 1 })));
        add_part(answer, part, max_rows);
        return 1;
}

static SlicePart part_for_series(const Query *query, const Plan *plan) {
        if (query->terms[FILTER_SYM].n > 0 || query->step_ns == 1)
                return PART_FULL;
        return query->innermost_suffices || plan->size_bytes > SERIES_MAX_BYTES ? PART_SUMMARY : PART_FULL;
}

/* Short slices at the ends of a range have far more stacks for their time than the long ones between. Those would add
 * much work, for the client too, and next to no accuracy. */
static size_t rows_for_sum(const HistoryQuery *asked, const SliceFile *slice, const Profile *part) {
        double share = (double) (slice->end_ns - slice->start_ns) / (double) (asked->until_ns - asked->since_ns);
        double fit = share * (double) budget_bytes(asked) / (double) slice->size_bytes;

        return fit < 0.5 ? (size_t) (fit * (double) part->samples.n) : SIZE_MAX;
}

typedef struct Reading {
        Job job;
        const HistoryDir *dir;
        SliceFile *slice;
        SlicePart wanted;
        int result;
        Profile *part;
        uint64_t cpu_ns;
        Error error;
} Reading;

static void reading_run(void *userdata) {
        Reading *reading = userdata;
        uint64_t began_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);

        reading->result =
                history_dir_read(reading->dir, reading->slice, reading->wanted, &reading->part, &reading->error);
        reading->cpu_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
}

/* Returns 0 if a slice proved unusable, so that another plan is needed. */
static int add_slices(Answer *answer, const HistoryDir *dir, const Plan *plan, Error *error) {
        bool is_costly = plan->size_bytes > budget_bytes(answer->asked), has_steps = answer->query.step_ns;
        SlicePart wanted = is_costly && has_steps ? part_for_series(&answer->query, plan) : PART_FULL;
        Reading readings[READ_AHEAD] = {};
        int r = 1;

        for (size_t i = 0; i < plan->slices.n + READ_AHEAD; i++) {
                Reading *next = &readings[i % READ_AHEAD];

                job_wait(&next->job, -1);
                Reading done = EXCHANGE(*next, ((Reading){ { reading_run, .userdata = next }, dir, NULL, wanted }));
                if (r > 0 && done.slice && (r = check_limits(answer, &done.error) ?: done.result) < 0)
                        *error = done.error;
                next->slice = r > 0 && i < plan->slices.n ? plan->slices.items[i] : NULL;
                if (next->slice && job_start(&next->job, NULL) < 0)
                        reading_run(next);

                answer->reading_ns += done.cpu_ns;
                if (r > 0 && done.slice && done.part)
                        r = add_slice(answer, done.slice, done.part,
                                      !is_costly  ? SIZE_MAX
                                      : has_steps ? SERIES_ROWS / (plan->slices.n ?: 1)
                                                  : rows_for_sum(answer->asked, done.slice, done.part));
                else
                        profile_free(done.part);
        }
        return r;
}

static void warn(Profile *profile, const char *code, char *message, const char *fix) {
        profile_warn(profile, code, message, fix);
        free(message);
}

static void warn_of_damage(const Answer *answer, const Catalog *catalog) {
        size_t n = 0;

        CATALOG_FOREACH(slice, catalog)
                n += slice->state == SLICE_DAMAGED &&
                     slice_overlaps(slice, answer->asked->since_ns, answer->asked->until_ns);
        if (n > 0)
                warn(answer->profile, "history-damaged",
                     string_format("%zu damaged %s of history %s skipped; what no other slice holds is a gap", n,
                                   n == 1 ? "slice" : "slices", n == 1 ? "was" : "were"),
                     "the daemon's log names the files; check the disk");
}

static void warn_of_clock(const Answer *answer, const Plan *plan, const Profile *unsaved) {
        uint64_t end_ns = 0;
        bool overlaps = false;

        ARRAY_FOREACH(slice, &plan->slices) {
                overlaps |= (*slice)->start_ns < end_ns;
                end_ns = (*slice)->end_ns;
        }
        if (overlaps || (unsaved && unsaved->start_ns < end_ns))
                profile_warn(answer->profile, "clock-step",
                             "the clock was set back, so some of these times came twice; both passes are included",
                             "rates are right, as they divide by the time really sampled");
}

static void warn_of_thinning(const Answer *answer) {
        uint64_t draw_ns = 0, draw_bytes = 0;

        ARRAY_FOREACH(sample, &answer->profile->samples) {
                MemoryEvent event = sample->max_value ? memory_event_of(answer->profile, sample->event) : MEMORY_LIMIT;
                uint64_t *draw = event == MEMORY_EVENTS ? &draw_ns : &draw_bytes;

                *draw = MAX(*draw, event == MEMORY_LIMIT ? 0 : sample->max_value);
        }
        if (draw_bytes > 0)
                warn(answer->profile, "thinned",
                     string_format("a random part of the stacks was kept, each standing for up to %.1f MiB",
                                   (double) draw_bytes / MIB),
                     "");
        if (draw_ns > 0)
                warn(answer->profile, "thinned",
                     string_format("history keeps a random part of the rare stacks, each standing for up to %.2f s of "
                                   "CPU time: the totals of programs are exact, small costs of functions are estimates",
                                   ns_to_seconds(draw_ns)),
                     "a shorter range, or a selection such as --unit, is more exact");
}

static int check_pids(const Answer *answer, Error *error) {
        const char *problem = "in part of this range history kept the PIDs of the busiest processes only";
        const char *fix = "select the others with --process, --unit or --cgroup";

        if (!answer->met_merged || answer->query.terms[FILTER_PID].n + answer->query.terms[FILTER_TREE].n == 0)
                return 0;
        if (answer->profile->samples.n == 0)
                return error_set(error, EOPNOTSUPP, "unsupported", "%s, and none of them matches: %s", problem, fix);
        profile_warn(answer->profile, "merged-processes", problem, fix);
        return 0;
}

/* The range stops where history begins, and grows to hold whole spans. A gap inside it stays inside it. */
static void find_range(const PlanRequest *asked, const Catalog *catalog, const Plan *plan, const Profile *unsaved,
                       Span *ret) {
        uint64_t start_ns = CLAMP(catalog_summarize(catalog).start_ns, asked->since_ns, asked->until_ns);

        *ret = (Span){ .start_ns = start_ns, .end_ns = asked->until_ns };
        ARRAY_FOREACH(slice, &plan->slices) {
                ret->start_ns = MIN(ret->start_ns, slice_range(asked, *slice).start_ns);
                ret->end_ns = MAX(ret->end_ns, slice_range(asked, *slice).end_ns);
        }
        if (unsaved) {
                ret->start_ns = MIN(ret->start_ns, unsaved->start_ns);
                ret->end_ns = MAX(ret->end_ns, unsaved->end_ns);
        }
}

static Profile *select_unsaved(const HistoryQuery *asked) {
        Query range = { .since_ns = asked->since_ns, .until_ns = asked->until_ns, .step_ns = 1 };
        _cleanup_(profile_freep) Profile *part = asked->unsaved ? profile_select(asked->unsaved, &range) : NULL;

        return part && part->spans.n > 0 ? TAKE_PTR(part) : NULL;
}

int history_query_run(const HistoryQuery *asked, HistoryDir *dir, Profile **ret_profile, Error *error) {
        bool has_steps = asked->query->step_ns > 1; /* 1 takes the spans as they come */
        PlanRequest request = { asked->since_ns, asked->until_ns, has_steps ? asked->query->step_ns : 0,
                                budget_bytes(asked), .has_steps = true };
        Answer answer = { asked, request, *asked->query, .began_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID) };
        _cleanup_(profile_freep) Profile *profile = NULL, *unsaved = select_unsaved(asked);
        _cleanup_(plan_deinit) Plan plan = {};
        Span range;
        int r;

        answer.query.since_ns = answer.query.until_ns = answer.query.last_ns = 0;
        do {
                plan_query(&plan, &dir->catalog, &answer.request);
                find_range(&answer.request, &dir->catalog, &plan, unsaved, &range);
                profile_free(EXCHANGE(profile, profile_new(0)));
                answer.profile = profile;
                answer.query.step_ns = has_steps ? plan.step_ns : asked->query->step_ns;
                answer.start_ns = range.start_ns;
                r = add_slices(&answer, dir, &plan, error);
        } while (r == 0);
        if (r < 0)
                return r;

        warn_of_damage(&answer, &dir->catalog);
        warn_of_clock(&answer, &plan, unsaved);
        if (unsaved)
                add_part(&answer, TAKE_PTR(unsaved), SIZE_MAX);
        warn_of_thinning(&answer);
        r = check_pids(&answer, error);
        if (r < 0)
                return r;

        profile->start_ns = range.start_ns;
        profile->end_ns = range.end_ns;
        profile->resolution_ns = MAX(profile->resolution_ns, plan.resolution_ns);
        *ret_profile = TAKE_PTR(profile);
        return 0;
}
