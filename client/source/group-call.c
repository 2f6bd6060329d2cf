#include "client/source/group-call.h"

#include "client/source/sum.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/wire/profile-codec.h"

#define SILENCE_MAX_NS (2 * NS_PER_SEC) /* beyond a subscription's interval, before the host is named in a warning */

static const char *member_label(const Member *member) {
        return member->endpoint.host ?: member->endpoint.socket;
}

/* Hosts that call themselves the same, such as "localhost", are told apart by what --host calls them. */
static void group_add_part(const Group *group, const Member *member, Profile *profile, SumParts *parts) {
        if (!host_filter_takes(group->filter, member->name, member->endpoint.host))
                return profile_free(profile);
        ARRAY_FOREACH(other, &group->members)
                if (other != member && other->name && strcmp(other->name, member->name) == 0)
                        profile->host = profile_add_string(profile, member_label(member));
        array_push(parts, (SumPart){ member_label(member), profile });
}

/* Each host that has failed, and why; NULL if none has. */
static char *call_describe_failures(const Group *group, const Call *call) {
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
        char *text = NULL;

        ARRAY_FOREACH(member, &group->members) {
                const Answer *answer = call_answer(group, call, member);
                bool is_silent = !call->deadline_ns && now_ns > answer->heard_ns + call->interval_ns + SILENCE_MAX_NS;

                if (*answer->error.message || is_silent)
                        free(EXCHANGE(text,
                                      string_format("%s%s%s: %s", text ?: "", text ? "; " : "", member_label(member),
                                                    *answer->error.message ? answer->error.message
                                                                           : "it has stopped sending")));
        }
        return text;
}

static void call_pack_sum(Group *group, const Call *call, const SumParts *parts) {
        _cleanup_(profile_freep) Profile *sum = profile_sum(parts, &(HostFilter){});
        _cleanup_free_ char *failures = call_describe_failures(group, call);

        if (failures)
                profile_warn(sum, "host-lost", failures, "the figures are those of the other hosts");
        ARRAY_FOREACH(part, parts)
                if (part->profile->spans.n == 0 && call->deadline_ns && !call->interval_ns)
                        profile_warn_format(sum, "gap", "", "%s: it holds nothing of the range", part->name);
        profile_encode(sum, true, &group->output);
}

bool call_pack_update(Group *group, Call *call) {
        _cleanup_(sum_parts_deinit) SumParts parts = {};
        size_t most = 0;
        bool is_whole = true;

        ANSWER_FOREACH(answer, group, call) {
                most = MAX(most, answer->updates.n);
                is_whole &= answer->updates.n > 0 || *answer->error.message;
        }
        if (most == 0 || (most == 1 && !is_whole && !call->ended_by))
                return false;

        ARRAY_FOREACH(member, &group->members) {
                Answer *answer = call_answer(group, call, member);

                if (answer->updates.n >= (call->ended_by ? most : 1)) {
                        group_add_part(group, member, answer->updates.items[0], &parts);
                        array_remove(&answer->updates, 0, 1);
                }
        }
        call_pack_sum(group, call, &parts);
        return true;
}

int call_pack_reply(Group *group, Call *call, Error *error) {
        _cleanup_(sum_parts_deinit) SumParts parts = {};
        const char *code = NULL;
        bool has_profile = false;

        ARRAY_FOREACH(member, &group->members) {
                Answer *answer = call_answer(group, call, member);

                if (strcmp(answer->error.code, "unsupported") == 0)
                        return error_set(error, EREMOTEIO, "unsupported", "%s: %s", member_label(member),
                                         answer->error.message);
                code = code ?: answer->error.code;
                has_profile |= !!answer->reply;
                if (answer->reply)
                        group_add_part(group, member, TAKE_PTR(answer->reply), &parts);
        }

        if (has_profile)
                call_pack_sum(group, call, &parts);
        else if (call->other_reply.bytes.n > 0)
                array_append(&group->output.bytes, call->other_reply.bytes.items, call->other_reply.bytes.n);
        else {
                _cleanup_free_ char *failures = call_describe_failures(group, call);

                return error_set(error, EREMOTEIO, code, "%s", failures);
        }
        return 1;
}
