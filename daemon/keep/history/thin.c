#include "daemon/keep/history/thin.h"

#include <math.h>

#include "proto/base/radix-sort.h"
#include "proto/model/profile-copy.h"

/* Samples with the same key have an exact total. */
typedef struct GroupKey {
        uint64_t time_ns;
        uint32_t event, process, cut, in_kernel;
} GroupKey;

typedef struct Row {
        uint32_t group;
        ThreadId thread;
        SymbolId leaf;
        const Sample *sample;
} Row;

typedef struct Group {
        const Row *rows;
        size_t n_rows;
        uint64_t count;
} Group;

typedef ARRAY(Row) Rows;
typedef ARRAY(Group) Groups;
typedef ARRAY(Sample) Samples;

/* Neighbours share their thread and innermost function, so that a draw seldom moves cost from one to another. */
static void find_groups(const Profile *profile, Rows *rows, Groups *groups) {
        _cleanup_(pool_deinit) Pool keys = { .only_grows = true };

        ARRAY_FOREACH(sample, &profile->samples) {
                ProcessId process = profile_thread(profile, sample->thread)->process;
                GroupKey key = { sample->time_ns, sample->event, process, sample->cut, !!sample->kernel_stack };

                if (sample->count > 0)
                        array_push(rows,
                                   (Row){ pool_add(&keys, &key, sizeof(key)), sample->thread,
                                          profile_frame(profile, profile_leaf(profile, sample))->symbol, sample });
        }
        array_radix_sort(rows, leaf);
        array_radix_sort(rows, thread);
        array_radix_sort(rows, group);

        for (size_t i = 0; i < rows->n; i++) {
                const Row *row = &rows->items[i];

                if (i == 0 || row->group != row[-1].group)
                        array_push(groups, (Group){ .rows = row });
                groups->items[groups->n - 1].n_rows++;
                groups->items[groups->n - 1].count += row->sample->count;
        }
}

/* By the square root, so that a small service beside a large one still has a profile worth reading. */
static size_t group_quota(const Group *group, double scale) {
        return (size_t) MIN(1 + scale * sqrt((double) group->count), (double) group->n_rows);
}

static double find_scale(const Groups *groups, size_t max_rows) {
        double low = 0, high = (double) max_rows;

        for (int round = 0; round < 32; round++) {
                double middle = (low + high) / 2;
                size_t n_rows = 0;

                ARRAY_FOREACH(group, groups)
                        n_rows += group_quota(group, middle) - 1;
                *(n_rows <= max_rows ? &low : &high) = middle;
        }
        return low;
}

/* The rows of a group that are too rare to keep as they are. */
typedef struct Rare {
        uint64_t max_count; /* of one such row */
        uint64_t count, value, max_value;
        size_t n_draws;
} Rare;

/* A row is kept if it is worth more than a draw. That makes a draw worth less, so this repeats until it settles. */
static Rare find_rare(const Group *group, size_t quota) {
        for (uint64_t max_count = UINT64_MAX;;) {
                Rare rare = { .max_count = max_count, .n_draws = quota };

                for (size_t i = 0; i < group->n_rows; i++) {
                        const Sample *sample = group->rows[i].sample;

                        if (sample->count > max_count) {
                                rare.n_draws--;
                                continue;
                        }
                        rare.count += sample->count;
                        rare.value += sample->value;
                        rare.max_value = MAX(rare.max_value, sample->max_value);
                }
                if (rare.n_draws <= 1 || rare.count / rare.n_draws >= max_count)
                        return rare;
                max_count = rare.count / rare.n_draws;
        }
}

/* The first `n` of `n_parts` equal parts, rounded so that they all add up to `whole`. */
static uint64_t parts_of(uint64_t whole, uint64_t n, uint64_t n_parts) {
        return (uint64_t) ((unsigned __int128) whole * n / n_parts);
}

/* Systematic sampling: the rare rows are laid end to end, and drawn at even steps from a random start. */
static void thin_group(Samples *kept, const Group *group, size_t quota, double start) {
        Rare rare = quota < group->n_rows ? find_rare(group, quota) : (Rare){};
        uint64_t passed = 0;
        size_t drawn = 0;

        for (size_t i = 0; i < group->n_rows; i++) {
                Sample sample = *group->rows[i].sample;

                if (sample.count > rare.max_count) {
                        array_push(kept, sample);
                        continue;
                }
                passed += sample.count;
                for (; drawn < rare.n_draws; drawn++) {
                        uint64_t from = parts_of(rare.count, drawn, rare.n_draws);
                        uint64_t to = parts_of(rare.count, drawn + 1, rare.n_draws);

                        if (from + (uint64_t) (start * (double) (to - from)) >= passed)
                                break;
                        sample.count = to - from;
                        sample.value = parts_of(rare.value, to, rare.count) - parts_of(rare.value, from, rare.count);
                        sample.max_value = MAX(sample.value, rare.max_value);
                        array_push(kept, sample);
                }
        }
}

/* A row that is drawn twice is there twice. */
static Samples draw_samples(const Profile *from, size_t max_rows) {
        _cleanup_(array_cleanup) Groups groups = {};
        _cleanup_(array_cleanup) Rows rows = {};
        /* The same input gives the same output, so that a query has one answer. */
        uint64_t seed = from->start_ns * UINT64_C(0x9e3779b97f4a7c15);
        unsigned short random_state[] = { seed >> 48, seed >> 32, seed >> 16 };
        Samples kept = {};

        if (from->samples.n <= max_rows) {
                array_append(&kept, from->samples.items, from->samples.n);
                return kept;
        }
        find_groups(from, &rows, &groups);

        double scale = find_scale(&groups, max_rows);
        ARRAY_FOREACH(group, &groups)
                thin_group(&kept, group, group_quota(group, scale), erand48(random_state));
        return kept;
}

Profile *profile_thin(const Profile *from, size_t max_rows) {
        _cleanup_(array_cleanup) Samples kept = draw_samples(from, max_rows);
        _cleanup_(profile_copy_deinit) ProfileCopy copy;

        profile_copy_init(&copy, profile_new(from->detail), from);
        profile_copy_outline(&copy);
        profile_copy_process_totals(&copy);
        profile_copy_samples(&copy, kept.items, kept.n);
        return copy.to;
}

void profile_thin_in_place(Profile *profile, size_t max_rows) {
        _cleanup_(array_cleanup) Samples kept = draw_samples(profile, max_rows);

        index_deinit(&profile->sample_index);
        profile->samples.n = 0;
        ARRAY_FOREACH(sample, &kept)
                profile_add_sample(profile, sample);
}
