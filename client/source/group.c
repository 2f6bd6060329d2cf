#include "client/source/group.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "client/source/group-call.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/wire/profile-codec.h"
#include "proto/wire/wire.h"

#define RETRY_NS (5 * NS_PER_SEC)
#define QUEUED_UPDATES_MAX 1024

static void group_watch(Group *group, int fd) {
        epoll_ctl(group->epoll_fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ EPOLLIN });
}

static void member_fail(Group *group, Member *member, const Error *error) {
        connection_free(TAKE_PTR(member->connection));
        member->retry_ns = clock_now_ns(CLOCK_MONOTONIC) + RETRY_NS;
        member->error = *error;
        ARRAY_FOREACH(call, &group->calls) {
                Answer *answer = call_answer(group, call, member);

                if (EXCHANGE(answer->is_awaited, false) || call->interval_ns)
                        answer->error = *error;
        }
}

static void member_send(Group *group, Member *member, Call *call) {
        Error error;

        if (member->connection &&
            connection_send_as(member->connection, call->id, call->method, &call->params, &error) < 0)
                member_fail(group, member, &error);
}

static void member_connect(Group *group, Member *member) {
        Error error;

        if (member->connection || clock_now_ns(CLOCK_MONOTONIC) < member->retry_ns)
                return;
        if (connection_start(&member->endpoint, false, &member->connection, &error) < 0)
                return member_fail(group, member, &error);
        group_watch(group, connection_fd(member->connection));
        ARRAY_FOREACH(call, &group->calls)
                if (call->interval_ns && !call->ended_by)
                        member_send(group, member, call);
}

int group_new(const Endpoint *endpoint, const HostFilter *filter, Group **ret_group, Error *error) {
        Group *group = memory_new(Group, 1);

        *group = (Group){ filter, endpoint->timeout_ns, epoll_create1(EPOLL_CLOEXEC),
                          timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC) };
        *ret_group = group;
        if (group->epoll_fd < 0 || group->timer_fd < 0)
                return error_set(error, errno, "no-daemon", "cannot wait for several hosts: %m");
        group_watch(group, group->timer_fd);
        for (size_t i = 0; i < (endpoint->hosts.n ?: 1); i++) {
                array_push(&group->members, (Member){ *endpoint });
                group->members.items[i].endpoint.host = endpoint->hosts.n ? endpoint->hosts.items[i] : NULL;
        }
        return 0;
}

static void group_remove_call(Group *group, Call *call) {
        ANSWER_FOREACH(answer, group, call) {
                profile_free(answer->reply);
                ARRAY_FOREACH(update, &answer->updates)
                        profile_free(*update);
                array_deinit(&answer->updates);
        }
        free(call->answers);
        free(call->method);
        packer_deinit(&call->params);
        packer_deinit(&call->other_reply);
        array_remove(&group->calls, (size_t) (call - group->calls.items), 1);
}

void group_free(Group *group) {
        if (!group)
                return;
        while (group->calls.n > 0)
                group_remove_call(group, group->calls.items);
        ARRAY_FOREACH(member, &group->members) {
                connection_free(member->connection);
                free(member->name);
        }
        array_deinit(&group->calls);
        array_deinit(&group->members);
        packer_deinit(&group->output);
        msgpack_unpacked_destroy(&group->unpacked);
        closep(&group->epoll_fd);
        closep(&group->timer_fd);
        free(group);
}

int group_fd(const Group *group) {
        return group->epoll_fd;
}

static Call *group_find_call(const Group *group, uint64_t id) {
        ARRAY_FOREACH(call, &group->calls)
                if ((uint64_t) call->id == id)
                        return call;
        return NULL;
}

/* The timer wakes whoever polls the group at the earliest deadline. */
static void group_set_timer(Group *group) {
        uint64_t next_ns = 0;

        ARRAY_FOREACH(call, &group->calls)
                if (call->deadline_ns && (!next_ns || call->deadline_ns < next_ns))
                        next_ns = call->deadline_ns;

        struct itimerspec time = { .it_value = { (time_t) (next_ns / NS_PER_SEC), (long) (next_ns % NS_PER_SEC) } };
        timerfd_settime(group->timer_fd, TFD_TIMER_ABSTIME, &time, NULL);
}

void group_send(Group *group, int id, const char *method, const Packer *params) {
        _cleanup_(msgpack_unpacked_destroy) msgpack_unpacked unpacked = {};
        Call added = { id, string_copy(method), .answers = memory_new(Answer, group->members.n) };

        if (params && wire_decode(params->bytes.items, params->bytes.n, &unpacked) >= 0) {
                Call *ended = group_find_call(group, value_uint(value_get(&unpacked.data, "subscription"), 0));

                if (ended)
                        ended->ended_by = id;
                added.interval_ns = value_uint(value_get(&unpacked.data, "interval_ns"), 0);
                pack_value(&added.params, &unpacked.data);
        } else {
                added.params = params_new();
                pack_map_end(&added.params);
        }

        ARRAY_FOREACH(member, &group->members)
                member_connect(group, member);
        added.deadline_ns = clock_now_ns(CLOCK_MONOTONIC) + group->timeout_ns;
        array_push(&group->calls, added);
        ARRAY_FOREACH(member, &group->members) {
                *call_answer(group, &added, member) =
                        member->connection ? (Answer){ .is_awaited = true } : (Answer){ .error = member->error };
                member_send(group, member, &added);
        }
        group_set_timer(group);
}

static int member_take(Group *group, Member *member, Call *call, const Incoming *incoming, Error *error) {
        Answer *answer = call_answer(group, call, member);
        Profile *profile;

        answer->error = (Error){};
        answer->heard_ns = clock_now_ns(CLOCK_MONOTONIC);
        if (!incoming->is_update && !answer->is_awaited)
                return 0; /* from a host that has come back: what it missed is over */
        if (answer->updates.n == QUEUED_UPDATES_MAX || (incoming->is_update && !call->interval_ns))
                return error_set(error, ENOBUFS, "bad-reply", "it sent more than was asked for");

        if (!incoming->is_update && strcmp(call->method, "profile") != 0 && !value_get(incoming->body, "strings")) {
                if (call->other_reply.bytes.n == 0)
                        pack_value(&call->other_reply, incoming->body);
        } else if (profile_decode(incoming->body, &profile, error) < 0)
                return -EBADMSG;
        else {
                free(EXCHANGE(member->name, string_copy(profile_host_name(profile, 0))));
                if (incoming->is_update)
                        array_push(&answer->updates, profile);
                else
                        answer->reply = profile;
        }
        answer->is_awaited &= incoming->is_update;
        return 0;
}

static void member_read(Group *group, Member *member) {
        Incoming incoming = {};
        Error error;

        for (int r; member->connection && (r = connection_receive(member->connection, false, &incoming, &error));) {
                Call *call = group_find_call(group, (uint64_t) incoming.id);

                if (r == -EREMOTEIO && call) {
                        call_answer(group, call, member)->is_awaited = false;
                        call_answer(group, call, member)->error = error;
                } else if (r < 0 ? r != -EREMOTEIO || incoming.id == 0
                                 : call && member_take(group, member, call, &incoming, &error) < 0)
                        member_fail(group, member, &error);
        }

        ARRAY_FOREACH(call, &group->calls)
                if (call_answer(group, call, member)->is_awaited &&
                    clock_now_ns(CLOCK_MONOTONIC) >= call->deadline_ns) {
                        connection_timed_out(member->connection, &error);
                        member_fail(group, member, &error);
                }
}

static bool call_is_awaited(const Group *group, const Call *call) {
        ANSWER_FOREACH(answer, group, call)
        if (answer->is_awaited)
                return true;
        return false;
}

/* Calls are in the order of sending, so a subscription's last updates come before the reply that ends it. */
static int group_pack_next(Group *group, Incoming *ret, Error *error) {
        ARRAY_FOREACH(call, &group->calls) {
                const Call *end = group_find_call(group, (uint64_t) call->ended_by);

                *ret = (Incoming){ call->id, .is_update = !call->deadline_ns };
                if (call_is_awaited(group, call) || (end && call_is_awaited(group, end)))
                        continue;
                if (call->deadline_ns) {
                        int r = call_pack_reply(group, call, error);

                        call->deadline_ns = 0;
                        if (r < 0 || !call->interval_ns)
                                group_remove_call(group, call);
                        return r;
                }
                if (call_pack_update(group, call))
                        return 1;
                if (call->ended_by) {
                        group_remove_call(group, call);
                        return group_pack_next(group, ret, error);
                }
        }
        return 0;
}

static int group_step(Group *group, Incoming *ret, Error *error) {
        bool is_connected = false;

        ARRAY_FOREACH(member, &group->members) {
                if (group->calls.n > 0 && group->calls.items[0].interval_ns)
                        member_connect(group, member);
                member_read(group, member);
                is_connected |= !!member->connection;
        }
        msgpack_unpacked_destroy(&group->unpacked);
        packer_deinit(&group->output);

        int r = group_pack_next(group, ret, error);
        group_set_timer(group);
        if (r == 0 && !is_connected)
                return error_set(error, ECONNRESET, "disconnected", "no host answers: %s",
                                 group->members.items[0].error.message);
        if (r > 0 && wire_decode(group->output.bytes.items, group->output.bytes.n, &group->unpacked) < 0)
                return error_set(error, EMSGSIZE, "limit", "the sum of the hosts is too large; select less");
        ret->body = &group->unpacked.data;
        return r;
}

int group_receive(Group *group, bool wait, Incoming *ret, Error *error) {
        int r;

        while ((r = group_step(group, ret, error)) == 0 && wait)
                poll(&(struct pollfd){ group->epoll_fd, POLLIN }, 1, -1);
        return r;
}
