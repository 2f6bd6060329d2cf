/* Several daemons behind one Connection. A request goes to all at once. A reply or an update that is a profile is the
 * sum of theirs, with a "host-lost" warning for those that gave none; any other reply is the first host's. A host that
 * fails is tried again while the group lasts. */
#pragma once

#include "client/source/connection.h"

typedef struct Group Group;

/* Both arguments must outlive it. */
int group_new(const Endpoint *endpoint, const HostFilter *filter, Group **ret_group, Error *error);
void group_free(Group *group);

/* As their namesakes in connection.h. */
int group_fd(const Group *group);
void group_send(Group *group, int id, const char *method, const Packer *params);
int group_receive(Group *group, bool wait, Incoming *ret, Error *error);
