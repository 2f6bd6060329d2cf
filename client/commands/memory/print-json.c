#include "client/commands/memory/tables.h"
#include "client/formats/json-parts.h"

static void write_text(JsonWriter *json, const char *key, const Profile *profile, StringId text) {
        json_string(json_key(json, key), profile_string(profile, text));
}

static void write_place(JsonWriter *json, const Profile *profile, const Process *process) {
        write_text(json, "unit", profile, process->unit);
        write_text(json, "container", profile, process_container(process));
        write_text(json, "cgroup", profile, process->cgroup);
        write_text(json, "host", profile, process->host ?: profile->host);
}

static void write_process(JsonWriter *json, const Profile *profile, ProcessId id) {
        const Process *process = profile_process(profile, id);

        json_uint(json_key(json, "pid"), process->pid);
        json_uint(json_key(json, "uid"), process->uid);
        write_text(json, "process", profile, process->name);
        write_text(json, "name", profile, process_started(process));
        write_place(json, profile, process);
}

static void write_sizes(JsonWriter *json, const MemoryUse *use) {
        json_uint(json_key(json, "rss_bytes"), memory_use_rss(use));
        json_uint(json_key(json, "anon_bytes"), use->bytes[MEMORY_ANON]);
        json_uint(json_key(json, "file_bytes"), use->bytes[MEMORY_FILE]);
        json_uint(json_key(json, "shmem_bytes"), use->bytes[MEMORY_SHMEM]);
        json_uint(json_key(json, "swap_bytes"), use->bytes[MEMORY_SWAP]);
        json_int(json_key(json, "growth_bytes"), memory_use_growth(use));
        json_uint_or_null(json_key(json, "limit_bytes"), use->bytes[MEMORY_LIMIT], use->bytes[MEMORY_LIMIT] > 0);
}

static void write_uses(JsonWriter *json, const Profile *profile, const MemoryUse *uses, size_t n) {
        JSON_ARRAY(json_key(json, "processes"))
                for (size_t i = 0; i < n; i++)
                        JSON_OBJECT(json) {
                                write_process(json, profile, uses[i].process);
                                write_sizes(json, &uses[i]);
                                json_uint(json_key(json, "unattributed_bytes"), uses[i].unattributed_bytes);
                        }
}

static void write_holdings(JsonWriter *json, const MemoryTables *tables, KillId kill, size_t max_rows) {
        const Profile *profile = tables->profile;

        JSON_ARRAY(json_key(json, "stacks"))
                ARRAY_FOREACH(holding, &tables->holdings) {
                        if (holding->kill != kill || max_rows == 0)
                                continue;
                        max_rows--;
                        JSON_OBJECT(json) {
                                const Process *process = profile_process(profile, holding->process);

                                json_uint(json_key(json, "pid"), process->pid);
                                write_text(json, "process", profile, process->name);
                                json_uint(json_key(json, "bytes"), holding->bytes);
                                json_uint(json_key(json, "error_bytes"), holding_error_bytes(holding));
                                json_boolean(json_key(json, "unattributed"), !holding->stack);
                                json_boolean(json_key(json, "complete"), holding->stack && !holding->cut);
                                json_stack_members(json, profile, 0, holding->stack);
                        }
                }
}

static void write_victim(JsonWriter *json, const MemoryTables *tables, const Victim *victim, size_t max_rows) {
        const Kill *kill = victim->kill;

        json_seconds(json_key(json, "time"), kill->time_ns);
        write_process(json, tables->profile, victim->process);
        write_sizes(json, &(MemoryUse){ .bytes = { [MEMORY_ANON] = kill->anon_bytes,
                                                   [MEMORY_FILE] = kill->file_bytes,
                                                   [MEMORY_SHMEM] = kill->shmem_bytes,
                                                   [MEMORY_SWAP] = kill->swap_bytes,
                                                   [MEMORY_LIMIT] = kill->limit_bytes,
                                                   [MEMORY_GROWN] = kill->growth_bytes } });
        json_seconds(json_key(json, "growth_since"), kill->growth_start_ns);
        json_string(json_key(json, "full"), kill->limit_bytes ? "cgroup" : "machine");
        write_holdings(json, tables, victim->id, max_rows);
}

static void write_series(JsonWriter *json, const MemoryTables *tables, size_t max_rows) {
        const MemoryUse *steps = tables->steps.items;

        JSON_ARRAY(json_key(json, "intervals"))
                for (size_t first = 0, end = 0; first < tables->steps.n; first = end) {
                        while (end < tables->steps.n && steps[end].time_ns == steps[first].time_ns)
                                end++;
                        JSON_OBJECT(json) {
                                json_seconds(json_key(json, "start"), steps[first].time_ns);
                                json_seconds(json_key(json, "end"), step_end_ns(tables->series, &steps[first]));
                                write_uses(json, tables->series, &steps[first], MIN(end - first, max_rows));
                        }
                }
}

void memory_print_json(const MemoryTables *tables, const Warnings *warnings, size_t max_rows, FILE *file) {
        JsonWriter *json = &(JsonWriter){ file };

        max_rows = max_rows ?: SIZE_MAX;
        JSON_OBJECT(json) {
                json_profile_header(json, tables->profile);
                write_uses(json, tables->profile, tables->processes.items, MIN(tables->processes.n, max_rows));
                JSON_ARRAY(json_key(json, "units"))
                        for (size_t i = 0; i < MIN(tables->groups.n, max_rows); i++)
                                JSON_OBJECT(json) {
                                        write_place(json, tables->profile, tables->groups.items[i].member);
                                        json_uint(json_key(json, "processes"), tables->groups.items[i].n_processes);
                                        write_sizes(json, &tables->groups.items[i].use);
                                }
                write_holdings(json, tables, 0, max_rows);
                JSON_ARRAY(json_key(json, "kills"))
                        ARRAY_FOREACH(victim, &tables->victims)
                                JSON_OBJECT(json)
                                        write_victim(json, tables, victim, max_rows);
                if (tables->series)
                        write_series(json, tables, max_rows);
                warnings_write_json(warnings, json_key(json, "warnings"));
        }
}
