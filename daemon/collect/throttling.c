#include "daemon/collect/throttling.h"

#include <fcntl.h>
#include <fts.h>

#include "proto/base/clock.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#define SEARCH_MAX_INTERVAL_NS (300 * NS_PER_SEC)
#define CGROUPS_SEARCHED_MAX 4096
#define LIMITED_CGROUPS_MAX 256
#define MEMBERS_MAX 8
#define CGROUP_FILE_MAX_BYTES (256 * KIB)

typedef ARRAY(LiveProcess *) Members;

static void forget_cgroups(Throttling *throttling) {
        ARRAY_FOREACH(cgroup, &throttling->limited)
                free(cgroup->directory);
        array_deinit(&throttling->limited);
}

void throttling_deinit(Throttling *throttling) {
        forget_cgroups(throttling);
        throttling->searched_ns = throttling->next_search_ns = 0;
}

/* Version 1 has the controller in a hierarchy of its own. */
static char *root_directory(const Throttling *throttling) {
        return throttling->is_version_1 ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup";
}

static char *read_file(const char *directory, const char *name) {
        _cleanup_free_ char *path = string_format("%s/%s", directory, name);
        char *text;

        return file_read(AT_FDCWD, path, CGROUP_FILE_MAX_BYTES, &text, NULL) < 0 ? NULL : text;
}

/* Returns false if the directory has no CPU controller. The quota is 0 if there is no limit. */
static bool read_limit(const Throttling *throttling, const char *directory, LimitedCgroup *cgroup) {
        _cleanup_free_ char *quota = read_file(directory, throttling->is_version_1 ? "cpu.cfs_quota_us" : "cpu.max"),
                            *period = NULL;
        char *rest;

        if (!quota)
                return false;
        cgroup->quota_usec = (uint64_t) MAX(strtoll(quota, &rest, 10), 0LL);
        if (cgroup->quota_usec && throttling->is_version_1)
                period = read_file(directory, "cpu.cfs_period_us");
        cgroup->period_usec = strtoull(period ?: rest, NULL, 10) ?: 1;
        return true;
}

/* A cgroup that is new to the list counts from the last search, as it had no limit then. */
static void add_cgroup(Throttling *throttling, const Throttling *before, const char *directory, LimitedCgroup cgroup) {
        cgroup.directory = string_copy(directory);
        cgroup.read_ns = before->limited.n < LIMITED_CGROUPS_MAX ? before->searched_ns : 0;
        ARRAY_FOREACH(known, &before->limited)
                if (strcmp(known->directory, directory) == 0) {
                        cgroup.n_throttled = known->n_throttled;
                        cgroup.throttled_ns = known->throttled_ns;
                        cgroup.read_ns = known->read_ns;
                }
        array_push(&throttling->limited, cgroup);
}

static void search_cgroups(Throttling *throttling, uint64_t now_ns) {
        _cleanup_(forget_cgroups) Throttling before = *throttling;
        uint64_t began_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
        size_t n_searched = 0;

        throttling->limited = (__typeof__(throttling->limited)){};
        throttling->is_version_1 = access("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", F_OK) == 0;

        FTS *walk = fts_open((char *[]){ root_directory(throttling), NULL },
                             FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
        for (FTSENT *entry; walk && n_searched < CGROUPS_SEARCHED_MAX && (entry = fts_read(walk));) {
                LimitedCgroup cgroup = {};

                if (entry->fts_info != FTS_D)
                        continue;
                n_searched++;
                if (!read_limit(throttling, entry->fts_path, &cgroup) && entry->fts_level > 0)
                        fts_set(walk, entry, FTS_SKIP);
                if (cgroup.quota_usec && throttling->limited.n < LIMITED_CGROUPS_MAX)
                        add_cgroup(throttling, &before, entry->fts_path, cgroup);
        }
        if (walk)
                fts_close(walk);
        throttling->searched_ns = now_ns;
        throttling->next_search_ns =
                now_ns +
                MIN((clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) * INTERVAL_PER_COST, SEARCH_MAX_INTERVAL_NS);
}

static int compare_members(const void *left, const void *right) {
        const LiveProcess *a = *(LiveProcess *const *) left, *b = *(LiveProcess *const *) right;

        return COMPARE(b->n_samples, a->n_samples);
}

/* The busiest of the cgroup's processes; or any one, if none was sampled. With version 1 a process's path is that in
 * another hierarchy, which only a service manager keeps alike. */
static Members find_members(const Throttling *throttling, const char *directory, const char *path) {
        _cleanup_free_ char *pids = throttling->is_version_1 ? read_file(directory, "cgroup.procs") : NULL;
        Members members = {};

        TABLE_FOREACH(LiveProcess, process, &throttling->processes->by_pid) {
                const char *rest = text_after(
                        stored_process(throttling->window->shared->store.items, process->stored).cgroup, path);

                if (rest && (!*rest || *rest == '/' || !*path))
                        array_push(&members, process);
        }

        char *rest = members.n == 0 ? pids : NULL;
        for (uint32_t pid; rest && (pid = (uint32_t) strtoul(rest, &rest, 10));) {
                LiveProcess *process = table_get(&throttling->processes->by_pid, &pid);

                if (process)
                        array_push(&members, process);
        }
        array_sort(&members, compare_members);
        while (members.n > MEMBERS_MAX || (members.n > 1 && members.items[members.n - 1]->n_samples == 0))
                members.n--;
        return members;
}

/* Spreads the time evenly over the members, and over the seconds of the range. */
static void keep_throttled(Throttling *throttling, const LimitedCgroup *cgroup, Range range, double share) {
        const char *path = cgroup->directory + strlen(root_directory(throttling));
        _cleanup_(array_cleanup) Members members = find_members(throttling, cgroup->directory, path);
        ProcessEntry entry = { .limit_millicores = (uint32_t) MIN(cgroup->quota_usec * 1000 / cgroup->period_usec,
                                                                  (uint64_t) UINT32_MAX) };

        ARRAY_FOREACH(segment, &throttling->window->segments) {
                uint64_t start_ns = MAX(segment->start_ns, range.start_ns), end_ns = MIN(segment->end_ns, range.end_ns);

                for (size_t i = 0; start_ns < end_ns && i < members.n; i++) {
                        entry.process = members.items[i]->stored;
                        entry.throttled_ns = (uint64_t) ((double) (end_ns - start_ns) * share / (double) members.n);
                        timeline_add_process(throttling->window, start_ns, entry, *path ? path : "/");
                }
        }
}

/* The kernel sums throttled time over CPUs. In a throttled period those CPUs ran for the quota and were stopped for
 * that time, which gives the share of the period by the wall clock. */
static uint64_t read_cgroup(Throttling *throttling, LimitedCgroup *cgroup, uint64_t last_ns, uint64_t now_ns) {
        _cleanup_free_ char *text = read_file(cgroup->directory, "cpu.stat");
        LimitedCgroup before = *cgroup;

        if (!text)
                return 0;
        cgroup->n_throttled = text_number_after(text, "\nnr_throttled ");
        cgroup->throttled_ns = text_number_after(text, "\nthrottled_usec ") * NS_PER_USEC +
                               text_number_after(text, "\nthrottled_time ");
        cgroup->read_ns = now_ns;
        if (!before.read_ns || cgroup->throttled_ns <= before.throttled_ns || cgroup->n_throttled < before.n_throttled)
                return 0;

        double n_periods = (double) MAX(cgroup->n_throttled - before.n_throttled, UINT64_C(1));
        double periods_ns = n_periods * (double) (cgroup->period_usec * NS_PER_USEC);
        double summed_ns = (double) (cgroup->throttled_ns - before.throttled_ns);
        double wall_ns = periods_ns * summed_ns / (summed_ns + n_periods * (double) (cgroup->quota_usec * NS_PER_USEC));
        double passed_ns = (double) (now_ns - before.read_ns);

        /* More periods than have passed are from an earlier limit. */
        if (periods_ns > passed_ns + 2 * periods_ns / n_periods)
                return 0;

        double length_ns = CLAMP(periods_ns, MIN((double) (now_ns - last_ns), passed_ns), passed_ns);
        keep_throttled(throttling, cgroup, (Range){ now_ns - (uint64_t) length_ns, now_ns },
                       MIN(MIN(wall_ns, summed_ns) / length_ns, 1.0));
        return (uint64_t) (summed_ns * MIN((double) (now_ns - last_ns) / length_ns, 1.0));
}

uint64_t throttling_read(Throttling *throttling, uint64_t last_ns, uint64_t now_ns) {
        uint64_t sum_ns = 0;

        if (now_ns >= throttling->next_search_ns)
                search_cgroups(throttling, now_ns);
        ARRAY_FOREACH(cgroup, &throttling->limited)
                sum_ns += read_cgroup(throttling, cgroup, last_ns, now_ns);
        if (throttling->limited.n > 0)
                TABLE_FOREACH(LiveProcess, process, &throttling->processes->by_pid)
                        process->n_samples = 0;
        return sum_ns;
}
