/* The check of a selection that is slow but not busy. */
#include "client/analysis/findings/check.h"
#include "client/analysis/wait-chief.h"

/* Of one thread's time in the trace. */
#define WAIT_MIN_SHARE 0.2
#define CALLERS_SHOWN 4

static const char *describe_peer(Review *review, const Profile *profile, const ChiefWait *chief) {
        ProcessId id = profile_thread(profile, chief->peer)->process;
        const Process *process = profile_process(profile, id);

        if (!id)
                return "";
        return review_text(review, " It is %s by %s, PID %u%s%s.", chief->is_lock ? "held" : "woken",
                           profile_string(profile, process_title(process)), process->pid,
                           *chief->peer_function ? ", in " : "", chief->peer_function);
}

/* A sleep that outlasts the trace has not been woken by anything yet. */
static bool is_timed_sleep(const Profile *profile, const ChiefWait *chief) {
        ARRAY_FOREACH(sample, &profile->samples) {
                Stack stack = profile_stack(profile, sample->kernel_stack);

                for (size_t i = 0; chief->is_rest && sample->thread == chief->thread && i < stack.n; i++)
                        if (strstr(profile_frame_name(profile, stack.frames[i]), "nanosleep"))
                                return true;
        }
        return !chief->is_rest && strcmp(chief->what, "its timer") == 0;
}

/* A lock that a program has built itself has no name, and only the callers tell what it guards. */
static const char *describe_callers(Review *review, const Profile *profile, const ChiefWait *chief) {
        const char *text = "";

        ARRAY_FOREACH(sample, &profile->samples) {
                Stack stack = profile_stack(profile, sample->user_stack);

                if (*text || sample->thread != chief->thread || wait_kind(profile, sample->wait) != KIND_LOCK)
                        continue;
                for (size_t i = 0, n = 0; i < stack.n && n <= CALLERS_SHOWN; i++) {
                        const char *name = profile_frame_qualified(profile, stack.frames[i]);

                        if (n > 0 && !profile_frame_symbol(profile, stack.frames[i])->unnamed)
                                text = review_text(review, "%s < %s", text, name), n++;
                        n += n == 0 && strcmp(name, chief->function) == 0;
                }
        }
        return text;
}

const char *check_waits(Review *review) {
        const Evidence *evidence = review->evidence;
        const Profile *profile = evidence->waits;

        if (!profile)
                return !evidence->is_live || !evidence->is_now ? "they are traced only live"
                       : query_narrows(evidence->query)        ? "they were not traced; cpuprof offcpu does that"
                                                        : "they are traced for a process or a unit: add -p or --unit";

        _cleanup_(chief_wait_deinit) ChiefWait chief = wait_chief(profile, 0);
        double threads = (double) chief.wait_ns / (double) (profile->end_ns - profile->start_ns ?: 1);
        if (!chief.what || threads < WAIT_MIN_SHARE)
                return NULL;

        ProcessId process = profile_thread(profile, chief.thread)->process;
        const char *name = review_name(review, profile, process);
        const char *where = *chief.function ? review_text(review, ", in %s%s", chief.function,
                                                          describe_callers(review, profile, &chief))
                                            : "";
        bool is_sleep = is_timed_sleep(profile, &chief);
        if (chief.is_rest && !is_sleep) {
                if (!review_selection_ran(review, (Stretch){ .end_ns = UINT64_MAX }))
                        review->findings->context = review_text(review, "%s waits for work%s.", name, where);
                return NULL;
        }

        const char *how_long = threads < 1.5 ? review_text(review, "for %.0f%% of the time", 100 * MIN(threads, 1.0))
                                             : review_text(review, "in %.0f threads on average", threads);
        review_add(review,
                   (Finding){ chief.is_lock ? "lock-wait" : "sleep",
                              chief.is_deadlocked ? 95
                                                  : (chief.is_lock   ? 60
                                                     : chief.is_rest ? 30
                                                                     : 40) +
                                                            25 * MIN(threads, 1.0),
                              review_text(review, "%s %s %s%s.%s%s", name,
                                          is_sleep ? "sleeps on a timer"
                                                   : review_text(review, "waits for %s%s",
                                                                 chief.is_lock && !strchr(chief.what, ' ') ? "a " : "",
                                                                 chief.what),
                                          how_long, where, describe_peer(review, profile, &chief),
                                          chief.is_deadlocked ? " That is a deadlock." : ""),
                              review_command(review, chief.is_lock ? "locks" : "offcpu", profile, process, (Stretch){}),
                              .function = chief.function, .pid = profile_process(profile, process)->pid },
                   profile, process, (Stretch){ .start_ns = profile->start_ns, .end_ns = profile->end_ns });
        return NULL;
}
