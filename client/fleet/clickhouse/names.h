/* The threads and stacks of an answer, which has only their hashes. They are asked for all at once. */
#pragma once

#include "client/fleet/clickhouse/tables.h"
#include "proto/model/profile.h"

typedef struct Names {
        Profile *profile;
        Table found[TABLE_SAMPLES]; /* a hash → what it is in the profile */
        Ids wanted[TABLE_SAMPLES];
} Names;

void names_init(Names *names, Profile *profile);
void names_deinit(Names *names);

void names_want(Names *names, StoreTable table, uint64_t id);
/* Fails if the store lacks one. `days` is a condition on their day. */
int names_load(Names *names, Http *http, const char *days, Error *error);

/* A sample with the event, the stacks, the cut and the kill. */
Sample names_stack(const Names *names, uint64_t id);
/* `host` may be 0. */
ThreadId names_thread(const Names *names, uint64_t id, StringId host);
