/* The check of what is slow because it waits: a selection, or on the whole machine the programs that have stalled. */
#include "client/analysis/findings/check.h"
#include "client/analysis/findings/wait-chief.h"
#include "proto/base/clock.h"

/* A wait counts if it takes this much of one thread's time in the trace, plus this part of the CPU time. */
#define WAIT_MIN_THREADS 0.25
#define WAIT_MIN_PART 0.5
/* What uses more than this is not slow for its timers and sockets. */
#define BUSY_CORES 0.7
#define CALLERS_SHOWN 3

/* A program may have stalled if it used this much, and has lately used less by this factor. */
#define STALL_MIN_CORES 0.05
#define STALL_FACTOR 4
#define STALLS_MAX 8
#define LATELY_NS (2 * NS_PER_SEC)

typedef struct Stall {
        const Profile *profile;
        const Process *process;
        double cores_before, cores;
} Stall;

typedef ARRAY(Stall) Stalls;

static double rate_lately(const CpuUsage *usage, const double *series) {
        size_t first = usage->steps.n;

        while (first > 0 && steps_stretch(&usage->steps, first, usage->steps.n).covered_ns < LATELY_NS)
                first--;
        return series_rate(series, steps_stretch(&usage->steps, first, usage->steps.n));
}

/* Those that `earlier` shows at work, which is `now` itself or its past. */
static void stalls_add(Stalls *stalls, const CpuUsage *now, const CpuUsage *earlier) {
        ARRAY_FOREACH(program, &earlier->programs) {
                const Process *process = profile_process(earlier->profile, program->process);
                const Program *present = cpu_usage_find(now, earlier->profile, process);
                Stall stall = { earlier->profile, process,
                                series_rate(program->cpu, steps_worst(&earlier->steps, program->cpu, STALL_MIN_CORES)),
                                present ? rate_lately(now, present->cpu) : 0 };
                bool is_known = false;

                ARRAY_FOREACH(known, stalls)
                        is_known |= program_matches(known->profile, known->process, stall.profile, process);
                if (!is_known && !program->has_ended && stall.cores_before > STALL_FACTOR * stall.cores &&
                    stalls->n < STALLS_MAX)
                        array_push(stalls, stall);
        }
}

static Stalls find_stalls(const CpuUsage *now, const CpuUsage *past) {
        Stalls stalls = {};

        stalls_add(&stalls, now, now);
        stalls_add(&stalls, now, past);
        return stalls;
}

void findings_select_stalled(const Profile *machine, const Profile *past, Query *query) {
        _cleanup_(cpu_usage_deinit) CpuUsage now, earlier;
        Error error;

        cpu_usage_init(&now, machine);
        cpu_usage_init(&earlier, past ?: machine);

        _cleanup_(array_cleanup) Stalls stalls = find_stalls(&now, &earlier);
        ARRAY_FOREACH(stall, &stalls)
                (void) query_add(query, FILTER_PROCESS, 0, program_selector(stall->profile, stall->process), &error);
}

static const char *describe_peer(Review *review, const Profile *profile, const ChiefWait *chief) {
        ProcessId id = profile_thread(profile, chief->peer)->process;

        if (!id)
                return "";
        return review_text(review, " It is %s by %s%s%s.", chief->is_lock ? "held" : "woken",
                           review_process(review, profile, id), *chief->peer_function ? ", in " : "",
                           chief->peer_function);
}

/* Only the callers tell what a lock with no name guards. The innermost functions of one that a program has built
 * itself, such as PostgreSQL's WaitLatch and ProcSleep, serve every wait. */
static const char *describe_place(Review *review, const Profile *profile, ChiefWait *chief) {
        Stack stack = profile_stack(profile, chief->user_stack);
        const char *text = NULL;
        bool is_built = chief->kind == KIND_LOCK,
             is_nameless = is_built || (chief->is_lock && strstr(chief->what, " 0x")), is_own = false;

        for (size_t i = 0, n = 0; is_nameless && i < stack.n && n < CALLERS_SHOWN; i++) {
                const char *name = profile_frame_qualified(profile, stack.frames[i]);

                is_own |= strcmp(name, chief->function) == 0;
                if (!is_own || profile_frame_symbol(profile, stack.frames[i])->unnamed ||
                    (n == 0 && is_built && (strcasestr(name, "wait") || strcasestr(name, "sleep"))))
                        continue;
                if (n++ == 0)
                        text = chief->function = name;
                else
                        text = review_text(review, "%s < %s", text, name);
        }
        return *chief->function ? review_text(review, ", in %s", text ?: chief->function) : "";
}

static double count_threads(const Profile *profile, const ChiefWait *chief) {
        return (double) chief->wait_ns / (double) (profile->end_ns - profile->start_ns ?: 1);
}

static void add_wait(Review *review, ChiefWait *chief, const char *remark) {
        const Profile *profile = review->evidence->waits;
        ProcessId id = profile_thread(profile, chief->thread)->process;
        const Process *process = profile_process(profile, id);
        double threads = count_threads(profile, chief);
        const char *place = describe_place(review, profile, chief),
                   *what = chief->is_timer
                                   ? "sleeps on a timer"
                                   : review_text(review, "waits for %s%s",
                                                 chief->is_lock && !strchr(chief->what, ' ') ? "a " : "", chief->what),
                   *how_long = threads < 1.5 ? review_text(review, "for %.0f%% of the time", 100 * MIN(threads, 1.0))
                                             : review_text(review, "in %.0f threads on average", threads);
        double gravity = (chief->is_lock ? 60 : chief->is_rest ? 30 : 40) + 25 * MIN(threads, 1.0);

        review_add(review,
                   (Finding){ chief->is_lock ? "lock-wait" : "sleep", chief->is_deadlocked ? 95 : gravity,
                              review_text(review, "%s %s %s%s.%s%s%s", review_name(review, profile, id), what, how_long,
                                          place, describe_peer(review, profile, chief),
                                          chief->is_deadlocked ? " That is a deadlock." : "", remark),
                              review_command(review, chief->is_lock ? "locks" : "offcpu", profile, id, (Stretch){}),
                              .function = chief->function, .pid = process->pid },
                   profile, id, (Stretch){ .start_ns = profile->start_ns, .end_ns = profile->end_ns });
}

/* A program that has run out of work uses less too, so only an obstacle is a finding. */
static void check_stall(Review *review, const Stall *stall) {
        const Profile *profile = review->evidence->waits;
        ProcessId id = 1;

        while (id < profile_end(profile, ROW_PROCESS) &&
               !program_matches(profile, profile_process(profile, id), stall->profile, stall->process))
                id++;
        if (id >= profile_end(profile, ROW_PROCESS))
                return;

        _cleanup_(chief_wait_deinit) ChiefWait chief = wait_chief(profile, id, /* of_obstacles= */ true);
        if (count_threads(profile, &chief) >= WAIT_MIN_THREADS + WAIT_MIN_PART * stall->cores)
                add_wait(review, &chief,
                         review_text(review, " Its CPU use has fallen from %s cores to %s.",
                                     review_cores(review, stall->cores_before), review_used(review, stall->cores)));
}

static void check_selection(Review *review) {
        const Profile *profile = review->evidence->waits;
        _cleanup_(chief_wait_deinit) ChiefWait obstacle = wait_chief(profile, 0, /* of_obstacles= */ true),
                                               any = wait_chief(profile, 0, /* of_obstacles= */ false);
        double cores = rate_lately(&review->selected, review->selected.busy),
               least = WAIT_MIN_THREADS + WAIT_MIN_PART * cores;

        /* A thread that another of its process wakes through a pipe or socket is a worker. */
        any.is_rest |=
                any.peer && !any.is_lock &&
                profile_thread_process(profile, any.peer)->pid == profile_thread_process(profile, any.thread)->pid;
        if (count_threads(profile, &obstacle) >= least)
                add_wait(review, &obstacle, "");
        else if (count_threads(profile, &any) < least)
                return;
        else if (any.is_lock || (cores < BUSY_CORES && (!any.is_rest || any.is_timer)))
                add_wait(review, &any, "");
        else if (cores < STALL_MIN_CORES)
                review->findings->context =
                        review_text(review, "%s waits for work%s.",
                                    review_name(review, profile, profile_thread(profile, any.thread)->process),
                                    describe_place(review, profile, &any));
}

const char *check_waits(Review *review) {
        const Evidence *evidence = review->evidence;

        if (!evidence->is_live || !evidence->is_now)
                return "they are traced only live";
        if (query_narrows(evidence->query)) {
                if (!evidence->waits)
                        return "they were not traced; cpuprof offcpu does that";
                check_selection(review);
                return NULL;
        }

        _cleanup_(array_cleanup) Stalls stalls = find_stalls(&review->selected, &review->past);
        for (size_t i = 0; evidence->waits && i < stalls.n; i++)
                check_stall(review, &stalls.items[i]);
        return evidence->waits ? "except in programs whose CPU use has fallen: add -p or --unit"
                               : "they are traced for a process or a unit: add -p or --unit";
}
