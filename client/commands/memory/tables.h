/* What `memory` shows. Every list has the largest first. */
#pragma once

#include <math.h>

#include "client/analysis/memory-use.h"
#include "client/analysis/warnings.h"

/* A unit or a container; or else a cgroup that has a limit. */
typedef struct Group {
        const Process *member;
        MemoryUse use; /* the sum of its processes, and their limit */
        uint32_t n_processes;
} Group;

/* The bytes of one process that one stack touched first. With stack 0 they are unattributed. */
typedef struct Holding {
        ProcessId process;
        StackId stack;
        StringId cut;
        KillId kill; /* 0 for a living process */
        uint64_t bytes;
        double variance;
} Holding;

/* Two standard errors, were each page drawn by itself. One is drawn in each block, which is more exact. */
static inline uint64_t holding_error_bytes(const Holding *holding) {
        return holding->stack ? (uint64_t) (2 * sqrt(holding->variance)) : 0;
}

typedef struct MemoryTables {
        Profile *profile;
        MemoryUses processes;
        ARRAY(Group) groups;
        ARRAY(Holding) holdings;
        Victims victims;
        bool has_stacks; /* else the living have no holdings */

        const Profile *series; /* with --every */
        MemoryUses steps;      /* of the series */
} MemoryTables;

/* `profile` is borrowed. If it has steps, it becomes the series. */
MemoryTables memory_tables_build(const Profile *profile, bool has_steps, bool by_growth, bool folds);
void memory_tables_deinit(MemoryTables *tables);

int compare_growth(const void *left, const void *right);
/* Where the span of a step ends. */
uint64_t step_end_ns(const Profile *series, const MemoryUse *step);

/* A limit of 0 on rows is none. */
void memory_print_json(const MemoryTables *tables, const Warnings *warnings, size_t max_rows, FILE *file);
void memory_print_text(const MemoryTables *tables, const Source *source, size_t max_rows, size_t max_frames,
                       FILE *file);
