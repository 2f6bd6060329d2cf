/* The saved profile: a header, then parts that are each compressed and checksummed, then an end mark. Each part is a
 * profile of its own, and the file's profile is their sum; so a file that stops early is good up to its last whole
 * part. docs/formats.md gives the layout.
 *
 * The writers append to `bytes`, and leave the file to the caller. */
#pragma once

#include "proto/base/error.h"
#include "proto/model/profile.h"

#define ARCHIVE_VERSION 1
#define ARCHIVE_PART_MAX_BYTES (64 * MIB) /* unpacked; a larger profile is written as several parts */
#define ARCHIVE_MAX_BYTES (1024 * MIB)    /* the file, and all its parts unpacked */

typedef struct ArchiveInfo {
        char command[512]; /* the command line that was recorded from start to end; "" for a stretch of time */
        bool partial;      /* it has no end mark */
} ArchiveInfo;

/* `command` may be NULL. */
void archive_begin(Bytes *bytes, const char *command);
void archive_add(Bytes *bytes, const Profile *profile);
/* As archive_add(), with a lower limit on a part's unpacked size. */
void archive_add_split(Bytes *bytes, const Profile *profile, size_t part_max_bytes);
void archive_end(Bytes *bytes);

/* A partial file also gets a "partial" warning. Failures are "not-a-profile", "later-version", "truncated", "corrupt"
 * and "limit", with `name` in the message. `ret_info` may be NULL. */
int archive_decode(const void *bytes, size_t size, const char *name, Profile **ret_profile, ArchiveInfo *ret_info,
                   Error *error);
/* "-" is stdin. A file can hold a profile of memory beside the other; one that has only either gives that. */
int archive_read(const char *path, bool of_memory, Profile **ret_profile, ArchiveInfo *ret_info, Error *error);
