#include "daemon/keep/window.h"

#include "daemon/keep/export.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/model/matcher.h"

typedef struct CpuTally {
        uint64_t user, kernel, lost, idle;
} CpuTally;

/* One slice, as far as it lies in the range. */
typedef struct Part {
        const Slice *slice;
        uint64_t start_ns, end_ns;
        uint64_t bucket_ns; /* the Unix start of its span in the profile */
        size_t first_tally;
} Part;

typedef struct WindowExport {
        const Window *window;
        Export export;
        EventId event;
        bool *unwanted; /* by ActorRef; NULL if all are wanted */
        uint32_t n_cpus;
        ARRAY(Part) parts;
        ARRAY(CpuTally) tallies; /* `n_cpus` for each part */
} WindowExport;

static bool part_holds(const Part *part, uint32_t offset_ns) {
        return part->slice->start_ns + offset_ns >= part->start_ns && part->slice->start_ns + offset_ns < part->end_ns;
}

static const uint32_t *slice_cpus(const Window *window, const Slice *slice, size_t *ret_n) {
        *ret_n = pool_size(&window->cpu_lists, slice->cpus) / sizeof(uint32_t);
        return pool_get(&window->cpu_lists, slice->cpus);
}

static uint32_t slice_cpu_end(const Window *window, const Slice *slice) {
        size_t n;
        const uint32_t *cpus = slice_cpus(window, slice, &n);
        uint32_t end = cpus[n - 1] + 1;

        ARRAY_FOREACH(entry, &slice->entries)
                end = MAX(end, entry->cpu + 1u);
        ARRAY_FOREACH(loss, &slice->losses)
                end = MAX(end, loss->cpu + 1u);
        return end;
}

/* The matcher needs every thread to be in the profile first. */
static void find_unwanted(WindowExport *work, const WindowInterest *interest) {
        Profile *profile = work->export.profile;
        Matcher matcher;

        ARRAY_FOREACH(part, &work->parts)
                ARRAY_FOREACH(entry, &part->slice->entries)
                        if (part_holds(part, entry->offset_ns))
                                export_sample(&work->export, &(Observation){ .actor = entry->actor });

        matcher_init(&matcher, profile, interest->query);
        work->unwanted = memory_new(bool, work->export.threads.n);
        for (ActorRef actor = 1; actor < work->export.threads.n; actor++) {
                ThreadId thread = work->export.threads.items[actor];

                work->unwanted[actor] =
                        !(interest->any_owner || profile_thread_process(profile, thread)->owner == interest->owner) ||
                        !matcher_takes_thread(&matcher, thread);
        }
        matcher_deinit(&matcher);
}

static void add_samples(WindowExport *work, const Part *part) {
        Profile *profile = work->export.profile;
        const Slice *slice = part->slice;

        ARRAY_FOREACH(entry, &slice->entries) {
                if (!part_holds(part, entry->offset_ns))
                        continue;

                CpuTally *tally = &work->tallies.items[part->first_tally + entry->cpu];
                Observation observation = {
                        .value = NS_PER_SEC / work->window->frequency,
                        .cpu = entry->cpu,
                        .actor = entry->actor,
                        .kernel_stack = entry->kernel_stack,
                        .user_stack = work->unwanted && work->unwanted[entry->actor] ? 0 : entry->user_stack,
                        .cut = entry->cut,
                };
                Sample sample = export_sample(&work->export, &observation);
                sample.event = work->event;
                sample.time_ns = profile->detail & DETAIL_TIME
                                         ? slice->start_ns + entry->offset_ns + work->window->unix_offset_ns
                                         : part->bucket_ns;
                profile_add_sample(profile, &sample);
                ++*(entry->kernel_stack ? &tally->kernel : &tally->user);
        }
}

static void span_set_figures(Span *span, const double rates[WINDOW_RATES]) {
        uint64_t figures[WINDOW_RATES];

        for (size_t i = 0; i < WINDOW_RATES; i++)
                figures[i] = (uint64_t) (rates[i] * (double) span->covered_ns);
        memcpy((char *) span + offsetof(Span, load_ns), figures, sizeof(figures));
}

Span window_span(const Window *window, uint64_t unix_start_ns, uint64_t length_ns) {
        Span span = { unix_start_ns, unix_start_ns + length_ns, .covered_ns = length_ns };

        span_set_figures(&span, window->rates);
        return span;
}

static void add_span(WindowExport *work, const Part *part) {
        Span span = {
                .start_ns = part->bucket_ns,
                .end_ns = part->end_ns + work->window->unix_offset_ns,
                .covered_ns = part->slice->evicted ? 0 : part->end_ns - part->start_ns,
        };

        span_set_figures(&span, part->slice->rates);
        ARRAY_FOREACH(loss, &part->slice->losses)
                if (part_holds(part, loss->offset_ns)) {
                        span.lost[loss->cause] += loss->count;
                        if (!part->slice->evicted)
                                work->tallies.items[part->first_tally + loss->cpu].lost += loss->count;
                }
        profile_add_span(work->export.profile, &span);
}

/* A part can hold more samples than were due in it, as a timer is never
 * exact and losses are noticed late; the excess is taken from the idle time before it. */
static void find_idle(WindowExport *work, uint32_t cpu) {
        uint64_t period_ns = NS_PER_SEC / work->window->frequency, excess = 0;

        for (size_t i = work->parts.n; i-- > 0;) {
                const Part *part = &work->parts.items[i];
                CpuTally *tally = &work->tallies.items[part->first_tally + cpu];
                uint64_t taken = tally->user + tally->kernel + tally->lost + excess;
                uint64_t due = part->slice->evicted ? 0 : part->end_ns / period_ns - part->start_ns / period_ns;

                tally->idle = due - MIN(due, taken);
                excess = taken - MIN(due, taken);
        }
}

static void add_cpus(WindowExport *work, const Part *part) {
        size_t n_online, next = 0;
        const uint32_t *online = slice_cpus(work->window, part->slice, &n_online);

        for (uint32_t cpu = 0; cpu < work->n_cpus; cpu++) {
                const CpuTally *tally = &work->tallies.items[part->first_tally + cpu];
                bool is_online = next < n_online && online[next] == cpu;

                next += is_online;
                if (is_online || tally->user || tally->kernel)
                        profile_add_cpu(work->export.profile,
                                        &(CpuTotal){ part->bucket_ns, work->event, cpu, tally->user, tally->kernel,
                                                     is_online ? tally->idle : 0 });
        }
}

static int compare_times(const void *a, const void *b) {
        return COMPARE(((const Sample *) a)->time_ns, ((const Sample *) b)->time_ns);
}

Profile *window_export_for(const Window *window, uint64_t start_ns, uint64_t end_ns, uint64_t step_ns, unsigned detail,
                           const WindowInterest *interest) {
        Profile *profile = profile_new(detail);
        WindowExport work = { .window = window };
        Event event = { .name = profile_add_string(profile, PROFILE_DEFAULT_EVENT), .frequency = window->frequency };

        event.unit = profile_add_string(profile, "nanoseconds");
        work.event = profile_add_row(profile, ROW_EVENT, &event);
        profile->start_ns = start_ns + window->unix_offset_ns;
        profile->end_ns = end_ns + window->unix_offset_ns;
        export_init(&work.export, window->store, profile);

        ARRAY_FOREACH(slice, &window->slices) {
                Part part = { slice, MAX(slice->start_ns, start_ns), MIN(slice->end_ns, end_ns) };
                uint64_t unix_ns = part.start_ns + window->unix_offset_ns;

                if (part.start_ns >= part.end_ns)
                        continue;
                part.bucket_ns = MAX(step_ns ? unix_ns - unix_ns % step_ns : 0, profile->start_ns);
                array_push(&work.parts, part);
                work.n_cpus = MAX(work.n_cpus, slice_cpu_end(window, slice));
        }
        if (interest && (!interest->any_owner || query_narrows(interest->query)))
                find_unwanted(&work, interest);
        ARRAY_FOREACH(part, &work.parts) {
                part->first_tally = work.tallies.n;
                for (uint32_t cpu = 0; cpu < work.n_cpus; cpu++)
                        array_push(&work.tallies, (CpuTally){});
                add_samples(&work, part);
                add_span(&work, part);
        }
        for (uint32_t cpu = 0; cpu < work.n_cpus; cpu++)
                find_idle(&work, cpu);
        ARRAY_FOREACH(part, &work.parts)
                add_cpus(&work, part);

        if (detail & DETAIL_TIME) {
                array_sort(&profile->samples, compare_times);
                table_deinit(&profile->sample_index);
        }
        free(work.unwanted);
        array_deinit(&work.parts);
        array_deinit(&work.tallies);
        export_deinit(&work.export);
        return profile;
}

Profile *window_export(const Window *window, uint64_t start_ns, uint64_t end_ns, uint64_t step_ns, unsigned detail) {
        return window_export_for(window, start_ns, end_ns, step_ns, detail, NULL);
}
