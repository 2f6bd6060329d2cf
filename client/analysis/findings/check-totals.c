/* The checks of what is counted for processes: throttled time and forks. */
#include "client/analysis/findings/check.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"

#define THROTTLED_MIN_SHARE 0.1
#define FORKS_MIN_PER_SECOND 100.0
#define FORKS_MIN_PER_CORE_SECOND 25

/* The rows of ProcessTotal of one cgroup, or of one program. */
typedef struct Group {
        const ProcessTotal *largest;
        Series series;
} Group;

typedef ARRAY(Group) Groups;

static void groups_deinit(Groups *groups) {
        ARRAY_FOREACH(group, groups)
                free(group->series);
        array_deinit(groups);
}

/* Of throttled time by cgroup, or else of forks by program. */
static Groups groups_of(const CpuUsage *usage, bool of_throttling) {
        _cleanup_(table_deinit) Table positions = TABLE_INIT(StringId[2], uint32_t);
        Groups groups = {};

        ARRAY_FOREACH(total, &usage->profile->process_totals) {
                const Process *process = profile_process(usage->profile, total->process);
                StringId key[] = { total->cgroup ?: process_label(process), total->cgroup ? 0 : process->unit };

                if (of_throttling != !!total->cgroup || usage->steps.n == 0)
                        continue;

                Group *group = array_find_or_push(&groups, &positions, key,
                                                  (Group){ total, .series = series_new(&usage->steps) });
                group->series[steps_find(&usage->steps, total->time_ns)] +=
                        (double) (total->throttled_ns + total->forks);
                if (total->throttled_ns + total->forks >= group->largest->throttled_ns + group->largest->forks)
                        group->largest = total;
        }
        return groups;
}

static bool cgroup_holds(const char *cgroup, const char *path) {
        const char *rest = text_after(path, cgroup);

        return rest && (!*rest || *rest == '/');
}

/* The busiest selected process that the cgroup holds; 0 if there is none. */
static ProcessId find_throttled(const Review *review, const char *cgroup) {
        const Profile *profile = review->selected.profile;
        ProcessId member = 0;

        ARRAY_FOREACH(program, &review->selected.programs) {
                const Process *process = profile_process(profile, program->process);

                if (cgroup_holds(cgroup, profile_string(profile, process->cgroup)))
                        return program->process;
                ARRAY_FOREACH(total, &profile->process_totals)
                        if (total->cgroup &&
                            process_is_same_program(process, profile_process(profile, total->process)) &&
                            strcmp(profile_string(profile, total->cgroup), cgroup) == 0)
                                return program->process;
        }
        ARRAY_FOREACH(total, &profile->process_totals)
                if (total->cgroup && strcmp(profile_string(profile, total->cgroup), cgroup) == 0)
                        member = total->process;
        return member;
}

static void add_throttled(Review *review, const CpuUsage *usage, const Group *group, Stretch stretch) {
        const char *cgroup = profile_string(usage->profile, group->largest->cgroup);
        const Profile *profile = review->selected.profile;
        ProcessId process = find_throttled(review, cgroup);

        if (!process)
                return;

        const char *unit = profile_string(profile, profile_process(profile, process)->unit);
        HotFunction hot = hot_own_function(&review->selected, process, stretch);
        double share = MIN(series_rate(group->series, stretch), 1.0),
               limit = (double) group->largest->limit_millicores / 1000;
        const char *amount =
                review_text(review, "%g core%s", limit, group->largest->limit_millicores == 1000 ? "" : "s");
        review_add(
                review,
                (Finding){
                        "throttled", 62 + 30 * share,
                        review_text(review, "%s %s throttled for %.0f%% of the time%s by %s.%s",
                                    review_name(review, profile, process),
                                    review_is_ongoing(review, stretch) ? "is" : "was", 100 * share,
                                    review_when(review, stretch),
                                    *unit && text_ends_with(cgroup, unit)
                                            ? review_text(review, "its CPU limit of %s", amount)
                                            : review_text(review, "the CPU limit of %s on cgroup %s", amount, cgroup),
                                    hot.name ? review_text(review, " %.0f%% of its CPU time goes to %s.",
                                                           100 * hot.share, hot.name)
                                             : ""),
                        review_command(review, "report --children", profile, process, stretch), .function = hot.name },
                profile, process, stretch);
}

const char *check_throttling(Review *review) {
        const CpuUsage *usage = review_widest_usage(review);
        _cleanup_(groups_deinit) Groups groups = groups_of(usage, true);
        _cleanup_free_ Series summed = FIGURE(usage, throttled_ns);

        ARRAY_FOREACH(group, &groups) {
                Stretch stretch = steps_worst(&usage->steps, group->series, THROTTLED_MIN_SHARE);

                if (stretch.end)
                        add_throttled(review, usage, group, stretch);
        }
        if (groups.n == 0 && !query_narrows(review->evidence->query) &&
            steps_worst(&usage->steps, summed, THROTTLED_MIN_SHARE).end)
                return "some cgroup was throttled, but none of whose processes you can see here";
        return usage->steps.n > 0 ? NULL : NOT_SAMPLED;
}

const char *check_forks(Review *review) {
        const CpuUsage *usage = &review->selected;
        _cleanup_(groups_deinit) Groups groups = groups_of(usage, false);
        double least = MAX(FORKS_MIN_PER_SECOND, FORKS_MIN_PER_CORE_SECOND * usage->n_cpus);

        ARRAY_FOREACH(group, &groups) {
                Stretch stretch = steps_worst(&usage->steps, group->series, least / NS_PER_SEC);
                double rate = series_rate(group->series, stretch) * NS_PER_SEC;
                ProcessId process = group->largest->process;
                uint32_t pid = profile_process(usage->profile, process)->pid;

                if (!stretch.end)
                        continue;
                review_add(review,
                           (Finding){ "fork-storm", 66 + 24 * rate / (rate + 10 * least),
                                      review_text(review, "%s%s %s %.0f processes a second%s.",
                                                  process ? review_name(review, usage->profile, process)
                                                          : "A crowd of parents",
                                                  pid ? review_text(review, ", PID %u,", pid) : "",
                                                  review_is_ongoing(review, stretch) ? "starts" : "started", rate,
                                                  review_when(review, stretch)),
                                      review_command(review,
                                                     review_text(review, "report%s --sort process",
                                                                 pid ? review_text(review, " --tree %u", pid) : ""),
                                                     NULL, 0, stretch),
                                      .function = hot_own_function(usage, process, stretch).name, .pid = pid },
                           usage->profile, process, stretch);
        }
        return usage->steps.n > 0 ? NULL : NOT_SAMPLED;
}
