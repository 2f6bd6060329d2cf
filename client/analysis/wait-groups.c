#include "client/analysis/wait-groups.h"

#include "client/analysis/cost.h"
#include "proto/base/text.h"

/* Threads are not all looked at in the same instant, so a cycle of short waits proves no deadlock. */
#define DEADLOCK_MIN_NS (20 * NS_PER_MSEC)

typedef struct WakerKey {
        uint32_t group;
        Wait wait;
} WakerKey;

void groups_init(WaitGroups *groups, const Profile *rows, GroupBy by) {
        *groups = (WaitGroups){ rows, by, .positions = TABLE_INIT(GroupKey, uint32_t),
                                .waker_positions = TABLE_INIT(WakerKey, uint32_t) };
}

void groups_deinit(WaitGroups *groups) {
        ARRAY_FOREACH(group, &groups->list)
                array_deinit(&group->wakers);
        array_deinit(&groups->list);
        table_deinit(&groups->positions);
        table_deinit(&groups->waker_positions);
}

bool wait_is_rest_among_locks(const Profile *rows, WaitId wait) {
        Outcome outcome = wait_outcome(rows, wait);

        return wait_is_rest(rows, wait) &&
               !(wait_kind(rows, wait) == KIND_SEMAPHORE && (outcome == OUTCOME_WOKEN || outcome == OUTCOME_QUEUED));
}

static uint32_t process_key(const WaitGroups *groups, const Sample *sample) {
        const Process *process = profile_thread_process(groups->rows, sample->thread);

        return groups->by_program ? process_label(process) : process->pid;
}

/* Locks with no name, such as one in each of a thousand objects, are told apart only by their stacks. */
static GroupKey pair_key(const WaitGroups *groups, const Sample *sample) {
        const Profile *rows = groups->rows;
        const Wait *wait = profile_wait(rows, sample->wait);
        Outcome outcome = wait_outcome(rows, sample->wait);
        GroupKey key = {
                .process = process_key(groups, sample),
                .kernel_stack = sample->kernel_stack,
                .user_stack = sample->user_stack,
                .holder_kernel_stack = wait->peer_kernel_stack,
                .holder_user_stack = wait->peer_user_stack,
                .lock = text_after(profile_string(rows, wait->lock), "0x") ? 0 : wait->lock,
                .kind = wait_kind(rows, sample->wait),
                .outcome = outcome == OUTCOME_QUEUED ? OUTCOME_WOKEN : outcome,
                .is_rest = wait_is_rest_among_locks(rows, sample->wait),
        };

        if (key.outcome != OUTCOME_WOKEN)
                key.holder = wait->peer;
        if (key.outcome == OUTCOME_ONGOING)
                key.thread = sample->thread;
        return key;
}

/* Nor do nameless pipes and sockets tell sleeps apart, or the clients of a server at rest. */
static GroupKey sleep_key(const WaitGroups *groups, const Sample *sample) {
        StringId object = profile_wait(groups->rows, sample->wait)->object;
        bool is_rest = wait_is_rest(groups->rows, sample->wait);

        return (GroupKey){
                .process = process_key(groups, sample),
                .thread = groups->by == BY_THREAD_STACK ? sample->thread : 0,
                .kernel_stack = sample->kernel_stack,
                .user_stack = sample->user_stack,
                .object = is_rest || strstr(profile_string(groups->rows, object), ":[") ? 0 : object,
                .kind = wait_kind(groups->rows, sample->wait),
                .is_rest = is_rest,
        };
}

static void group_add_waker(WaitGroups *groups, WaitGroup *group, const Sample *sample) {
        WakerKey key = { (uint32_t) (group - groups->list.items), *profile_wait(groups->rows, sample->wait) };

        key.wait.kind = key.wait.lock = key.wait.object = key.wait.purpose = 0;
        array_find_or_push(&group->wakers, &groups->waker_positions, &key, (Waker){ key.wait })->wait_ns +=
                sample->value;
}

static void group_note_others(const Profile *rows, WaitGroup *group, const Sample *sample) {
        const Wait *wait = profile_wait(rows, sample->wait), *example = profile_wait(rows, group->example.wait);

        group->has_other_locks |= wait->lock != example->lock;
        group->has_other_objects |= wait->object != example->object;
        group->has_other_processes |= profile_thread_process(rows, sample->thread)->pid !=
                                      profile_thread_process(rows, group->example.thread)->pid;
}

void groups_add(WaitGroups *groups, const Sample *sample) {
        const Profile *rows = groups->rows;
        const char *event = event_name(rows, sample->event);
        bool of_locks = groups->by == BY_LOCK_PAIR, is_runqueue = !of_locks && strcmp(event, EVENT_RUNQUEUE) == 0;

        if (!is_runqueue && strcmp(event, of_locks ? EVENT_LOCK_WAIT : EVENT_OFF_CPU) != 0)
                return;

        GroupKey key = of_locks ? pair_key(groups, sample) : sleep_key(groups, sample);
        WaitGroup *group = array_find_or_push(&groups->list, &groups->positions, &key, (WaitGroup){ key, *sample });

        group_note_others(rows, group, sample);
        if (sample->value > group->example.value)
                group->example = *sample;
        *(is_runqueue ? &group->runqueue_ns : &group->wait_ns) += sample->value;
        if (is_runqueue && !wait_kind_is_runnable(key.kind))
                return;

        group->n_waits += sample->count;
        group->longest_ns = MAX(group->longest_ns, sample->max_value);
        group->is_ongoing |= wait_outcome(rows, sample->wait) == OUTCOME_ONGOING;
        if (!of_locks && !is_runqueue)
                group_add_waker(groups, group, sample);
}

/* Each thread waits for at most one other. So a walk that comes back to a thread has found a cycle. */
static void groups_find_deadlocks(WaitGroups *groups) {
        _cleanup_(table_deinit) Table waiting = TABLE_INIT(uint32_t, WaitGroup *);
        _cleanup_(table_deinit) Table walks = TABLE_INIT(WaitGroup *, WaitGroup *);
        const Profile *rows = groups->rows;

        ARRAY_FOREACH(group, &groups->list)
                if (group->key.thread && group->key.holder && group->longest_ns >= DEADLOCK_MIN_NS)
                        *(WaitGroup **) table_put(&waiting, &profile_thread(rows, group->key.thread)->tid) = group;

        TABLE_FOREACH(WaitGroup *, start, &waiting)
                for (WaitGroup **next = start; next && !(*next)->is_deadlocked;
                     next = table_get(&waiting, &profile_thread(rows, (*next)->key.holder)->tid)) {
                        WaitGroup **walk = table_put(&walks, next);

                        if (*walk && *walk != *start)
                                break;
                        (*next)->is_deadlocked = EXCHANGE(*walk, *start);
                }
}

/* Threads that are still waiting were kept apart to find deadlocks. A hundred in one queue are one entry. */
static void groups_join_ongoing(WaitGroups *groups) {
        _cleanup_(table_deinit) Table firsts = TABLE_INIT(GroupKey, WaitGroup *);
        const Profile *rows = groups->rows;
        size_t n_kept = 0;

        ARRAY_FOREACH(group, &groups->list) {
                GroupKey key = group->key;

                key.thread = group->is_deadlocked ? key.thread : 0;

                WaitGroup **found = table_put(&firsts, &key), *first = *found;
                if (!first) {
                        *found = memmove(&groups->list.items[n_kept++], group, sizeof(*group));
                        continue;
                }
                first->key = key;
                first->wait_ns += group->wait_ns;
                first->n_waits += group->n_waits;
                first->longest_ns = MAX(first->longest_ns, group->longest_ns);
                group_note_others(rows, first, &group->example);
        }
        groups->list.n = n_kept;
}

static bool group_is_rest(const WaitGroup *group) {
        if (wait_kind_is_kernel_lock(group->key.kind))
                return group->wait_ns < KERNEL_LOCK_NOTABLE_NS;
        return group->key.is_rest && !group->is_deadlocked;
}

static int compare_groups(const void *left, const void *right) {
        const WaitGroup *a = left, *b = right;

        return COMPARE(b->wait_ns, a->wait_ns) ?: COMPARE(b->runqueue_ns, a->runqueue_ns) ?: memcmp(&a->key, &b->key, sizeof(a->key));
}

static int compare_rest_last(const void *left, const void *right) {
        const WaitGroup *a = left, *b = right;

        return COMPARE(a->key.is_rest, b->key.is_rest) ?: compare_groups(a, b);
}

static int compare_wakers(const void *left, const void *right) {
        return COMPARE(((const Waker *) right)->wait_ns, ((const Waker *) left)->wait_ns);
}

void groups_finish(WaitGroups *groups, bool with_rest) {
        size_t n_kept = 0;

        groups_find_deadlocks(groups);
        if (groups->by == BY_LOCK_PAIR && groups->by_program)
                groups_join_ongoing(groups);
        ARRAY_FOREACH(group, &groups->list) {
                if (groups->by == BY_LOCK_PAIR && !with_rest && group_is_rest(group)) {
                        groups->rest_ns += group->wait_ns;
                        continue;
                }
                groups->wait_ns += group->wait_ns;
                groups->runqueue_ns += group->runqueue_ns;
                groups->throttled_ns += group->key.kind == KIND_THROTTLED ? group->runqueue_ns : 0;
                groups->rest_ns += groups->by != BY_LOCK_PAIR && group->key.is_rest ? group->wait_ns : 0;
                array_sort(&group->wakers, compare_wakers);
                groups->list.items[n_kept++] = *group;
        }
        groups->list.n = n_kept;
        array_sort(&groups->list, groups->by == BY_PROCESS_STACK ? compare_rest_last : compare_groups);
}

const char *group_outcome_name(const WaitGroup *group) {
        return group->key.outcome == OUTCOME_WOKEN ? "acquired" : outcome_name(group->key.outcome);
}
