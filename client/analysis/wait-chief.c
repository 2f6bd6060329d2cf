#include "client/analysis/wait-chief.h"

#include "client/analysis/wait-side.h"
#include "proto/base/memory.h"

/* Beside long rest, the odd moment of other waiting explains nothing. */
#define WORK_MIN_PERCENT 5

static void groups_gather(WaitGroups *groups, const Profile *profile, GroupBy by, uint32_t pid) {
        groups_init(groups, profile, by);
        groups->by_program = true;
        ARRAY_FOREACH(sample, &profile->samples)
                if (!pid || profile_thread_process(profile, sample->thread)->pid == pid)
                        groups_add(groups, sample);
        groups_finish(groups, by != BY_LOCK_PAIR);
}

/* The groups are sorted with rest last. */
static const WaitGroup *groups_chief(const WaitGroups *sleeps) {
        uint64_t least_ns = (sleeps->rows->end_ns - sleeps->rows->start_ns) / 100 * WORK_MIN_PERCENT;

        ARRAY_FOREACH(group, &sleeps->list)
                if (group->wait_ns > (group->key.is_rest ? 0 : least_ns))
                        return group;
        return NULL;
}

static char *chief_describe(const WaitGroups *groups, const WaitGroup *group, const Wait *waker) {
        const Profile *rows = groups->rows;

        if (group->key.kind != KIND_SLEEP && group->key.kind != KIND_UNINTERRUPTIBLE)
                return group_describe(groups, group);

        StringId object = profile_wait(rows, group->example.wait)->object;
        if (object)
                return string_copy(profile_string(rows, object));
        if (strcmp(profile_string(rows, waker->outcome), outcome_name(OUTCOME_TIMEOUT)) == 0)
                return string_copy("its timer");
        return string_copy(group->key.kind == KIND_SLEEP ? "a wake-up" : "the kernel, uninterruptibly");
}

ChiefWait wait_chief(const Profile *profile, uint32_t pid) {
        _cleanup_(groups_deinit) WaitGroups sleeps, pairs;

        groups_gather(&sleeps, profile, BY_PROCESS_STACK, pid);
        groups_gather(&pairs, profile, BY_LOCK_PAIR, pid);

        const WaitGroup *group = groups_chief(&sleeps), *pair = NULL;
        if (!group)
                return (ChiefWait){};
        ARRAY_FOREACH(each, &pairs.list)
                if (!pair && each->key.user_stack == group->key.user_stack && each->key.kind == group->key.kind)
                        pair = each;

        const Wait *peer = pair ? profile_wait(profile, pair->example.wait) : &group->wakers.items[0].wait;
        return (ChiefWait){
                .what = chief_describe(&sleeps, group, peer),
                .kind = group->key.kind,
                .is_rest = group->key.is_rest,
                .is_lock = !group->key.is_rest && group->key.kind <= KIND_FUTEX,
                .is_deadlocked = pair && pair->is_deadlocked,
                .wait_ns = group->wait_ns,
                .n_waits = group->n_waits,
                .thread = group->example.thread,
                .peer = profile_thread(profile, peer->peer)->tid ? peer->peer : 0,
                .function = wait_function(profile, group->key.user_stack),
                .peer_function = wait_function(profile, peer->peer_user_stack),
        };
}

void chief_wait_deinit(ChiefWait *chief) {
        free(TAKE_PTR(chief->what));
}
