/* The file of a recording. Each update is added as it comes, so a recording that is killed keeps what it had. */
#pragma once

#include "client/base/output.h"
#include "proto/model/profile.h"
#include "proto/wire/message.h"

typedef struct Recorder {
        const char *command; /* as ArchiveInfo.command, or NULL */
        Output output;
        bool has_begun, is_full;
        uint64_t size_bytes, unpacked_bytes;
        Profile *sum; /* all so far, without times and addresses */
} Recorder;

/* Nothing at `path` changes yet. It needs recorder_deinit() whether this fails or not. */
int recorder_open(Recorder *recorder, const char *path, const char *command, Error *error);
void recorder_deinit(Recorder *recorder);

/* The first profile puts the file in place, and keeps the previous one as PATH.old. */
int recorder_add(Recorder *recorder, const msgpack_object *body, Error *error);
int recorder_finish(Recorder *recorder, Error *error);
