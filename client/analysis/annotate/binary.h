/* The file that a module's samples came from, if it is still here and still the same. */
#pragma once

#include "proto/base/error.h"
#include "proto/model/profile.h"

#define BINARY_FUNCTION_MAX_BYTES (4 * MIB)

typedef struct Binary {
        int fd;
        uint16_t machine;     /* EM_* */
        const char *build_id; /* the profile's */
} Binary;

/* `pid` ran it, and may still have it when the path no longer does. The error says why there is no code to show. */
int binary_open(Binary *binary, const Profile *profile, const Module *module, uint32_t pid, Error *error);
void binary_deinit(Binary *binary);
int binary_read(const Binary *binary, uint64_t offset, uint64_t size_bytes, Bytes *code, Error *error);

/* Opens a path that an untrusted file has named, which may be a device or a pipe. Returns -errno for those. */
int open_regular(const char *path);
