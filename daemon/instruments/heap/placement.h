/* Finding the allocators of one process and probing them. It reads a user's files, so it is a Job's work, and shares
 * nothing with the event loop. */
#pragma once

#include "daemon/broker/file.h"
#include "daemon/instruments/heap/uprobes.h"
#include "daemon/keep/access.h"
#include "proto/base/table.h"

#define PLACEMENT_FILES_MAX 1024
#define PLACEMENT_PLAIN_FILES_MAX 4096

/* The descriptors and the table are borrowed. */
typedef struct PlacementShared {
        UprobeProgram program;
        int resolver_fd;
        int library_fd; /* or -1 */
        uint64_t marker_offset;
        int members_fd;
        uint32_t stream;
        Access access;
        Table *plain_files; /* the FileIdentity of each that has no allocator → whether it has a runtime */
} PlacementShared;

typedef struct Placement {
        PlacementShared shared;
        uint32_t pid;
        bool expects_library; /* it is held at its exec, so that is not mapped yet */
        bool lacks_marker;    /* the one probe in the library, which serves the whole stream */
        size_t max_sites;

        /* Results. */
        Uprobes uprobes, marker;
        size_t n_files, n_sites;
        bool has_library, has_runtime;
        int error; /* why some file has no probes */
} Placement;

void placement_run(Placement *placement);
