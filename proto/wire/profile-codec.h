/* A profile as one msgpack map, laid out as docs/protocol.md describes. Tables name their columns, so a reader skips
 * those that it does not know and takes those that are missing as 0. */
#pragma once

#include "proto/model/profile.h"
#include "proto/wire/message.h"

#define PROFILE_STACK_MAX_FRAMES 16384

/* `compact` leaves out the columns that hold only 0, which are half of those of a profile with no detail. */
void profile_encode(const Profile *profile, bool compact, Packer *packer);
/* Checks every id, so what comes out is safe to follow. Fails with "bad-profile". */
int profile_decode(const msgpack_object *value, Profile **ret_profile, Error *error);
/* Quicker, for a profile that will only be copied into another. That interns its rows, so this does not: rows and
 * samples that the message repeats stay apart. */
int profile_decode_for_copying(const msgpack_object *value, Profile **ret_profile, Error *error);

/* One of a series of profiles whose rows are kept together in a store. All its ids are those of the store. */
typedef struct ProfileUpdate {
        StringId host;
        uint64_t start_ns, end_ns;
        __typeof__((Profile){}.samples) samples;
        __typeof__((Profile){}.cpus) cpus;
        __typeof__((Profile){}.spans) spans;
        __typeof__((Profile){}.process_totals) process_totals;
        ARRAY(uint32_t) events, warnings;
} ProfileUpdate;

void profile_update_deinit(ProfileUpdate *update);
/* The updates of a subscription mostly repeat each other's rows. This looks each up once, and copies only new ones. */
int profile_decode_onto(const msgpack_object *value, Profile *store, ProfileUpdate *ret, Error *error);
