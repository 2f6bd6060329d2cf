#include "daemon/keep/window.h"

#include "proto/base/clock.h"

/* An answer is built a little after its request came, and must still find the start of its range. */
#define GRACE_NS (3 * NS_PER_SEC)

static uint64_t window_keep_ns(const Window *window) {
        return MAX(window->length_ns + GRACE_NS, window->min_keep_ns);
}

static void slice_drop_entries(Window *window, Slice *slice) {
        ARRAY_FOREACH(entry, &slice->entries)
                store_unref(window->store, &(Observation){ .actor = entry->actor,
                                                           .kernel_stack = entry->kernel_stack,
                                                           .user_stack = entry->user_stack });
        window->n_entries -= slice->entries.n;
        array_deinit(&slice->entries);
}

static void window_drop_before(Window *window, uint64_t time_ns) {
        size_t n = 0;

        for (; n < window->slices.n && window->slices.items[n].end_ns <= time_ns; n++) {
                Slice *slice = &window->slices.items[n];

                slice_drop_entries(window, slice);
                array_deinit(&slice->losses);
                pool_unref(&window->cpu_lists, slice->cpus);
        }
        array_remove(&window->slices, 0, n);
}

void window_reset(Window *window, uint64_t now_ns) {
        window_drop_before(window, UINT64_MAX);
        window->start_ns = window->end_ns = now_ns;
}

void window_deinit(Window *window) {
        window_reset(window, 0);
        array_deinit(&window->slices);
        pool_deinit(&window->cpu_lists);
}

static uint64_t next_second(const Window *window, uint64_t time_ns) {
        return time_ns + NS_PER_SEC - (time_ns + window->unix_offset_ns) % NS_PER_SEC;
}

void window_advance(Window *window, uint64_t end_ns, const CpuList *cpus) {
        uint32_t list = cpus ? pool_add(&window->cpu_lists, cpus->items, cpus->n * array_item_size(cpus)) : 0;
        uint64_t oldest_ns = end_ns - MIN(end_ns, window_keep_ns(window));

        window->end_ns = MAX(window->end_ns, oldest_ns);
        while (list && window->end_ns < end_ns) {
                Slice *last = array_last(&window->slices);

                if (!last || last->end_ns != window->end_ns || last->cpus != list ||
                    last->end_ns >= next_second(window, last->start_ns)) {
                        array_push(&window->slices, (Slice){ .start_ns = window->end_ns, .cpus = list });
                        last = &window->slices.items[window->slices.n - 1];
                        memcpy(last->rates, window->rates, sizeof(last->rates));
                        pool_ref(&window->cpu_lists, list);
                }
                window->end_ns = last->end_ns = MIN(end_ns, next_second(window, last->start_ns));
        }
        window->end_ns = MAX(window->end_ns, end_ns);
        pool_unref(&window->cpu_lists, list);
        window_drop_before(window, oldest_ns);
}

void window_set_figures(Window *window, const Span *span) {
        uint64_t figures[WINDOW_RATES];

        if (span->end_ns <= span->start_ns)
                return;
        memcpy(figures, (const char *) span + offsetof(Span, load_ns), sizeof(figures));
        for (size_t i = 0; i < WINDOW_RATES; i++)
                window->rates[i] = (double) figures[i] / (double) (span->end_ns - span->start_ns);
        for (size_t i = window->slices.n; i-- > 0 && window->slices.items[i].end_ns > span->start_ns;)
                memcpy(window->slices.items[i].rates, window->rates, sizeof(window->rates));
}

static Slice *window_find(Window *window, uint64_t time_ns, uint32_t *ret_offset_ns) {
        size_t i = window->slices.n;

        if (i-- == 0 || time_ns < window->start_ns)
                return NULL;
        while (i > 0 && time_ns < window->slices.items[i - 1].end_ns / 2 + window->slices.items[i].start_ns / 2)
                i--;

        Slice *slice = &window->slices.items[i];
        *ret_offset_ns = (uint32_t) (CLAMP(time_ns, slice->start_ns, slice->end_ns - 1) - slice->start_ns);
        return slice;
}

static void slice_add_loss(Slice *slice, WindowLoss loss) {
        WindowLoss *last = array_last(&slice->losses);

        /* No export tells CPUs or times apart in an evicted slice, which must not grow. */
        if (last && slice->evicted && last->cause == loss.cause)
                last->count += loss.count;
        else
                array_push(&slice->losses, loss);
}

/* The oldest seconds go whole, so that shares and rates stay true for the rest. */
static void window_evict(Window *window) {
        ARRAY_FOREACH(slice, &window->slices) {
                if (window_size_bytes(window) <= window->max_bytes)
                        return;
                if (slice->entries.n == 0)
                        continue;
                slice->evicted = true;
                slice_add_loss(slice, (WindowLoss){ .offset_ns = (uint32_t) (slice->end_ns - slice->start_ns - 1),
                                                    .cause = LOSS_MEMORY,
                                                    .count = slice->entries.n });
                slice_drop_entries(window, slice);
        }
}

void window_add(Window *window, const Observation *observation) {
        WindowEntry entry = {
                .actor = observation->actor,
                .kernel_stack = observation->kernel_stack,
                .user_stack = observation->user_stack,
                .cpu = (uint16_t) observation->cpu,
                .cut = (uint16_t) observation->cut,
        };
        Slice *slice = window_find(window, observation->time_ns, &entry.offset_ns);

        if (!slice)
                return;
        if (slice->evicted) {
                slice_add_loss(slice, (WindowLoss){ entry.offset_ns, entry.cpu, LOSS_MEMORY, 1 });
                return;
        }
        store_ref(window->store, observation);
        array_push(&slice->entries, entry);
        window->n_entries++;
        window_evict(window);
}

void window_add_loss(Window *window, uint64_t time_ns, uint32_t cpu, Loss cause, uint64_t count) {
        WindowLoss loss = { .cpu = (uint16_t) cpu, .cause = (uint16_t) cause, .count = count };
        Slice *slice = window_find(window, time_ns, &loss.offset_ns);

        if (slice)
                slice_add_loss(slice, loss);
}

size_t window_size_bytes(const Window *window) {
        return store_size_bytes(window->store) + window->n_entries * sizeof(WindowEntry) +
               window->slices.n * sizeof(Slice);
}

uint64_t window_oldest_ns(const Window *window) {
        return MAX(window->start_ns, window->end_ns - MIN(window->end_ns, window_keep_ns(window)));
}

uint64_t window_start_ns(const Window *window, uint64_t end_ns) {
        return CLAMP(window_oldest_ns(window), end_ns - MIN(end_ns, window->length_ns), end_ns);
}
