/* Inside a Group: one request to all hosts, their answers, and how those become one message in the group's `output`. */
#pragma once

#include "client/source/group.h"

typedef struct Member {
        Endpoint endpoint;
        Connection *connection; /* NULL after a failure, until `retry_ns` */
        Error error;
        uint64_t retry_ns;
        char *name; /* what the host calls itself; NULL until a profile has said */
} Member;

/* What one member has sent for one call. */
typedef struct Answer {
        bool is_awaited;
        uint64_t heard_ns;
        Profile *reply;
        ARRAY(Profile *) updates;
        Error error; /* its message is "" unless the member has failed */
} Answer;

typedef struct Call {
        int id;
        char *method;
        Packer params;
        uint64_t deadline_ns; /* 0 once its reply has been passed on */
        uint64_t interval_ns; /* 0 unless it is a subscription */
        int ended_by;         /* the call that unsubscribes from it */
        Packer other_reply;   /* the first that is no profile */
        Answer *answers;      /* by member */
} Call;

struct Group {
        const HostFilter *filter;
        uint64_t timeout_ns;
        int epoll_fd, timer_fd;
        ARRAY(Member) members;
        ARRAY(Call) calls;
        Packer output; /* the message that was passed on last */
        msgpack_unpacked unpacked;
};

#define ANSWER_FOREACH(answer, group, call) \
        for (Answer *answer = (call)->answers; answer < (call)->answers + (group)->members.n; answer++)

static inline Answer *call_answer(const Group *group, const Call *call, const Member *member) {
        return &call->answers[member - group->members.items];
}

/* One update from each host that has one. A slow host holds up the others by one interval at most. At the end the
 * longest queues go first, so that the hosts' last updates come together. Returns whether there was one. */
bool call_pack_update(Group *group, Call *call);
/* It fails if no host has answered, or if one cannot give what was asked for: the caller may then ask for less. */
int call_pack_reply(Group *group, Call *call, Error *error);
