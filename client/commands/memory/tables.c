#include "client/commands/memory/tables.h"

#include "client/analysis/fold.h"
#include "proto/model/profile-select.h"

int compare_growth(const void *left, const void *right) {
        const MemoryUse *a = left, *b = right;

        return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(memory_use_growth(b), memory_use_growth(a)) ?: COMPARE(a->process, b->process);
}

static int compare_groups(const void *left, const void *right) {
        const Group *a = left, *b = right;

        return COMPARE(memory_use_rss(&b->use), memory_use_rss(&a->use)) ?: COMPARE(a->use.process, b->use.process);
}

static int compare_holdings(const void *left, const void *right) {
        const Holding *a = left, *b = right;

        return COMPARE(b->bytes, a->bytes) ?: memcmp(a, b, offsetof(Holding, bytes));
}

static void find_groups(MemoryTables *tables) {
        _cleanup_(table_deinit) Table positions = TABLE_INIT(StringId[4], uint32_t);

        ARRAY_FOREACH(use, &tables->processes) {
                const Process *process = profile_process(tables->profile, use->process);
                bool is_named = process->unit || process->container;
                StringId key[] = { process->host, process->unit, process->container, is_named ? 0 : process->cgroup };

                if (!is_named && !use->bytes[MEMORY_LIMIT])
                        continue;

                Group *group =
                        array_find_or_push(&tables->groups, &positions, key, (Group){ process, { use->process } });
                group->n_processes++;
                for (MemoryEvent event = 0; event < MEMORY_KILLED; event++)
                        group->use.bytes[event] = event == MEMORY_LIMIT
                                                          ? MAX(group->use.bytes[event], use->bytes[event])
                                                          : group->use.bytes[event] + use->bytes[event];
        }
        array_sort(&tables->groups, compare_groups);
}

static void find_holdings(MemoryTables *tables) {
        _cleanup_(table_deinit) Table positions = TABLE_INIT(char[offsetof(Holding, bytes)], uint32_t);
        const Profile *profile = tables->profile;

        ARRAY_FOREACH(sample, &profile->samples) {
                Holding key = { profile_thread(profile, sample->thread)->process, sample->user_stack, sample->cut,
                                sample->kill };

                if (!sample->kill && (!tables->has_stacks || memory_event_of(profile, sample->event) != MEMORY_TOUCHED))
                        continue;

                Holding *holding = array_find_or_push(&tables->holdings, &positions, &key, key);
                holding->bytes += sample->value;
                holding->variance += (double) sample->value * (double) MAX(sample->max_value, MEMORY_COUNT_BYTES);
        }
        array_sort(&tables->holdings, compare_holdings);
}

static bool has_stacks(const Profile *profile) {
        ARRAY_FOREACH(sample, &profile->samples)
                if (sample->user_stack && !sample->kill)
                        return true;
        for (uint32_t id = 1; id < profile_end(profile, ROW_WARNING); id++)
                if (strcmp(profile_string(profile, profile_warning(profile, id)->code), "no-memory-stacks") == 0)
                        return false;
        return true;
}

MemoryTables memory_tables_build(const Profile *profile, bool has_steps, bool by_growth, bool folds) {
        MemoryTables tables = { profile_select(profile, &(Query){ .detail = DETAIL_LINES }) };

        if (folds)
                profile_fold(tables.profile, NULL);
        tables.processes = memory_uses(tables.profile, false);
        tables.victims = memory_victims(tables.profile);
        tables.has_stacks = has_stacks(tables.profile);
        find_groups(&tables);
        find_holdings(&tables);
        if (has_steps) {
                tables.series = profile;
                tables.steps = memory_uses(profile, true);
        }
        if (by_growth) {
                array_sort(&tables.processes, compare_growth);
                array_sort(&tables.steps, compare_growth);
        }
        return tables;
}

void memory_tables_deinit(MemoryTables *tables) {
        array_deinit(&tables->processes);
        array_deinit(&tables->groups);
        array_deinit(&tables->holdings);
        array_deinit(&tables->victims);
        array_deinit(&tables->steps);
        profile_free(tables->profile);
}

uint64_t step_end_ns(const Profile *series, const MemoryUse *step) {
        ARRAY_FOREACH(span, &series->spans)
                if (span->start_ns == step->time_ns)
                        return span->end_ns;
        return step->time_ns;
}
