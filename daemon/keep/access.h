/* Who sees what. It is decided here and nowhere else, from what the kernel says of the socket's peer. */
#pragma once

#include <sys/types.h>

#include "daemon/base/config.h"
#include "proto/model/profile.h"
#include "proto/model/query.h"

/* In the place of a user's ID: the work of all users. */
#define OWNER_ANY UINT32_MAX

typedef struct Credentials {
        pid_t pid;
        uid_t uid;
        ARRAY(gid_t) groups; /* the primary one too */
} Credentials;

typedef struct Policy {
        char group_name[64];
        bool has_group;
        gid_t group;
        bool show_kernel;
} Policy;

/* One caller's rights. A plain value, so that a worker can hold it. */
typedef struct Access {
        uint32_t owner;    /* whose work they see, as Process.owner; or OWNER_ANY */
        bool shows_kernel; /* of the kernel's own work, which is not theirs, they see the innermost function */
        char group_name[64];
} Access;

#define ACCESS_ALL ((Access){ .owner = OWNER_ANY })

/* The caller frees `groups`, whether this fails or not. */
int credentials_read(int socket_fd, Credentials *ret);

Policy policy_load(const Config *config);
Access access_decide(const Policy *policy, const Credentials *credentials);

/* `owner` is as Process.owner, or OWNER_ANY for what cannot be told apart by owner. */
static inline bool access_allows(const Access *access, uint32_t owner) {
        return access->owner == OWNER_ANY || access->owner == owner;
}

/* What `shows_kernel` shows of a sample: its function, in one made-up thread. */
Sample access_anonymous_sample(Profile *profile, FrameId leaf);
void access_warn_hidden(const Access *access, Profile *profile);

/* Takes a profile of history, and returns the part that the caller may see. The rest is counted as hidden, and leaves
 * no trace, not even a string. */
Profile *access_restrict(const Access *access, Profile *profile);
