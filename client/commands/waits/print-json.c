#include "client/commands/waits/print.h"
#include "client/formats/json-parts.h"

#define WAKERS_MAX 8

static void json_joined_stacks(JsonWriter *json, const Profile *profile, StackId kernel, StackId user,
                               const char *(*name_of)(const Profile *, FrameId)) {
        const Stack stacks[] = { profile_stack(profile, kernel), profile_stack(profile, user) };

        JSON_ARRAY(json)
                for (const Stack *stack = stacks; stack < stacks + ELEMENTSOF(stacks); stack++)
                        for (size_t i = 0; i < stack->n; i++)
                                json_string(json, name_of(profile, stack->frames[i]));
}

static void json_group_members(JsonWriter *json, const Profile *profile, const WaitGroup *group) {
        json_thread_members(json, profile, group->example.thread);
        json_string(json_key(json, "lock"), profile_string(profile, profile_wait(profile, group->example.wait)->lock));
        json_string(json_key(json, "kind"), wait_kind_name(group->key.kind));
        json_string(json_key(json, "object"),
                    profile_string(profile, profile_wait(profile, group->example.wait)->object));
        json_boolean(json_key(json, "rest"), group->key.is_rest);
        json_uint(json_key(json, "wait_ns"), group->wait_ns);
        json_uint(json_key(json, "waits"), group->n_waits);
        json_uint(json_key(json, "mean_ns"), group_mean_ns(group));
        json_uint(json_key(json, "max_ns"), group->longest_ns);
        json_boolean(json_key(json, "ongoing"), group->is_ongoing);
        json_boolean(json_key(json, "complete"), !group->example.cut);
}

static void json_pair(JsonWriter *json, const Profile *profile, const WaitGroup *group) {
        const GroupKey *key = &group->key;
        ThreadId holder = profile_wait(profile, group->example.wait)->peer;

        json_string(json_key(json, "outcome"), group_outcome_name(group));
        json_boolean(json_key(json, "deadlock"), group->is_deadlocked);
        json_boolean(json_key(json, "other_locks"), group->has_other_locks);
        json_uint_or_null(json_key(json, "holder_pid"), profile_thread_process(profile, holder)->pid, holder);
        json_uint_or_null(json_key(json, "holder_tid"), profile_thread(profile, holder)->tid, holder);
        json_string(json_key(json, "holder_comm"),
                    holder ? profile_string(profile, profile_thread(profile, holder)->comm) : NULL);
        json_joined_stacks(json_key(json, "waiter_syms"), profile, key->kernel_stack, key->user_stack,
                           profile_frame_name);
        json_joined_stacks(json_key(json, "waiter_qualified"), profile, key->kernel_stack, key->user_stack,
                           profile_frame_qualified);
        json_joined_stacks(json_key(json, "holder_syms"), profile, key->holder_kernel_stack, key->holder_user_stack,
                           profile_frame_name);
        json_joined_stacks(json_key(json, "holder_qualified"), profile, key->holder_kernel_stack,
                           key->holder_user_stack, profile_frame_qualified);
}

static void json_waker(JsonWriter *json, const Profile *profile, const Waker *waker) {
        const Wait *wait = &waker->wait;

        JSON_OBJECT(json) {
                json_string(json_key(json, "cause"), wait->outcome ? profile_string(profile, wait->outcome) : "thread");
                json_uint(json_key(json, "wait_ns"), waker->wait_ns);
                if (profile_thread(profile, wait->peer)->tid)
                        json_thread_members(json, profile, wait->peer);
                json_stack_members(json, profile, wait->peer_kernel_stack, wait->peer_user_stack);
        }
}

static void json_sleep(JsonWriter *json, const Profile *profile, const WaitGroup *group) {
        json_uint(json_key(json, "runqueue_ns"), group->runqueue_ns);
        json_stack_members(json, profile, group->example.kernel_stack, group->example.user_stack);
        JSON_ARRAY(json_key(json, "wakers"))
                for (size_t i = 0; i < MIN(group->wakers.n, (size_t) WAKERS_MAX); i++)
                        json_waker(json, profile, &group->wakers.items[i]);
}

void waits_print_json(const WaitsPrint *print, FILE *file) {
        const WaitGroups *groups = print->groups;
        bool of_locks = groups->by == BY_LOCK_PAIR;
        JsonWriter json = { file };

        JSON_OBJECT(&json) {
                json_profile_header(&json, groups->rows);
                json_uint(json_key(&json, "wait_ns"), groups->wait_ns);
                json_uint(json_key(&json, "rest_ns"), groups->rest_ns);
                if (!of_locks) {
                        json_uint(json_key(&json, "runqueue_ns"), groups->runqueue_ns);
                        json_uint(json_key(&json, "throttled_ns"), groups->throttled_ns);
                }
                JSON_ARRAY(json_key(&json, of_locks ? "pairs" : "stacks"))
                        for (size_t i = 0; i < MIN(groups->list.n, print->max_groups); i++)
                                JSON_OBJECT(&json) {
                                        json_group_members(&json, groups->rows, &groups->list.items[i]);
                                        (of_locks ? json_pair : json_sleep)(&json, groups->rows,
                                                                            &groups->list.items[i]);
                                }
                warnings_write_json(print->warnings, json_key(&json, "warnings"));
        }
}
