/* A profile as one msgpack map, laid out as docs/protocol.md describes. Tables name their columns, so a reader skips
 * those that it does not know and takes those that are missing as 0. */
#pragma once

#include "proto/message.h"
#include "proto/profile.h"

#define PROFILE_STACK_MAX_FRAMES 16384

void profile_encode(const Profile *profile, Packer *packer);
/* Checks every id, so what comes out is safe to follow. Fails with "bad-profile". */
int profile_decode(const msgpack_object *value, Profile **ret_profile, Error *error);
