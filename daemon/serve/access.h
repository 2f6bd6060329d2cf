/* Who sees what. It is decided here and nowhere else, from what the kernel says of the socket's peer. */
#pragma once

#include <sys/types.h>

#include "daemon/base/config.h"
#include "proto/model/profile.h"
#include "proto/model/query.h"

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

/* One caller's rights. A plain value, so that a thread can hold it. */
typedef struct Access {
        uid_t uid;
        bool sees_all;
        Policy policy;
} Access;

/* Needs credentials_deinit() whether it fails or not. */
int credentials_read(int socket_fd, Credentials *ret);
void credentials_deinit(Credentials *credentials);

Policy policy_load(const Config *config);
Access access_decide(const Policy *policy, const Credentials *credentials);

/* `owner` is as Process.owner. */
bool access_allows(const Access *access, uint32_t owner);

/* The detail that a profile needs, for access_select() to answer `query` from it. */
unsigned access_detail(const Access *access, const Query *query);
/* Takes the profile, and returns what the query selects from the part that the caller may see. The rest is counted as
 * hidden, and leaves no trace, not even a string. The query's time range is not applied. */
Profile *access_select(const Access *access, Profile *profile, const Query *query);
