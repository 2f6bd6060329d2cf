#include "daemon/keep/access.h"

#include <grp.h>
#include <sys/socket.h>

#include "proto/base/log.h"
#include "proto/base/memory.h"
#include "proto/model/profile-copy.h"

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

Policy policy_load(const Config *config) {
        const struct group *group = getgrnam(config->group);
        Policy policy = { .has_group = group, .group = group ? group->gr_gid : 0, .show_kernel = config->show_kernel };
        char *end;
        unsigned long number = strtoul(config->group, &end, 10);

        if (!group && end != config->group && !*end && number < UINT32_MAX)
                policy.has_group = true, policy.group = (gid_t) number;
        /* Only the package makes the usual group. */
        if (!policy.has_group && *config->group && strcmp(config->group, CONFIG_DEFAULT_GROUP) != 0)
                log_warning("there is no group \"%s\", so only root sees every user's work", config->group);
        snprintf(policy.group_name, sizeof(policy.group_name), "%s", config->group);
        return policy;
}

Access access_decide(const Policy *policy, const Credentials *credentials) {
        Access access = { credentials->uid, policy->show_kernel };
        bool sees_all = credentials->uid == 0;

        ARRAY_FOREACH(group, &credentials->groups)
                sees_all |= policy->has_group && *group == policy->group;
        memcpy(access.group_name, policy->group_name, sizeof(access.group_name));
        return sees_all ? ACCESS_ALL : access;
}

Sample access_anonymous_sample(Profile *profile, FrameId leaf) {
        StringId name = profile_add_string(profile, "[kernel]");
        ProcessId process = profile_add_row(profile, ROW_PROCESS, &(Process){ .kernel_thread = true, .name = name });

        return (Sample){ .thread = profile_add_row(profile, ROW_THREAD, &(Thread){ .process = process, .comm = name }),
                         .kernel_stack = profile_add_stack(profile, &leaf, 1) };
}

void access_warn_hidden(const Access *access, Profile *profile) {
        _cleanup_free_ char *fix = string_format(
                "to see everything, use sudo or join the group %s (sudo usermod -aG %s $USER, and log in again)%s",
                access->group_name, access->group_name,
                access->shows_kernel ? "" : "; the daemon's setting show-kernel shows everyone the kernel's own work");

        profile_warn(profile, "hidden", "work that is not yours is hidden", fix);
}

/* A process that is copied must not bring along another user's. */
static void skip_ancestors(RowKind kind, void *row, const Profile *from, void *access) {
        Process *process = row;

        while (kind == ROW_PROCESS && process->parent &&
               !access_allows(access, profile_process(from, process->parent)->owner))
                process->parent = profile_process(from, process->parent)->parent;
}

/* Returns false if it is hidden. */
static bool copy_sample(ProfileCopy *copy, const Access *access, const Sample *sample) {
        const Process *process = profile_thread_process(copy->from, sample->thread);
        Sample shown;

        if (access_allows(access, process->owner))
                shown = profile_copy_sample(copy, sample);
        else if (access->shows_kernel && process->kernel_thread && sample->kernel_stack) {
                shown = access_anonymous_sample(copy->to,
                                                profile_copy_row(copy, ROW_FRAME, profile_leaf(copy->from, sample)));
                shown.time_ns = sample->time_ns;
                shown.event = profile_copy_row(copy, ROW_EVENT, sample->event);
                shown.cpu = sample->cpu;
                shown.count = sample->count;
                shown.value = sample->value;
        } else
                return false;
        profile_add_sample(copy->to, &shown);
        return true;
}

Profile *access_restrict(const Access *access, Profile *profile) {
        if (access_allows(access, OWNER_ANY))
                return profile;

        _cleanup_(profile_freep) Profile *from = profile;
        _cleanup_(profile_copy_deinit) ProfileCopy copy;
        bool any_hidden = false;

        profile_copy_init(&copy, profile_new(from->detail), from);
        copy.edit = skip_ancestors;
        copy.userdata = (void *) access;
        profile_copy_outline(&copy);
        ARRAY_FOREACH(total, &copy.to->cpus)
                total->user = total->kernel = 0;

        ARRAY_FOREACH(sample, &from->samples) {
                CpuTotal total = { .time_ns = sample->time_ns,
                                   .event = profile_copy_row(&copy, ROW_EVENT, sample->event),
                                   .cpu = sample->cpu };

                *(!copy_sample(&copy, access, sample) ? &total.hidden
                  : sample->kernel_stack              ? &total.kernel
                                                      : &total.user) = sample->count;
                any_hidden |= total.hidden;
                profile_add_cpu(copy.to, &total);
        }
        ARRAY_FOREACH(total, &from->process_totals)
                if (access_allows(access, profile_process(from, total->process)->owner)) {
                        ProcessTotal shown = profile_copy_process_total(&copy, *total);

                        profile_add_process_total(copy.to, &shown);
                }
        if (any_hidden)
                access_warn_hidden(access, copy.to);
        return copy.to;
}
