#include "daemon/serve/access.h"

#include <grp.h>
#include <sys/socket.h>

#include "proto/base/memory.h"
#include "proto/base/search.h"
#include "proto/model/profile-copy.h"
#include "proto/model/profile-select.h"

int credentials_read(int socket_fd, Credentials *ret) {
        struct ucred peer;
        socklen_t size = sizeof(peer);

        *ret = (Credentials){};
        if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
                return -errno;
        ret->pid = peer.pid;
        ret->uid = peer.uid;

        size = 0;
        if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) < 0 && errno != ERANGE)
                return -errno;
        array_reserve(&ret->groups, size / sizeof(gid_t));
        if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, ret->groups.items, &size) < 0)
                return -errno;
        ret->groups.n = size / sizeof(gid_t);
        array_push(&ret->groups, peer.gid);
        return 0;
}

void credentials_deinit(Credentials *credentials) {
        array_deinit(&credentials->groups);
}

Policy policy_load(const Config *config) {
        const struct group *group = getgrnam(config->group);
        Policy policy = { .has_group = group, .group = group ? group->gr_gid : 0, .show_kernel = config->show_kernel };
        char *end;
        unsigned long number = strtoul(config->group, &end, 10);

        if (!group && end != config->group && !*end && number < UINT32_MAX)
                policy.has_group = true, policy.group = (gid_t) number;
        snprintf(policy.group_name, sizeof(policy.group_name), "%s", config->group);
        return policy;
}

Access access_decide(const Policy *policy, const Credentials *credentials) {
        Access access = { .uid = credentials->uid, .sees_all = credentials->uid == 0, .policy = *policy };

        ARRAY_FOREACH(group, &credentials->groups)
                access.sees_all |= policy->has_group && *group == policy->group;
        return access;
}

bool access_allows(const Access *access, uint32_t owner) {
        return access->sees_all || owner == access->uid;
}

static bool allows_thread(const Access *access, const Profile *profile, ThreadId thread) {
        return access_allows(access, profile_thread_process(profile, thread)->owner);
}

/* A row that is copied must not bring along another user's. */
static void cut_references(RowKind kind, void *row, const Profile *from, void *userdata) {
        const Access *access = userdata;
        Process *process = row;
        Wait *wait = row;

        while (kind == ROW_PROCESS && process->parent &&
               !access_allows(access, profile_process(from, process->parent)->owner))
                process->parent = profile_process(from, process->parent)->parent;
        if (kind == ROW_WAIT && !allows_thread(access, from, wait->peer))
                wait->peer = wait->peer_kernel_stack = wait->peer_user_stack = 0;
}

/* For a classroom: the function alone, in one made-up thread. */
static Sample anonymous_sample(ProfileCopy *copy, const Sample *sample) {
        Sample bare = { .time_ns = sample->time_ns, .event = sample->event, .cpu = sample->cpu };
        FrameId leaf = profile_copy_row(copy, ROW_FRAME, profile_leaf(copy->from, sample));
        StringId name = profile_add_string(copy->to, "[kernel]");
        ProcessId process = profile_add_row(copy->to, ROW_PROCESS, &(Process){ .kernel_thread = true, .name = name });

        bare = profile_copy_sample(copy, &bare);
        bare.thread = profile_add_row(copy->to, ROW_THREAD, &(Thread){ .process = process, .comm = name });
        bare.kernel_stack = profile_add_stack(copy->to, &leaf, 1);
        bare.count = sample->count;
        bare.value = sample->value;
        return bare;
}

/* Only a profile with DETAIL_TIME has samples inside spans, and its spans are in order. */
static uint64_t span_start(const Profile *profile, uint64_t time_ns) {
        const Span *spans = profile->spans.items;
        size_t n = COUNT_WHILE(i, profile->detail & DETAIL_TIME ? profile->spans.n : 0, spans[i].start_ns <= time_ns);

        return n > 0 ? spans[n - 1].start_ns : time_ns;
}

static void warn_hidden(const Access *access, Profile *profile) {
        const char *group = access->policy.group_name;
        _cleanup_free_ char *fix = string_format(
                "to see everything, use sudo or join the group %s (sudo usermod -aG %s $USER)%s", group, group,
                access->policy.show_kernel ? ""
                                           : "; the daemon's setting show-kernel shows everyone the kernel's own work");

        profile_warn(profile, "hidden", "work that is not yours is hidden", fix);
}

static Profile *access_filter(const Access *access, const Profile *from) {
        Profile *to = profile_new(from->detail);
        bool any_hidden = false;
        ProfileCopy copy;

        profile_copy_init(&copy, to, from);
        copy.edit = cut_references;
        copy.userdata = (void *) access;
        profile_copy_header(&copy);
        to->start_ns = from->start_ns;
        to->end_ns = from->end_ns;
        to->resolution_ns = from->resolution_ns;
        ARRAY_FOREACH(span, &from->spans)
                profile_add_span(to, span);
        ARRAY_FOREACH(total, &from->cpus)
                profile_add_cpu(to, &(CpuTotal){ total->time_ns, profile_copy_row(&copy, ROW_EVENT, total->event),
                                                 total->cpu, .idle = total->idle, .hidden = total->hidden });

        ARRAY_FOREACH(sample, &from->samples) {
                bool kernel_work = profile_thread_process(from, sample->thread)->kernel_thread && !sample->wait;
                bool own = allows_thread(access, from, sample->thread);
                CpuTotal total = { span_start(from, sample->time_ns), profile_copy_row(&copy, ROW_EVENT, sample->event),
                                   sample->cpu };

                if (own || (access->policy.show_kernel && kernel_work && sample->kernel_stack)) {
                        Sample shown = own ? profile_copy_sample(&copy, sample) : anonymous_sample(&copy, sample);

                        profile_add_sample(to, &shown);
                        *(sample->kernel_stack ? &total.kernel : &total.user) = sample->count;
                } else {
                        total.hidden = sample->count;
                        any_hidden = true;
                }
                profile_add_cpu(to, &total);
        }
        if (any_hidden)
                warn_hidden(access, to);
        profile_copy_deinit(&copy);
        return to;
}

static bool query_filters(const Query *query) {
        return query_narrows(query) || query->terms[FILTER_CPU].n > 0 || query->terms[FILTER_EVENT].n > 0;
}

unsigned access_detail(const Access *access, const Query *query) {
        return query->detail | (!access->sees_all || query_filters(query) ? DETAIL_CPU : 0);
}

Profile *access_select(const Access *access, Profile *profile, const Query *query) {
        Query timeless = *query;

        timeless.since_ns = timeless.until_ns = timeless.last_ns = 0;
        if (!access->sees_all)
                profile_free(EXCHANGE(profile, access_filter(access, profile)));
        if (query_filters(query) || profile->detail & ~query->detail)
                profile_free(EXCHANGE(profile, profile_select(profile, &timeless)));
        return profile;
}
