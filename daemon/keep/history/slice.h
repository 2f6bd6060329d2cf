/* A slice's file, as docs/history.md describes it. It is written once, and appears whole or not at all. */
#pragma once

#include "daemon/keep/history/catalog.h"
#include "proto/model/profile.h"

#define SLICE_VERSION 2 /* the latest */
#define SLICE_UNFINISHED_NAME "unfinished"
/* Of one part, both compressed and not. */
#define SLICE_PART_MAX_BYTES (16 * MIB)

typedef enum SlicePart {
        PART_SUMMARY, /* the same totals with innermost functions only, for long time series */
        PART_FULL,
        PARTS,
} SlicePart;

/* Replaces `file` with the bytes of a slice. `summary` may be NULL. Fails with -EFBIG. */
int slice_encode(const Profile *full, const Profile *summary, Bytes *file);
/* Returns once the file would survive a power cut. */
int slice_write(int dir_fd, const SliceFile *slice, const Bytes *file);

/* These fail with -EBADMSG for damage, and with -EPROTONOSUPPORT for a later version. A slice with no summary gives its
 * full part for both. The profile is only for copying from. */
int slice_read(int dir_fd, const SliceFile *slice, SlicePart part, Profile **ret_profile);
/* Only tests the checksums. */
int slice_verify(int dir_fd, const SliceFile *slice);

/* What a file of this length counts for. */
uint64_t slice_disk_bytes(uint64_t length_bytes);
