/* `dump --json`. Scripts rely on these keys: add, but never rename. */
#include "client/analysis/cost.h"
#include "client/base/csv.h"
#include "client/formats/format.h"
#include "client/formats/json-parts.h"

/* The samples that one row of a list stands for. */
typedef struct Group {
        const Sample *first;
        Cost cost;
        uint64_t kernel;
        StringId title; /* the latest */
} Group;

typedef struct GroupKey {
        uint64_t words[5];
} GroupKey;

typedef struct Writer {
        JsonWriter json;
        const Profile *profile;
        EventId event;
        Scale scale;
} Writer;

/* A process that changes its owner, cgroup or title stays one row; one that runs another program starts a new one. */
static GroupKey process_key(const Profile *profile, const Sample *sample) {
        const Process *process = profile_thread_process(profile, sample->thread);

        return (GroupKey){ { process->host, process->pid, process->start_ns, process->name, process_label(process) } };
}

static GroupKey thread_key(const Profile *profile, const Sample *sample) {
        const Process *process = profile_thread_process(profile, sample->thread);
        const Thread *thread = profile_thread(profile, sample->thread);

        return (GroupKey){ { process->host, process->pid, process->start_ns, thread->tid, thread->comm } };
}

static GroupKey stack_key(const Profile *profile, const Sample *sample) {
        return (GroupKey){ { sample->thread, sample->kernel_stack, sample->user_stack, sample->cut } };
}

static int compare_groups(const void *left, const void *right) {
        const Group *a = left, *b = right;

        return cost_compare(a->cost, b->cost) ?: COMPARE(a->first, b->first);
}

static void write_groups(Writer *writer, const char *name, GroupKey (*key_of)(const Profile *, const Sample *),
                         void (*write_members)(Writer *, const Group *)) {
        _cleanup_(table_deinit) Table positions = TABLE_INIT(GroupKey, uint32_t);
        _cleanup_(array_cleanup) ARRAY(Group) groups = {};

        array_reserve(&groups, writer->profile->samples.n);
        ARRAY_FOREACH(sample, &writer->profile->samples) {
                if (sample->event != writer->event)
                        continue;

                GroupKey key = key_of(writer->profile, sample);
                Group *group = array_find_or_push(&groups, &positions, &key, (Group){ sample });
                cost_add(&group->cost, sample);
                group->kernel += sample->kernel_stack ? sample->count : 0;
                group->title = profile_thread_process(writer->profile, sample->thread)->title ?: group->title;
        }
        array_sort(&groups, compare_groups);

        JSON_ARRAY(json_key(&writer->json, name))
                ARRAY_FOREACH(group, &groups)
                        JSON_OBJECT(&writer->json)
                                write_members(writer, group);
}

static void write_text(Writer *writer, const char *key, StringId text) {
        json_string(json_key(&writer->json, key), profile_string(writer->profile, text));
}

/* CPU time is told by the counts and by "cores"; other events need their amounts. */
static void write_value(Writer *writer, const char *key, Cost cost) {
        if (!writer->scale.is_time)
                json_uint(json_key(&writer->json, key), cost.value);
}

static void write_usage(Writer *writer, const Group *group) {
        JsonWriter *json = &writer->json;

        json_boolean(json_key(json, "kernel_thread"),
                     profile_thread_process(writer->profile, group->first->thread)->kernel_thread);
        json_uint(json_key(json, "user"), group->cost.samples - group->kernel);
        json_uint(json_key(json, "kernel"), group->kernel);
        json_double(json_key(json, "cores"), scale_cores(&writer->scale, group->cost));
        write_value(writer, "value", group->cost);
}

static void write_process(Writer *writer, const Group *group) {
        const Process *process = profile_thread_process(writer->profile, group->first->thread);
        JsonWriter *json = &writer->json;

        json_host_member(json, writer->profile, process->host);
        json_uint(json_key(json, "pid"), process->pid);
        json_uint(json_key(json, "ppid"), process->ppid);
        json_uint(json_key(json, "uid"), process->uid);
        write_text(writer, "process", process->name);
        write_text(writer, "name", process_started(process));
        write_text(writer, "script", process->script);
        write_text(writer, "title", group->title);
        write_text(writer, "executable", process->executable);
        write_text(writer, "cmdline", process->cmdline);
        write_text(writer, "unit", process->unit);
        write_text(writer, "cgroup", process->cgroup);
        write_text(writer, "container", process->container);
        write_text(writer, "container_name", process->container_name);
        write_text(writer, "pod", process->pod);
        write_text(writer, "namespace", process->pod_namespace);
        write_usage(writer, group);
}

static void write_thread(Writer *writer, const Group *group) {
        json_thread_members(&writer->json, writer->profile, group->first->thread);
        write_usage(writer, group);
}

static void write_stack(Writer *writer, const Group *group) {
        JsonWriter *json = &writer->json;

        json_thread_members(json, writer->profile, group->first->thread);
        json_uint(json_key(json, "count"), group->cost.samples);
        write_value(writer, "value", group->cost);
        json_boolean(json_key(json, "complete"), !group->first->cut);
        if (group->first->cut)
                write_text(writer, "reason", group->first->cut);
        json_stack_members(json, writer->profile, group->first->kernel_stack, group->first->user_stack);
}

static void write_symbols(Writer *writer) {
        _cleanup_(array_cleanup) SymbolCosts costs = symbol_costs(writer->profile, writer->event);
        JsonWriter *json = &writer->json;

        JSON_ARRAY(json_key(json, "symbols"))
                ARRAY_FOREACH(cost, &costs) {
                        const Symbol *symbol = profile_symbol(writer->profile, cost->symbol);
                        const Module *module = profile_module(writer->profile, symbol->module);

                        JSON_OBJECT(json) {
                                write_text(writer, "symbol", symbol->name);
                                write_text(writer, "qualified", symbol_qualified(symbol));
                                write_text(writer, "module", module->name);
                                json_boolean(json_key(json, "in_kernel"), module->kind == MODULE_KERNEL);
                                json_uint(json_key(json, "self"), cost->self.samples);
                                json_uint(json_key(json, "total"), cost->total.samples);
                                write_value(writer, "self_value", cost->self);
                                write_value(writer, "total_value", cost->total);
                                if (symbol->unnamed)
                                        write_text(writer, "reason", symbol->unnamed);
                        }
                }
}

static int compare_cpus(const void *left, const void *right) {
        const CpuTotal *a = left, *b = right;

        return COMPARE(a->host, b->host) ?: COMPARE(a->cpu, b->cpu);
}

static void write_cpus(Writer *writer) {
        _cleanup_(table_deinit) Table positions = TABLE_INIT(uint32_t[2], uint32_t);
        _cleanup_(array_cleanup) ARRAY(CpuTotal) sums = {};
        JsonWriter *json = &writer->json;

        array_reserve(&sums, writer->profile->cpus.n);
        ARRAY_FOREACH(total, &writer->profile->cpus)
                if (total->event == writer->event)
                        cpu_total_add(array_find_or_push(&sums, &positions, ((uint32_t[]){ total->host, total->cpu }),
                                                         (CpuTotal){ .cpu = total->cpu, .host = total->host }),
                                      total);
        array_sort(&sums, compare_cpus);

        JSON_ARRAY(json_key(json, "cpus"))
                ARRAY_FOREACH(total, &sums)
                        JSON_OBJECT(json) {
                                json_host_member(json, writer->profile, total->host);
                                json_uint_or_null(json_key(json, "cpu"), total->cpu, total->cpu != PROFILE_CPU_ANY);
                                json_uint(json_key(json, "user"), total->user);
                                json_uint(json_key(json, "kernel"), total->kernel);
                                json_uint(json_key(json, "idle"), total->idle);
                                json_uint(json_key(json, "hidden"), total->hidden);
                        }
}

static void write_totals(JsonWriter *json, const ProfileTotals *totals) {
        JSON_OBJECT(json_key(json, "samples")) {
                json_uint(json_key(json, "total"), totals->user + totals->kernel + totals->idle + totals->hidden);
                json_uint(json_key(json, "user"), totals->user);
                json_uint(json_key(json, "kernel"), totals->kernel);
                json_uint(json_key(json, "idle"), totals->idle);
                json_uint(json_key(json, "hidden"), totals->hidden);
                json_uint(json_key(json, "lost"), totals->lost);
                json_uint(json_key(json, "incomplete"), totals->incomplete);
        }

        JSON_OBJECT(json_key(json, "losses"))
                for (Loss loss = 0; loss < LOSS_MAX; loss++)
                        json_uint(json_key(json, loss_name(loss)), totals->span.lost[loss]);
}

/* Means over the time sampled; null if there was none. */
static void write_machine(JsonWriter *json, const Profile *profile, const Span *span) {
        double covered_ns = (double) span->covered_ns, all_hosts_ns = 0;

        ARRAY_FOREACH(part, &profile->spans)
                all_hosts_ns += (double) part->covered_ns;

        JSON_OBJECT(json_key(json, "system")) {
                json_double(json_key(json, "load"), (double) span->load_ns / covered_ns);
                json_double(json_key(json, "runnable"), (double) span->runnable_ns / covered_ns);
                json_double(json_key(json, "uninterruptible"), (double) span->uninterruptible_ns / covered_ns);
                json_double(json_key(json, "iowait_cores"), (double) span->iowait_ns / covered_ns);
                json_double(json_key(json, "steal_cores"), (double) span->steal_ns / covered_ns);
                JSON_OBJECT(json_key(json, "pressure_percent")) {
                        json_double(json_key(json, "cpu"), 100 * (double) span->pressure_cpu_ns / all_hosts_ns);
                        json_double(json_key(json, "memory"), 100 * (double) span->pressure_memory_ns / all_hosts_ns);
                        json_double(json_key(json, "io"), 100 * (double) span->pressure_io_ns / all_hosts_ns);
                }
                json_seconds(json_key(json, "throttled_seconds"), span->throttled_ns);
        }
}

int format_write_json(const Dump *dump, FILE *file, Error *error) {
        const Profile *profile = dump->profile;
        Writer writer = { { file }, profile, dump->event, scale_of(profile, dump->event) };
        ProfileTotals totals = profile_totals(profile, dump->event);
        JsonWriter *json = &writer.json;

        JSON_OBJECT(json) {
                json_profile_header(json, profile);
                json_string(json_key(json, "event"), writer.scale.event);
                json_uint(json_key(json, "frequency"), profile_event(profile, dump->event)->frequency);
                json_uint(json_key(json, "period"), profile_event(profile, dump->event)->period);
                json_string(json_key(json, "value_unit"), writer.scale.unit);
                write_totals(json, &totals);
                write_machine(json, profile, &totals.span);
                write_cpus(&writer);
                write_groups(&writer, "processes", process_key, write_process);
                write_groups(&writer, "threads", thread_key, write_thread);
                write_symbols(&writer);
                write_groups(&writer, "stacks", stack_key, write_stack);
                warnings_write_json(dump->warnings, json_key(json, "warnings"));
        }
        return 0;
}

int format_write_csv(const Dump *dump, FILE *file, Error *error) {
        _cleanup_(csv_closep) FILE *csv = csv_open(file, "symbols", "symbol,qualified,module,in_kernel,self,total");

        return format_write_json(dump, csv, error);
}
