/* Users' names, each looked up once. All zeroes is an empty one. */
#pragma once

#include "proto/base/pool.h"

typedef struct UserNames {
        Pool names;
        Table by_uid; /* → id in `names` */
} UserNames;

void user_names_deinit(UserNames *users);
/* This machine's names would be wrong for another's users, so those stay numbers, but for root. */
const char *user_names_get(UserNames *users, uint32_t uid, bool is_local);
