/* A profile's CPU time, step by step: of all that it holds, and of its busiest programs. */
#pragma once

#include "client/analysis/findings/steps.h"

/* The processes with one name in one unit and container. */
typedef struct Program {
        ProcessId process; /* one of them */
        uint64_t value;
        uint64_t start_ns; /* of the oldest; 0 if that is not known */
        bool has_ended;    /* all have exited, or are the kernel's */
        bool has_several_pids;
        Series cpu, kernel;
        Series thread; /* the CPU time of the thread that was busiest in each step */
} Program;

typedef struct CpuUsage {
        const Profile *profile;
        EventId event; /* 0 if it has no CPU time */
        Steps steps;
        double n_cpus;
        bool is_whole_machine;   /* unlike a selection, or a recording of some processes */
        Series busy, hidden;     /* the first includes the second */
        ARRAY(Program) programs; /* the busiest first */
} CpuUsage;

void cpu_usage_init(CpuUsage *usage, const Profile *profile);
void cpu_usage_deinit(CpuUsage *usage);

/* The program that was busiest in the stretch; NULL if none ran. */
const Program *cpu_usage_busiest(const CpuUsage *usage, Stretch stretch);
/* The program of a process, which may be another profile's; NULL if it is not among the busiest. */
const Program *cpu_usage_find(const CpuUsage *usage, const Profile *profile, const Process *process);
/* Whether the sample is CPU time of the process's program, in the stretch. */
bool cpu_usage_takes(const CpuUsage *usage, const Sample *sample, ProcessId process, Stretch stretch);

/* The one process that has much of its program's CPU time in the stretch, and its share; 0 if none stands out. */
ProcessId cpu_usage_chief_process(const CpuUsage *usage, ProcessId process, Stretch stretch, double *ret_share);

/* Whether processes of two profiles are of one program. */
bool program_matches(const Profile *profile, const Process *process, const Profile *other_profile,
                     const Process *other);

/* What `--process` takes. */
static inline const char *program_selector(const Profile *profile, const Process *process) {
        return profile_string(profile, process->script ?: process_started(process));
}

/* Within one profile. */
static inline bool process_is_same_program(const Process *a, const Process *b) {
        return process_label(a) == process_label(b) && a->unit == b->unit && a->container == b->container;
}
