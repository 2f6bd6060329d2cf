#include "client/analysis/findings/usage.h"

#include "client/analysis/cost.h"
#include "proto/base/clock.h"

#define PROGRAMS_MAX 32
/* The chief process has this share of its program, and this many times as much as any other. */
#define CHIEF_MIN_SHARE 0.3
#define CHIEF_FACTOR 3
/* History has no thread IDs, so more than a core under one name is several threads. */
#define ONE_THREAD_MAX_CORES 1.05
/* Without idle time, a profile must be this busy to be of a whole machine. */
#define WHOLE_MIN_SHARE 0.9

typedef struct ThreadKey {
        uint32_t step, program, pid, tid, comm;
} ThreadKey;

/* Tasks beyond the daemon's PID namespace are no one program, and as good as hidden. */
static bool is_outside(const Profile *profile, const Process *process) {
        return !process->pid && strcmp(profile_string(profile, process->name), "[outside]") == 0;
}

static int compare_programs(const void *left, const void *right) {
        const Program *a = left, *b = right;

        return COMPARE(b->value, a->value) ?: COMPARE(a->process, b->process);
}

static void find_programs(CpuUsage *usage) {
        _cleanup_(table_deinit) Table positions = TABLE_INIT(StringId[3], uint32_t);

        ARRAY_FOREACH(sample, &usage->profile->samples) {
                ProcessId id = profile_thread(usage->profile, sample->thread)->process;
                const Process *process = profile_process(usage->profile, id);
                StringId key[] = { process_label(process), process->unit, process->container };

                if (sample->event != usage->event || is_outside(usage->profile, process))
                        continue;

                Program *program =
                        array_find_or_push(&usage->programs, &positions, key, (Program){ id, 0, UINT64_MAX, true });
                program->value += sample->value;
                program->has_several_pids |= process->pid != profile_process(usage->profile, program->process)->pid;
                program->has_ended &= process->end_ns || process->kernel_thread || !process->pid;
                program->start_ns = MIN(program->start_ns, process->start_ns);
        }
        array_sort(&usage->programs, compare_programs);
        usage->programs.n = MIN(usage->programs.n, (size_t) PROGRAMS_MAX);
        ARRAY_FOREACH(program, &usage->programs) {
                program->cpu = series_new(&usage->steps);
                program->kernel = series_new(&usage->steps);
                program->thread = series_new(&usage->steps);
        }
}

static void add_samples(CpuUsage *usage) {
        _cleanup_(table_deinit) Table threads = TABLE_INIT(ThreadKey, double);
        const Profile *profile = usage->profile;

        ARRAY_FOREACH(sample, &profile->samples) {
                const Thread *thread = profile_thread(profile, sample->thread);
                const Process *process = profile_process(profile, thread->process);
                uint32_t step = (uint32_t) steps_find(&usage->steps, sample->time_ns), i = 0;

                if (sample->event != usage->event)
                        continue;
                usage->busy[step] += (double) sample->value;
                usage->hidden[step] += is_outside(profile, process) ? (double) sample->value : 0;
                while (i < usage->programs.n &&
                       !process_is_same_program(process, profile_process(profile, usage->programs.items[i].process)))
                        i++;
                if (i == usage->programs.n)
                        continue;
                usage->programs.items[i].cpu[step] += (double) sample->value;
                usage->programs.items[i].kernel[step] += sample->kernel_stack ? (double) sample->value : 0;
                if (process->pid)
                        *(double *) table_put(&threads, &(ThreadKey){ step, i, process->pid, thread->tid,
                                                                      thread->comm }) += (double) sample->value;
        }
        TABLE_FOREACH(double, value, &threads) {
                const ThreadKey *key = table_key(&threads, value);
                double *busiest = &usage->programs.items[key->program].thread[key->step];

                if (key->tid || *value <= ONE_THREAD_MAX_CORES * (double) usage->steps.items[key->step].covered_ns)
                        *busiest = MAX(*busiest, *value);
        }
}

static void add_cpus(CpuUsage *usage) {
        _cleanup_(table_deinit) Table cpus = TABLE_INIT(uint32_t, bool);
        uint64_t frequency = profile_event(usage->profile, usage->event)->frequency;

        ARRAY_FOREACH(total, &usage->profile->cpus) {
                size_t step = steps_find(&usage->steps, total->time_ns);
                double hidden_ns = frequency ? (double) total->hidden * NS_PER_SEC / (double) frequency : 0;

                if (total->cpu != PROFILE_CPU_ANY)
                        table_put(&cpus, &total->cpu);
                if (total->event == usage->event) {
                        usage->hidden[step] += hidden_ns;
                        usage->busy[step] += hidden_ns;
                }
        }
        usage->n_cpus = (double) MAX(cpus.n, (size_t) 1);
}

void cpu_usage_init(CpuUsage *usage, const Profile *profile) {
        *usage = (CpuUsage){ profile, .steps = steps_of(profile), .n_cpus = 1 };
        usage->busy = series_new(&usage->steps);
        usage->hidden = series_new(&usage->steps);
        for (EventId id = profile_end(profile, ROW_EVENT); id-- > 1;)
                if (strcmp(event_name(profile, id), PROFILE_DEFAULT_EVENT) == 0)
                        usage->event = id;
        if (usage->steps.n == 0 || !usage->event)
                return;
        find_programs(usage);
        add_samples(usage);
        add_cpus(usage);

        ProfileTotals totals = profile_totals(profile, usage->event);
        usage->is_whole_machine = totals.idle > 0 || totals.hidden > 0 ||
                                  series_rate(usage->busy, steps_stretch(&usage->steps, 0, usage->steps.n)) >=
                                          WHOLE_MIN_SHARE * usage->n_cpus;
}

void cpu_usage_deinit(CpuUsage *usage) {
        ARRAY_FOREACH(program, &usage->programs) {
                free(program->cpu);
                free(program->kernel);
                free(program->thread);
        }
        array_deinit(&usage->programs);
        array_deinit(&usage->steps);
        free(usage->busy);
        free(usage->hidden);
}

const Program *cpu_usage_busiest(const CpuUsage *usage, Stretch stretch) {
        const Program *busiest = NULL;

        ARRAY_FOREACH(program, &usage->programs)
                if (series_rate(program->cpu, stretch) > (busiest ? series_rate(busiest->cpu, stretch) : 0))
                        busiest = program;
        return busiest;
}

bool program_matches(const Profile *profile, const Process *process, const Profile *other_profile,
                     const Process *other) {
        StringId mine[] = { process_label(process), process->unit, process->container },
                 theirs[] = { process_label(other), other->unit, other->container };

        for (size_t i = 0; i < ELEMENTSOF(mine); i++)
                if (strcmp(profile_string(profile, mine[i]), profile_string(other_profile, theirs[i])) != 0)
                        return false;
        return true;
}

const Program *cpu_usage_find(const CpuUsage *usage, const Profile *profile, const Process *process) {
        ARRAY_FOREACH(program, &usage->programs)
                if (program_matches(profile, process, usage->profile,
                                    profile_process(usage->profile, program->process)))
                        return program;
        return NULL;
}

ProcessId cpu_usage_chief_process(const CpuUsage *usage, ProcessId process, Stretch stretch, double *ret_share) {
        _cleanup_(table_deinit) Table values = TABLE_INIT(uint32_t, uint64_t);
        uint64_t all = 0, most = 0, n_large = 0;
        ProcessId chief = 0;

        ARRAY_FOREACH(sample, &usage->profile->samples) {
                if (!cpu_usage_takes(usage, sample, process, stretch))
                        continue;

                ProcessId id = profile_thread(usage->profile, sample->thread)->process;
                uint64_t value = *(uint64_t *) table_put(&values, &profile_process(usage->profile, id)->pid) +=
                        sample->value;
                all += sample->value;
                if (value > most)
                        most = value, chief = id;
        }
        *ret_share = all ? (double) most / (double) all : 0;
        TABLE_FOREACH(uint64_t, value, &values)
                n_large += CHIEF_FACTOR * *value > most;
        return n_large == 1 && *ret_share >= CHIEF_MIN_SHARE ? chief : 0;
}

bool cpu_usage_takes(const CpuUsage *usage, const Sample *sample, ProcessId process, Stretch stretch) {
        return sample->event == usage->event && stretch_holds(stretch, sample->time_ns) &&
               process_is_same_program(profile_thread_process(usage->profile, sample->thread),
                                       profile_process(usage->profile, process));
}
