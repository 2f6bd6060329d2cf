/* Copying between profiles, on demand: a row brings along what it refers to and nothing else. So a profile that is
 * built from some of another's samples holds no trace of the rest, not even a string. */
#pragma once

#include "proto/model/profile.h"

/* Sees each structure before it is copied, still with the ids of `from`, and may change it. */
typedef void RowEditor(RowKind kind, void *row, const Profile *from, void *userdata);

typedef struct ProfileCopy {
        Profile *to; /* columns that its detail leaves out become 0 */
        const Profile *from;
        uint32_t *ids[ROW_KINDS]; /* id in `from` → id in `to`; 0 until copied */
        StringId host;            /* in `to`: for what has no host of its own, if that is not to be the host of `to` */
        ARRAY(FrameId) frames;    /* room for the stack in hand */

        RowEditor *edit; /* optional */
        void *userdata;
} ProfileCopy;

void profile_copy_init(ProfileCopy *copy, Profile *to, const Profile *from);
void profile_copy_deinit(ProfileCopy *copy);

uint32_t profile_copy_row(ProfileCopy *copy, RowKind kind, uint32_t id);
/* The sample with the ids of `to`. It is not added. */
Sample profile_copy_sample(ProfileCopy *copy, const Sample *sample);
/* Likewise. */
CpuTotal profile_copy_cpu(ProfileCopy *copy, CpuTotal total);
Span profile_copy_span(ProfileCopy *copy, Span span);
ProcessTotal profile_copy_process_total(ProfileCopy *copy, ProcessTotal total);
/* Adds all those of `from` to `to`. They name processes, so they are no part of the outline. */
void profile_copy_process_totals(ProfileCopy *copy);
/* Adds these samples of `from` to `to`. */
void profile_copy_samples(ProfileCopy *copy, const Sample *samples, size_t n);
/* Copies the host, the events and the warnings. */
void profile_copy_header(ProfileCopy *copy);
/* Copies all but the samples: the header, the range, the spans and the totals of the CPUs. */
void profile_copy_outline(ProfileCopy *copy);
