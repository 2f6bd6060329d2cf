/* Memory: always on, like the clock. Sizes and pages are listed in BPF, come through the ring in order with everything
 * else, and become a reading when the stacks before them have been unwound. */
#include "proto/base/memory.h"
#include "daemon/collect/memory-probes.h"
#include "daemon/instruments/memory/victims.h"
#include "proto/base/log.h"

/* Readings are kept at the end of each slice; and at each tick while pages are being touched, but no sooner than this
 * many times their cost. */
#define INTERVAL_MIN_NS (900 * NS_PER_MSEC)
#define INTERVAL_PER_COST 3000
#define SLICE_DELAY_NS (20 * NS_PER_MSEC) /* more than the timeline's time can be off */
#define SLICE_SLACK_NS (100 * NS_PER_MSEC)
#define PROCESS_TABLE_WAIT_NS (10 * NS_PER_MSEC)

typedef struct Memory {
        Collector *collector;
        const Config *config;
        MemoryProbes *probes;
        MemoryPrograms wanted;
        Error problem; /* why there are no probes, or no stacks; or its message is "" */

        Touches touches;
        Readings readings;
        Victims victims;
        KillLog kills;
        History *history;

        Listing listing; /* its time is 0 unless it is on its way */
        bool is_whole, has_new_touches;
        Sync sync;
        Alarm next;
        uint64_t read_ns, due_ns; /* when the last reading began, and from when the next is kept */
        uint64_t cost_ns;
} Memory;

/* What an answer has beside the readings. */
typedef struct Additions {
        Supplement supplement;
        KillSnapshot kills;
        Error problem;
        bool has_stacks;
} Additions;

static void on_loss(void *userdata, uint64_t time_ns, LossEntry loss) {
        Readings *readings = &((Memory *) userdata)->readings;

        readings->lost[loss.cause] += loss.count;
}

static void on_sample(void *userdata, const Observation *observation) {
        Memory *memory = userdata;

        memory->has_new_touches = true;
        if (observation->stack.cut == REASON_OVERLOAD)
                memory->readings.lost[LOSS_BUFFER]++;
        else if (!touches_add(&memory->touches, observation))
                memory->readings.lost[LOSS_MEMORY]++;
}

static void on_pages(void *userdata, const struct record_note *note) {
        const struct record_pages *record = (const struct record_pages *) note;
        Memory *memory = userdata;

        if (record->victim)
                victims_add_pages(&memory->victims, record);
        else
                array_append(&memory->listing.pages, record->pages, record->n_pages);
}

static void on_size(void *userdata, const struct record_task_note *note, ThreadRef thread) {
        const struct record_size *record = (const struct record_size *) note;
        Memory *memory = userdata;

        if (record->is_victim)
                victims_add(&memory->victims, record, thread);
        else
                listing_add_size(&memory->listing, &memory->collector->timelines.store, record, thread);
}

/* The processes that were there first must be in the table, or each would be read from /proc by itself. A reading needs
 * no names unless it may be saved. */
static void begin_reading(Memory *memory, bool may_save) {
        uint64_t before_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID), slice_ns = slice_levels[0].length_ns;

        if (!memory->probes)
                return;
        if (memory->listing.time_ns || memory->collector->processes.listed.n > 0)
                return alarm_set_after(&memory->next, PROCESS_TABLE_WAIT_NS);
        if (may_save)
                alarm_set(&memory->next,
                          clock_now_ns(CLOCK_MONOTONIC) + slice_ns - clock_now_ns(CLOCK_REALTIME) % slice_ns +
                                  SLICE_DELAY_NS,
                          SLICE_SLACK_NS);

        memory->listing.time_ns = clock_now_ns(CLOCK_BOOTTIME);
        memory->is_whole = memory_probes_list(memory->probes);
        memory->cost_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
        memory->sync.skips_names = !may_save;
        collector_sync(memory->collector, &memory->sync);
}

static void on_slice_end(void *userdata) {
        begin_reading(userdata, true);
}

static void end_reading(void *userdata) {
        Memory *memory = userdata;
        uint64_t before_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID), now_ns = memory->listing.time_ns;
        bool is_due = now_ns >= memory->due_ns;

        readings_add(&memory->readings, &memory->touches, &memory->listing, is_due, memory->is_whole);
        readings_trim(&memory->readings, now_ns - MIN(now_ns, MAX(memory->config->window_ns, HISTORY_WINDOW_MIN_NS)));
        if (memory->is_whole && !memory->victims.is_waiting)
                touches_sweep(&memory->touches, &memory->listing);
        listing_deinit(&memory->listing, &memory->collector->timelines.store);
        memory->read_ns = EXCHANGE(memory->listing.time_ns, 0);

        memory->cost_ns += clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
        if (is_due) {
                memory->due_ns = now_ns + MAX(memory->cost_ns * INTERVAL_PER_COST, INTERVAL_MIN_NS);
                memory->has_new_touches = false;
        }
        if (!memory->sync.skips_names)
                history_save(memory->history, memory->readings.kept_ns);
        kill_log_maintain(&memory->kills, history_now_ns(memory->history));
}

static bool memory_has_stacks(const Memory *memory) {
        return memory->wanted == MEMORY_PROGRAMS_STACKS && !*memory->problem.message;
}

static void on_tick(void *userdata) {
        Memory *memory = userdata;

        if (!memory->listing.time_ns && clock_now_ns(CLOCK_BOOTTIME) >= memory->due_ns &&
            (memory->has_new_touches || !memory_has_stacks(memory)))
                begin_reading(memory, false);
}

/* Of the readings in a slice, history keeps the last. */
static Snapshot *read_for_history(void *readings, Range range) {
        Snapshot *snapshot = readings_snapshot(readings, range);

        snapshot->is_one_span = true;
        return snapshot;
}

static void *memory_create(Collector *collector, const Config *config) {
        Memory *memory = memory_new(Memory, 1);

        *memory = (Memory){ collector, config, .sync = { .done = end_reading, .userdata = memory },
                            .victims = { collector, &memory->readings, &memory->touches, &memory->kills } };
        touches_init(&memory->touches, &collector->timelines);
        readings_init(&memory->readings, &collector->timelines, clock_now_ns(CLOCK_BOOTTIME));
        victims_init(&memory->victims);
        kill_log_init(&memory->kills, collector->event, config);
        alarm_init(&memory->next, collector->event, on_slice_end, memory);
        memory->history = history_new(collector->event, config, "memory", &memory->readings.timeline, read_for_history,
                                      &memory->readings);
        collector_open_stream(collector, STREAM_MEMORY,
                              &(Stream){ memory, on_sample, on_loss, on_pages, .tick = on_tick, .task_note = on_size });
        return memory;
}

static void memory_destroy(void *shared) {
        Memory *memory = shared;

        memory_probes_free(memory->probes);
        collector_close_stream(memory->collector, STREAM_MEMORY);
        collector_cancel_sync(memory->collector, &memory->sync);
        alarm_deinit(&memory->next);
        history_free(memory->history);
        victims_deinit(&memory->victims);
        kill_log_deinit(&memory->kills);
        listing_deinit(&memory->listing, &memory->collector->timelines.store);
        readings_deinit(&memory->readings);
        touches_deinit(&memory->touches);
        free(memory);
}

static void load_probes(Memory *memory, MemoryPrograms wanted) {
        Sampler *sampler = memory->collector->sampler;

        if (EXCHANGE(memory->wanted, wanted) == wanted)
                return;
        memory_probes_free(TAKE_PTR(memory->probes));
        memory->problem = (Error){};
        for (MemoryPrograms programs = wanted; programs > MEMORY_PROGRAMS_NONE && !memory->probes; programs--)
                if (memory_probes_new(sampler, programs, &memory->probes, &memory->problem) < 0)
                        log_warning("%s", memory->problem.message);
        alarm_set(&memory->next, ALARM_NOW, 0);
}

/* On demand there are only sizes, from the first request for them until the last client goes. */
static int memory_meet_demand(void *shared, bool has_clients, Error *error) {
        Memory *memory = shared;
        MemoryPrograms wanted = memory_programs_always_on(memory->config);

        load_probes(memory,
                    has_clients ? MAX(wanted, MIN(memory->wanted, (MemoryPrograms) MEMORY_PROGRAMS_SIZES)) : wanted);
        return 0;
}

static int memory_configure(void *shared, Error *error) {
        Memory *memory = shared;

        history_configure(memory->history);
        kill_log_maintain(&memory->kills, 0);
        return 0;
}

static void memory_flush(void *shared, uint64_t until_ns) {
        Memory *memory = shared;

        history_flush(memory->history, memory->readings.timeline.end_ns);
}

static void memory_pack_status(const void *shared, Packer *packer) {
        const Memory *memory = shared;

        pack_map_begin(pack_key(packer, "memory"));
        pack_bool(pack_key(packer, "stacks"), memory_has_stacks(memory));
        pack_string(pack_key(packer, "problem"), memory->problem.message);
        history_pack_status(memory->history, pack_key(packer, "history"));
        pack_map_end(packer);
}

static int memory_open(Session *session, const msgpack_object *params, Error *error) {
        Memory *memory = session->shared;

        load_probes(memory, memory->wanted ?: MEMORY_PROGRAMS_SIZES);
        if (!memory->probes) {
                *error = memory->problem;
                return -EOPNOTSUPP;
        }
        history_wait_open(memory->history);
        session->history = memory->history;
        session->state = memory_copy(&(uint64_t){ clock_now_ns(CLOCK_BOOTTIME) }, sizeof(uint64_t));
        return 0;
}

static void memory_close(Session *session) {
        free(session->state);
}

/* An answer has a reading that began after its request, or after the end of its range if that is earlier. */
static bool memory_prepare(Session *session) {
        Memory *memory = session->shared;
        const uint64_t *asked_ns = session->state;
        uint64_t read_unix_ns = memory->read_ns + memory->collector->timelines.unix_offset_ns;

        if (memory->read_ns >= *asked_ns || read_unix_ns >= (session->query->until_ns ?: UINT64_MAX) || !memory->probes)
                return true;
        if (!memory->listing.time_ns)
                begin_reading(memory, true);
        return false;
}

static Snapshot *memory_read(Session *session, uint64_t now_ns) {
        Readings *readings = &((Memory *) session->shared)->readings;

        return readings_snapshot(readings, readings_select(readings, session->query, now_ns));
}

static bool query_takes(const Query *query, MemoryEvent event) {
        ARRAY_FOREACH(term, &query->terms[FILTER_EVENT])
                if (memory_event_find(term->text) == event)
                        return true;
        return query->terms[FILTER_EVENT].n == 0;
}

static int additions_add(Supplement *supplement, const Access *access, const Query *query, Profile *profile,
                         Error *error) {
        Additions *additions = (Additions *) supplement;

        ARRAY_FOREACH(total, &profile->cpus)
                total->hidden = 0;
        if (!access_allows(access, OWNER_ANY) && !query_narrows(query))
                access_warn_hidden(access, profile);
        if (!additions->has_stacks && query_takes(query, MEMORY_TOUCHED))
                profile_warn(profile, "no-memory-stacks", "the daemon does not take the stacks that touch memory",
                             *additions->problem.message ? additions->problem.message
                                                         : "in cpuprofd.conf, set memory-stacks=yes and on-demand=no");
        return query_takes(query, MEMORY_KILLED)
                       ? kill_snapshot_export(&additions->kills, access, query, profile, error)
                       : 0;
}

static void additions_free(Supplement *supplement) {
        kill_snapshot_deinit(&((Additions *) supplement)->kills);
        free(supplement);
}

static Supplement *memory_supplement(Session *session) {
        Additions *additions = memory_new(Additions, 1);
        Memory *memory = session->shared;

        *additions = (Additions){ { additions_add, additions_free },
                                  .problem = memory->problem,
                                  .has_stacks = memory_has_stacks(memory) };
        kill_snapshot_init(&additions->kills, &memory->kills);
        return &additions->supplement;
}

const Instrument instrument_memory = {
        .create = memory_create,
        .destroy = memory_destroy,
        .configure = memory_configure,
        .meet_demand = memory_meet_demand,
        .flush = memory_flush,
        .pack_status = memory_pack_status,
        .open = memory_open,
        .prepare = memory_prepare,
        .read = memory_read,
        .supplement = memory_supplement,
        .close = memory_close,
};
