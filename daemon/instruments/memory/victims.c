#include "daemon/instruments/memory/victims.h"

#include "daemon/keep/export.h"

typedef struct KillExport {
        Export export;
        Sample model;
} KillExport;

/* Even a victim with no anonymous memory has its one sample. */
static void add_holding(void *userdata, ThreadStack stack, Estimate estimate) {
        KillExport *kill = userdata;
        Sample sample = export_stack(&kill->export, stack);

        sample.time_ns = kill->model.time_ns;
        sample.event = kill->model.event;
        sample.kill = kill->model.kill;
        sample.cpu = PROFILE_CPU_ANY;
        estimate_export(estimate, &sample);
        if (estimate.bytes > 0 || kill->export.profile->samples.n == 0)
                profile_add_sample(kill->export.profile, &sample);
}

static Profile *victim_export(const Victims *victims, const Listing *victim) {
        _cleanup_(snapshot_freep) Snapshot *names = readings_snapshot(victims->readings, (Range){});
        Kill row = readings_describe_kill(victims->readings, &victim->sizes.items[0].record);
        Profile *profile = profile_new(0);
        Access access = ACCESS_ALL;
        KillExport kill = { .model = { row.time_ns, kill_event_add(profile),
                                       .kill = profile_add_row(profile, ROW_KILL, &row) } };

        profile->host = profile_add_string(profile, profile_string(names->header, names->header->host));
        profile->start_ns = row.time_ns;
        profile->end_ns = row.time_ns + 1;
        profile_add_span(profile, &(Span){ profile->start_ns, profile->end_ns });

        export_init(&kill.export, names->items, &access, profile);
        kill.export.snapshot = names;
        touches_attribute(victims->touches, victim, add_holding, &kill);
        export_deinit(&kill.export);
        return profile;
}

static void victims_wait(Victims *victims) {
        if (!EXCHANGE(victims->is_waiting, true))
                collector_sync(victims->collector, &victims->sync);
}

/* Pages whose victim's own note was lost go too. */
static void on_sync(void *userdata) {
        Victims *victims = userdata;

        victims->is_waiting = false;
        TABLE_REMOVE_EACH(Listing, victim, &victims->by_pid,
                          victim->time_ns + (victim->sizes.n > 0 ? 0 : NS_PER_SEC) < victims->sync.time_ns) {
                if (victim->sizes.n > 0)
                        kill_log_add(victims->log, victim_export(victims, victim));
                listing_deinit(victim, &victims->collector->timelines.store);
        }
        TABLE_FOREACH(Listing, victim, &victims->by_pid)
                if (victim->sizes.n > 0)
                        victims_wait(victims);
}

void victims_init(Victims *victims) {
        victims->by_pid = TABLE_INIT(uint32_t, Listing);
        victims->sync = (Sync){ .done = on_sync, .userdata = victims };
}

void victims_deinit(Victims *victims) {
        collector_cancel_sync(victims->collector, &victims->sync);
        victims->sync.time_ns = UINT64_MAX;
        on_sync(victims);
        table_deinit(&victims->by_pid);
}

void victims_add_pages(Victims *victims, const struct record_pages *record) {
        Listing *victim = table_put(&victims->by_pid, &record->victim);

        victim->time_ns = record->note.header.time_ns;
        if (victim->sizes.n == 0)
                array_append(&victim->pages, record->pages, record->n_pages);
}

void victims_add(Victims *victims, const struct record_size *record, ThreadRef thread) {
        Listing *victim = table_put(&victims->by_pid, &record->head.task.pid);

        victim->time_ns = record->head.note.header.time_ns;
        listing_add_size(victim, &victims->collector->timelines.store, record, thread);
        victims_wait(victims);
}
