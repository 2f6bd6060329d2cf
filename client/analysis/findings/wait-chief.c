#include "client/analysis/findings/wait-chief.h"

#include "client/analysis/findings/usage.h"
#include "client/analysis/wait-side.h"
#include "proto/base/memory.h"

/* Beside long rest, the odd moment of other waiting explains nothing. */
#define WORK_MIN_PERCENT 5

static void groups_gather(WaitGroups *groups, const Profile *profile, GroupBy by, ProcessId program) {
        groups_init(groups, profile, by);
        groups->by_program = true;
        ARRAY_FOREACH(sample, &profile->samples)
                if (!program || process_is_same_program(profile_thread_process(profile, sample->thread),
                                                        profile_process(profile, program)))
                        groups_add(groups, sample);
        groups_finish(groups, by != BY_LOCK_PAIR);
}

static bool group_is_obstacle(const Profile *rows, const WaitGroup *group) {
        return !group->key.is_rest &&
               (wait_kind_is_contention(group->key.kind) || group->key.kind == KIND_UNINTERRUPTIBLE ||
                *profile_string(rows, group->key.object) == '/');
}

static bool group_calls(const Profile *rows, const WaitGroup *group, const char *word) {
        Stack stack = profile_stack(rows, group->key.kernel_stack);

        for (size_t i = 0; i < stack.n; i++)
                if (strstr(profile_frame_name(rows, stack.frames[i]), word))
                        return true;
        return false;
}

/* Of a sleep that outlasts the trace, which nothing has woken yet, only the call tells. */
static bool group_is_long_timer(const Profile *rows, const WaitGroup *group) {
        return group->key.is_rest && group_calls(rows, group, "nanosleep");
}

/* The groups are sorted with rest last. Of that, a wait for work says the most: beside it, a long timer is a
 * housekeeping thread's. A wait for another thread or a child says the least. */
static const WaitGroup *groups_chief(const WaitGroups *sleeps, bool of_obstacles) {
        const Profile *rows = sleeps->rows;
        uint64_t least_ns = (rows->end_ns - rows->start_ns) / 100 * WORK_MIN_PERCENT;
        const WaitGroup *timer = NULL, *join = NULL;

        ARRAY_FOREACH(group, &sleeps->list) {
                if (group->wait_ns <= least_ns || (of_obstacles && !group_is_obstacle(rows, group)))
                        continue;
                if (group_is_long_timer(rows, group))
                        timer = timer ?: group;
                else if (group->key.is_rest && (group->key.kind == KIND_JOIN || group_calls(rows, group, "do_wait")))
                        join = join ?: group;
                else
                        return group;
        }
        return timer ?: join;
}

static char *chief_describe(const WaitGroups *groups, const WaitGroup *group) {
        const Profile *rows = groups->rows;

        if (group->key.kind != KIND_SLEEP && group->key.kind != KIND_UNINTERRUPTIBLE)
                return group_describe(groups, group);

        StringId object = profile_wait(rows, group->example.wait)->object;
        if (object)
                return string_copy(profile_string(rows, object));
        return string_copy(group->key.kind == KIND_SLEEP ? "a wake-up" : "the kernel, uninterruptibly");
}

ChiefWait wait_chief(const Profile *profile, ProcessId program, bool of_obstacles) {
        _cleanup_(groups_deinit) WaitGroups sleeps, pairs;

        groups_gather(&sleeps, profile, BY_PROCESS_STACK, program);
        groups_gather(&pairs, profile, BY_LOCK_PAIR, program);

        const WaitGroup *group = groups_chief(&sleeps, of_obstacles), *pair = NULL;
        if (!group)
                return (ChiefWait){};
        ARRAY_FOREACH(each, &pairs.list)
                if (!pair && each->key.user_stack == group->key.user_stack && each->key.kind == group->key.kind)
                        pair = each;

        const Wait *peer = pair ? profile_wait(profile, pair->example.wait) : &group->wakers.items[0].wait;
        return (ChiefWait){
                .what = chief_describe(&sleeps, group),
                .kind = group->key.kind,
                .is_rest = group->key.is_rest,
                .is_lock = !group->key.is_rest && group->key.kind <= KIND_FUTEX,
                .is_deadlocked = pair && pair->is_deadlocked,
                .is_timer = group_is_long_timer(profile, group) ||
                            (group->key.kind == KIND_SLEEP && !group->key.is_rest &&
                             !profile_wait(profile, group->example.wait)->object &&
                             strcmp(profile_string(profile, peer->outcome), outcome_name(OUTCOME_TIMEOUT)) == 0),
                .wait_ns = group->wait_ns,
                .user_stack = group->key.user_stack,
                .thread = group->example.thread,
                .peer = profile_thread(profile, peer->peer)->tid ? peer->peer : 0,
                .function = wait_function(profile, group->key.user_stack),
                .peer_function = wait_function(profile, peer->peer_user_stack),
        };
}

void chief_wait_deinit(ChiefWait *chief) {
        free(TAKE_PTR(chief->what));
}
