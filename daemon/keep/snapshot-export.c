/* The one pass over a snapshot. Access is decided for each part, before any filter reads a string of it.
 *
 * Idle samples are not kept, or even taken: a tickless CPU does not deliver them reliably. A CPU's idle count is the
 * ticks that were due, less those that came and those that were lost. */
#include "daemon/keep/export.h"
#include "proto/base/clock.h"
#include "proto/model/profile-copy.h"
#include "proto/model/profile-select.h"

/* Segments are split at the steps of a query, within these limits. */
#define SPLIT_MIN_NS (10 * NS_PER_MSEC)
#define SPLITS_MAX 8192

typedef struct CpuTally {
        uint64_t user, kernel, hidden, idle;
        uint64_t n_ticks; /* those that are accounted for, selected or not */
        bool is_online;
} CpuTally;

/* One segment, as far as it lies in the range and in one step. */
typedef struct SegmentTally {
        const Segment *segment;
        Range limits; /* of the entries that it takes */
        Range range;
        Span span;
        bool has_shed, has_samples; /* among the parts that the caller may see */
        bool skips_gauges;
        ARRAY(CpuTally) cpus[TIMELINE_EVENTS_MAX]; /* by CPU number + 1; 0 is for none */
} SegmentTally;

typedef ARRAY(SegmentTally) SegmentTallies;

typedef struct Pass {
        const Snapshot *snapshot;
        const Access *access;
        const Query *query;
        bool needs_selection; /* some filters can only be applied to the result */
        ThreadFilter filter;
        Export export;
        EventId events[TIMELINE_EVENTS_MAX]; /* in the result; 0 if it is not wanted */
        bool any_hidden;
} Pass;

static CpuTally *tally_cpu(SegmentTally *tally, unsigned event, uint16_t cpu) {
        return array_reach(&tally->cpus[event], (uint16_t) (cpu + 1));
}

static uint32_t cpu_number(uint16_t cpu) {
        return cpu == ENTRY_NO_CPU ? PROFILE_CPU_ANY : cpu;
}

static bool pass_takes_cpu(const Pass *pass, unsigned event, uint16_t cpu) {
        return pass->events[event] && matcher_takes_cpu(&pass->filter.matcher, cpu_number(cpu));
}

static bool pass_takes_entry(Pass *pass, const Entry *entry) {
        return (pass->needs_selection || !(entry->kernel_stack ? pass->query->user_only : pass->query->kernel_only)) &&
               thread_filter_takes(&pass->filter, entry->thread);
}

/* Only a clock tells how much it hides, as /proc/stat would: how often others fault or wait is their affair. */
static void add_hidden(Pass *pass, CpuTally *cpu, unsigned event, uint64_t count) {
        if (pass->snapshot->events[event].tick_ns) {
                cpu->hidden += count;
                pass->any_hidden = true;
        }
}

static void add_entry(Pass *pass, SegmentTally *tally, const Part *part, size_t i, uint64_t time_ns) {
        const Snapshot *snapshot = pass->snapshot;
        const Entry *entry = &part->entries.items[i];
        Profile *profile = pass->export.profile;
        CpuTally *cpu = tally_cpu(tally, entry->event, entry->cpu);
        bool is_allowed = access_allows(pass->access, part->owner);
        bool is_anonymous = !is_allowed && pass->access->shows_kernel && entry->kernel_stack &&
                            snapshot->events[entry->event].tick_ns &&
                            stored_thread_process(snapshot->items, entry->thread).kernel_thread;

        cpu->n_ticks++;
        tally->has_samples |= is_allowed;
        if (tally->skips_gauges && profile_event(profile, pass->events[entry->event])->is_gauge)
                return;
        if (!is_allowed && !is_anonymous)
                return add_hidden(pass, cpu, entry->event, 1);
        if (!pass_takes_cpu(pass, entry->event, entry->cpu) || (is_allowed && !pass_takes_entry(pass, entry)))
                return;

        Sample sample =
                is_allowed ? export_stack(&pass->export, entry_stack(entry))
                           : access_anonymous_sample(profile, export_kernel_leaf(&pass->export, entry->kernel_stack));
        sample.time_ns = profile->detail & DETAIL_TIME ? time_ns + snapshot->unix_offset_ns : tally->span.start_ns;
        sample.event = pass->events[entry->event];
        sample.cpu = profile->detail & DETAIL_CPU ? cpu_number(entry->cpu) : PROFILE_CPU_ANY;
        sample.count = 1;
        sample.value = snapshot->events[entry->event].tick_ns;
        if (snapshot->format->export &&
            !snapshot->format->export(&pass->export, snapshot->range,
                                      part->payloads.items + i * snapshot->format->payload_bytes, &sample))
                return;
        profile_add_sample(profile, &sample);
        *(sample.kernel_stack ? &cpu->kernel : &cpu->user) += sample.count;
}

static void add_loss(Pass *pass, SegmentTally *tally, const Part *part, const LossEntry *loss) {
        CpuTally *cpu = tally_cpu(tally, loss->event, loss->cpu);

        cpu->n_ticks += loss->count;
        if (loss->cause == LOSS_HIDDEN || (part->is_shed && !access_allows(pass->access, part->owner)))
                return add_hidden(pass, cpu, loss->event, loss->count);
        tally->span.lost[loss->cause] += loss->count;
        tally->has_shed |= part->is_shed;
}

static void add_process_entry(Pass *pass, const SegmentTally *tally, const ProcessEntry *entry) {
        Profile *profile = pass->export.profile;

        if (!thread_filter_takes_process(&pass->filter, entry->process))
                return;

        ProcessTotal total = { .time_ns = tally->span.start_ns,
                               .process = export_item(&pass->export, ITEM_PROCESS, entry->process),
                               .limit_millicores = entry->limit_millicores,
                               .throttled_ns = entry->throttled_ns,
                               .forks = entry->forks };
        total.cgroup = profile_add_string(profile, pool_get(&pass->snapshot->cgroups, entry->cgroup));
        profile_add_process_total(profile, &total);
}

static void add_part(Pass *pass, SegmentTally *tally, const Part *part) {
        Range range = tally->limits;
        uint64_t start_ns = tally->segment->start_ns;

        for (size_t i = 0; i < part->entries.n; i++) {
                uint64_t time_ns = start_ns + part->entries.items[i].offset_ns;

                if (time_ns >= range.start_ns && (time_ns < range.end_ns || pass->snapshot->format->has_durations))
                        add_entry(pass, tally, part, i, MIN(time_ns, range.end_ns - 1));
        }
        ARRAY_FOREACH(loss, &part->losses)
                if (start_ns + loss->offset_ns >= range.start_ns && start_ns + loss->offset_ns < range.end_ns)
                        add_loss(pass, tally, part, loss);
        ARRAY_FOREACH(entry, &part->processes)
                if (access_allows(pass->access, part->owner) && start_ns + entry->offset_ns >= range.start_ns &&
                    start_ns + entry->offset_ns < range.end_ns)
                        add_process_entry(pass, tally, entry);
}

static void add_segment(Pass *pass, SegmentTally *tally) {
        const Segment *segment = tally->segment;
        Range range = tally->limits;
        Profile *profile = pass->export.profile;
        uint64_t offset_ns = pass->snapshot->unix_offset_ns,
                 step_ns = pass->snapshot->is_one_span ? 0 : pass->query->step_ns;
        uint64_t unix_ns = CLAMP(segment->start_ns, range.start_ns, range.end_ns - 1) + offset_ns;
        uint64_t figures[SPAN_FIGURES];

        tally->range =
                (Range){ CLAMP(segment->start_ns, range.start_ns, range.end_ns), MIN(segment->end_ns, range.end_ns) };
        tally->span.start_ns = segment->start_ns >= range.end_ns && profile->spans.n > 0
                                       ? array_last(&profile->spans)->start_ns
                                       : MAX(step_ns ? unix_ns - unix_ns % step_ns : 0, profile->start_ns);
        tally->span.end_ns = tally->range.end_ns + offset_ns;
        tally->skips_gauges = pass->snapshot->format->has_readings &&
                              segment != array_last(&pass->snapshot->segments) &&
                              (!step_ns || (segment[1].start_ns + offset_ns) / step_ns == unix_ns / step_ns);
        ARRAY_FOREACH(part, &segment->parts)
                add_part(pass, tally, *part);

        /* A second of which the caller has nothing left does not count as sampled, so their rates stay true. */
        if (tally->has_shed && !tally->has_samples) {
                tally->range.end_ns = tally->range.start_ns;
                for (unsigned event = 0; event < TIMELINE_EVENTS_MAX; event++)
                        array_deinit(&tally->cpus[event]);
        }
        tally->span.covered_ns = tally->range.end_ns - tally->range.start_ns;
        for (size_t i = 0; i < SPAN_FIGURES; i++)
                figures[i] = (uint64_t) (segment->rates.of[i] * (double) tally->span.covered_ns);
        memcpy((char *) &tally->span + offsetof(Span, load_ns), figures, sizeof(figures));
        profile_add_span(profile, &tally->span);
}

/* A segment can hold more ticks than were due in it, as a timer is never exact and losses are noticed late. The excess
 * is taken from the idle time before it, and a loss whose CPU is not known from that of any. */
static void find_idle(const Snapshot *snapshot, SegmentTally *tallies, size_t n_tallies, unsigned event) {
        _cleanup_(array_cleanup) ARRAY(uint64_t) excesses = {};
        uint64_t tick_ns = snapshot->events[event].tick_ns, unplaced = 0;

        for (size_t i = n_tallies; tick_ns && i-- > 0;) {
                const uint32_t *cpus = pool_get(&snapshot->cpu_lists, tallies[i].segment->cpus);
                uint64_t due = tallies[i].range.end_ns / tick_ns - tallies[i].range.start_ns / tick_ns;

                unplaced += tally_cpu(&tallies[i], event, ENTRY_NO_CPU)->n_ticks;
                for (size_t n = pool_size(&snapshot->cpu_lists, tallies[i].segment->cpus) / sizeof(*cpus); n-- > 0;) {
                        CpuTally *cpu = tally_cpu(&tallies[i], event, (uint16_t) cpus[n]);
                        uint64_t *excess = array_reach(&excesses, cpus[n]), taken = cpu->n_ticks + *excess;

                        cpu->is_online = true;
                        cpu->idle = due - MIN(due, taken + unplaced);
                        unplaced -= due - MIN(due, taken) - cpu->idle;
                        *excess = taken - MIN(due, taken);
                }
        }
}

static void add_cpus(const Pass *pass, SegmentTally *tally, unsigned event) {
        bool narrows = query_narrows(pass->query);

        ARRAY_FOREACH(cpu, &tally->cpus[event]) {
                uint16_t number = (uint16_t) (cpu - tally->cpus[event].items - 1);

                if ((cpu->is_online || cpu->user || cpu->kernel || cpu->hidden) && pass_takes_cpu(pass, event, number))
                        profile_add_cpu(pass->export.profile, &(CpuTotal){ .time_ns = tally->span.start_ns,
                                                                           .event = pass->events[event],
                                                                           .cpu = cpu_number(number),
                                                                           .user = cpu->user,
                                                                           .kernel = cpu->kernel,
                                                                           .idle = narrows ? 0 : cpu->idle,
                                                                           .hidden = narrows ? 0 : cpu->hidden });
        }
        array_deinit(&tally->cpus[event]);
}

static void add_header(Pass *pass) {
        const Snapshot *snapshot = pass->snapshot;
        Profile *profile = pass->export.profile;
        _cleanup_(profile_copy_deinit) ProfileCopy copy;
        _cleanup_(matcher_deinit) Matcher matcher;

        profile_copy_init(&copy, profile, snapshot->header);
        matcher_init(&matcher, snapshot->header, pass->query);
        profile->start_ns = snapshot->range.start_ns + snapshot->unix_offset_ns;
        profile->end_ns = snapshot->range.end_ns + snapshot->unix_offset_ns;
        profile->host = profile_copy_row(&copy, ROW_STRING, snapshot->header->host);
        for (uint32_t id = 1; id < profile_end(snapshot->header, ROW_WARNING); id++)
                profile_copy_row(&copy, ROW_WARNING, id);
        for (unsigned event = 0; event < TIMELINE_EVENTS_MAX; event++)
                if (matcher_takes_event(&matcher, snapshot->events[event].id))
                        pass->events[event] = profile_copy_row(&copy, ROW_EVENT, snapshot->events[event].id);
}

static SegmentTallies split_segments(const Snapshot *snapshot, uint64_t step_ns) {
        bool splits = step_ns >= SPLIT_MIN_NS && !snapshot->is_one_span && !snapshot->format->has_durations &&
                      !snapshot->format->has_readings &&
                      (snapshot->range.end_ns - snapshot->range.start_ns) / step_ns <= SPLITS_MAX;
        SegmentTallies tallies = {};

        ARRAY_FOREACH(segment, &snapshot->segments) {
                Range rest = snapshot->range;
                uint64_t time_ns = MAX(segment->start_ns, rest.start_ns);

                while (splits && (time_ns += step_ns - (time_ns + snapshot->unix_offset_ns) % step_ns) <
                                         MIN(segment->end_ns, rest.end_ns))
                        array_push(&tallies, (SegmentTally){ segment, { EXCHANGE(rest.start_ns, time_ns), time_ns } });
                array_push(&tallies, (SegmentTally){ segment, rest });
        }
        return tallies;
}

static int compare_times(const void *a, const void *b) {
        return COMPARE(((const Sample *) a)->time_ns, ((const Sample *) b)->time_ns);
}

Profile *snapshot_export(const Snapshot *snapshot, const Access *access, const Query *query) {
        _cleanup_(array_cleanup) SegmentTallies tallies = split_segments(snapshot, query->step_ns);
        Pass pass = { snapshot, access, query };

        /* These filters read frames, or samples that are not as they were kept. */
        pass.needs_selection = query->terms[FILTER_SYM].n > 0 || query->terms[FILTER_DSO].n > 0 ||
                               (query_narrows(query) && (access->shows_kernel || snapshot->format->n_stacks > 0));

        Profile *profile = profile_new(query->detail | (pass.needs_selection ? DETAIL_CPU : 0));
        thread_filter_init(&pass.filter, snapshot->items, access, query);
        export_init(&pass.export, snapshot->items, access, profile);
        pass.export.snapshot = snapshot;

        add_header(&pass);
        ARRAY_FOREACH(tally, &tallies)
                add_segment(&pass, tally);
        for (unsigned event = 0; event < TIMELINE_EVENTS_MAX; event++) {
                find_idle(snapshot, tallies.items, tallies.n, event);
                ARRAY_FOREACH(tally, &tallies)
                        add_cpus(&pass, tally, event);
        }
        if (pass.any_hidden)
                access_warn_hidden(access, profile);
        export_deinit(&pass.export);
        thread_filter_deinit(&pass.filter);

        if (profile->detail & DETAIL_TIME) {
                array_sort(&profile->samples, compare_times);
                index_deinit(&profile->sample_index);
        }
        if (pass.needs_selection) {
                Query timeless = *query;

                timeless.since_ns = timeless.until_ns = timeless.last_ns = 0;
                profile_free(EXCHANGE(profile, profile_select(profile, &timeless)));
        }
        if (query->with_exits) {
                export_init(&pass.export, snapshot->items, access, profile);
                pass.export.snapshot = snapshot;
                export_exits(&pass.export);
                export_deinit(&pass.export);
        }
        return profile;
}
