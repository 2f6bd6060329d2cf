/* The rolling window: a small record for each sample, in slices of at most a second that are dropped whole. Its times
 * are CLOCK_BOOTTIME, which no clock step moves; they become Unix time on export.
 *
 * Idle samples are not kept, or even taken: a tickless CPU does not deliver them reliably. A CPU's idle count is the
 * samples that were due, less those that came and those that were lost. */
#pragma once

#include "daemon/keep/store.h"
#include "proto/base/parse.h"
#include "proto/model/query.h"

typedef struct WindowEntry {
        uint32_t offset_ns; /* from the start of the slice */
        ActorRef actor;
        KernelStackRef kernel_stack;
        UserStackRef user_stack;
        uint16_t cpu, cut;
} WindowEntry;

typedef struct WindowLoss {
        uint32_t offset_ns;
        uint16_t cpu, cause;
        uint64_t count;
} WindowLoss;

/* The machine's figures for each nanosecond: the fields of a Span from `load_ns` on, in their order. */
#define WINDOW_RATES ((sizeof(Span) - offsetof(Span, load_ns)) / sizeof(uint64_t))

typedef struct Slice {
        uint64_t start_ns, end_ns;
        uint32_t cpus; /* those that were sampled throughout: a list in Window.cpu_lists */
        bool evicted;  /* to stay within the size limit: it no longer counts as sampled time */
        double rates[WINDOW_RATES];
        ARRAY(WindowEntry) entries;
        ARRAY(WindowLoss) losses;
} Slice;

typedef struct Window {
        Store *store;
        uint64_t frequency, length_ns, max_bytes;
        uint64_t min_keep_ns;    /* a shorter window still holds this much, for history to write */
        uint64_t unix_offset_ns; /* added to a boot time; slices end at whole Unix seconds */
        uint64_t start_ns, end_ns;
        ARRAY(Slice) slices; /* oldest first; nothing was sampled in a gap between two */
        Pool cpu_lists;
        double rates[WINDOW_RATES];
        size_t n_entries;
} Window;

/* Empties it, and starts it at `now_ns`. Its settings stay. */
void window_reset(Window *window, uint64_t now_ns);
void window_deinit(Window *window);

/* Extends the window to `end_ns`, as sampled on `cpus` (NULL for none), and drops what has grown too old. */
void window_advance(Window *window, uint64_t end_ns, const CpuList *cpus);
/* Sets the machine's figures for the time of `span`, and for what follows until the next call. */
void window_set_figures(Window *window, const Span *span);

/* A time that is in no slice goes to the nearest, unless it is before the window's start. */
void window_add(Window *window, const Observation *observation);
void window_add_loss(Window *window, uint64_t time_ns, uint32_t cpu, Loss cause, uint64_t count);

size_t window_size_bytes(const Window *window);
/* How far back it can answer, which is a little more than its length. */
uint64_t window_oldest_ns(const Window *window);
/* Where the window of its full length, ending at `end_ns`, starts. */
uint64_t window_start_ns(const Window *window, uint64_t end_ns);

/* The samples from `start_ns` up to `end_ns`, of all users, grouped as Query.step_ns says. */
Profile *window_export(const Window *window, uint64_t start_ns, uint64_t end_ns, uint64_t step_ns, unsigned detail);
/* A span with the machine's latest figures, for samples that are kept elsewhere. */
Span window_span(const Window *window, uint64_t unix_start_ns, uint64_t length_ns);

/* Which threads the next steps will keep. It only saves work, and is no access check. */
typedef struct WindowInterest {
        const Query *query;
        bool any_owner;
        uint32_t owner;
} WindowInterest;

/* As window_export(), but the samples of other threads are only there to be counted: they lack their user stacks. */
Profile *window_export_for(const Window *window, uint64_t start_ns, uint64_t end_ns, uint64_t step_ns, unsigned detail,
                           const WindowInterest *interest);
