#include "daemon/keep/history/coarsen.h"

#include "proto/base/memory.h"
#include "proto/model/profile-copy.h"

/* When not all processes fit, those that stay stand out from the rest by this factor. A few picked at random from a
 * crowd of like ones would be of no use. */
#define STAND_OUT_FACTOR 4

typedef struct Ranked {
        uint64_t count;
        uint32_t id;
} Ranked;

/* What the edit needs, in one copy of a profile. */
typedef struct Pass {
        bool *busiest; /* by ProcessId */
        bool keep_cmdlines;
        StringId other;
        uint64_t frequency;
} Pass;

typedef void (*Edit)(RowKind kind, void *row, const Profile *from, void *userdata);

/* On a tie a parent comes before its child, so no process stays without its ancestors. */
static int compare_ranked(const void *left, const void *right) {
        const Ranked *a = left, *b = right;

        return COMPARE(b->count, a->count) ?: COMPARE(a->id, b->id);
}

/* Marks the `max` busiest processes, counting descendants, or fewer. */
static bool *find_busiest(const Profile *profile, size_t max, unsigned factor) {
        uint32_t end = profile_end(profile, ROW_PROCESS);
        _cleanup_free_ Ranked *ranks = memory_new(Ranked, end);
        bool *busiest = memory_new(bool, end);

        ARRAY_FOREACH(sample, &profile->samples)
                ranks[profile_thread(profile, sample->thread)->process].count += sample->count;
        for (ProcessId id = end - 1; id > 0; id--) {
                ranks[id].id = id;
                ranks[profile_process(profile, id)->parent].count += ranks[id].count;
        }
        qsort(ranks + 1, end - 1, sizeof(Ranked), compare_ranked);

        uint64_t min_count = end - 1 > max ? ranks[max + 1].count * factor : 0;
        for (size_t i = 1; i < end && i <= max && ranks[i].count >= min_count; i++)
                busiest[ranks[i].id] = true;
        return busiest;
}

static bool is_busiest(const Pass *pass, const Profile *from, const Process *process) {
        return pass->busiest[pool_find(&from->rows[ROW_PROCESS], process, sizeof(*process))];
}

static void forget_ids(RowKind kind, void *row, const Profile *from, void *userdata) {
        const Pass *pass = userdata;
        Process *process = row;

        if (kind == ROW_THREAD)
                ((Thread *) row)->tid = 0;
        if (kind != ROW_PROCESS)
                return;

        bool stays = is_busiest(pass, from, process);
        if (!stays || !pass->keep_cmdlines)
                process->cmdline = process->title = 0;
        if (stays)
                return;
        while (process->parent && !pass->busiest[process->parent])
                process->parent = profile_process(from, process->parent)->parent;
        process->ppid = profile_process(from, process->parent)->pid;
        process->pid = 0;
        process->start_ns = process->end_ns = 0;
}

static void forget_programs(RowKind kind, void *row, const Profile *from, void *userdata) {
        const Pass *pass = userdata;
        Process *process = row;

        if (kind == ROW_PROCESS && !is_busiest(pass, from, process))
                *process = (Process){ .uid = process->uid, .owner = process->owner, .name = pass->other };
}

/* Stacks are nearly all of a profile, and no edit touches them: they stay as they are, with all that they refer to. */
static void rewrite(Profile *profile, Edit edit, Pass pass) {
        _cleanup_(profile_freep) Profile *other = profile_new(0);
        _cleanup_(profile_copy_deinit) ProfileCopy copy;

        profile_copy_init(&copy, other, profile);
        copy.edit = edit;
        copy.userdata = &pass;
        for (RowKind kind = 0; kind <= ROW_STACK; kind++)
                for (uint32_t id = 1; id < profile_end(profile, kind); id++)
                        copy.ids[kind][id] = id;

        profile_copy_outline(&copy);
        profile_copy_process_totals(&copy);
        profile_copy_samples(&copy, profile->samples.items, profile->samples.n);
        for (RowKind kind = 0; kind <= ROW_STACK; kind++)
                other->rows[kind] = EXCHANGE(profile->rows[kind], other->rows[kind]);
        *other = EXCHANGE(*profile, *other);
        free(pass.busiest);
}

static bool has_cmdlines(const Profile *profile) {
        for (ProcessId id = 1; id < profile_end(profile, ROW_PROCESS); id++)
                if (profile_process(profile, id)->cmdline || profile_process(profile, id)->title)
                        return true;
        return false;
}

bool profile_coarsen(Profile *profile, size_t max_processes, bool keep_cmdlines) {
        bool had_cmdlines = has_cmdlines(profile);

        rewrite(profile, forget_ids, (Pass){ find_busiest(profile, max_processes, STAND_OUT_FACTOR), keep_cmdlines });
        if (profile_end(profile, ROW_PROCESS) <= COARSEN_PROGRAMS_MAX)
                return had_cmdlines;

        StringId other = profile_add_string(profile, "[other]");
        rewrite(profile, forget_programs, (Pass){ find_busiest(profile, COARSEN_PROGRAMS_MAX, 1), .other = other });
        return true;
}

static StackId copy_innermost(ProfileCopy *copy, StackId id) {
        FrameId frame = profile_copy_row(copy, ROW_FRAME, profile_stack(copy->from, id).frames[0]);

        return profile_add_stack(copy->to, &frame, id ? 1 : 0);
}

Profile *profile_summarize(const Profile *from) {
        _cleanup_(profile_copy_deinit) ProfileCopy copy;

        profile_copy_init(&copy, profile_new(0), from);
        profile_copy_outline(&copy);
        profile_copy_process_totals(&copy);
        ARRAY_FOREACH(sample, &from->samples) {
                Sample summary = *sample;

                summary.kernel_stack = summary.user_stack = 0;
                summary = profile_copy_sample(&copy, &summary);
                summary.kernel_stack = copy_innermost(&copy, sample->kernel_stack);
                summary.user_stack = sample->kernel_stack ? 0 : copy_innermost(&copy, sample->user_stack);
                profile_add_sample(copy.to, &summary);
        }
        profile_warn(copy.to, "innermost-only", "in a time series this long, stacks have only their innermost function",
                     "for callers and inclusive costs, select a function with --sym or ask for fewer steps");
        return copy.to;
}

static void set_frequency(RowKind kind, void *row, const Profile *from, void *userdata) {
        if (kind == ROW_EVENT)
                ((Event *) row)->frequency = ((const Pass *) userdata)->frequency;
}

bool profile_match_frequency(Profile *profile, const Profile *model) {
        if (profile_end(profile, ROW_EVENT) < 2 || profile_end(model, ROW_EVENT) < 2 ||
            profile_event(profile, 1)->frequency == profile_event(model, 1)->frequency)
                return false;

        rewrite(profile, set_frequency, (Pass){ .frequency = profile_event(model, 1)->frequency });
        return true;
}
