#include <inttypes.h>

#include "daemon/instruments/waits/charges.h"
#include "daemon/instruments/waits/kind.h"
#include "daemon/keep/export.h"
#include "proto/base/text.h"

typedef struct NamedKindKey {
        StackId stack;
        uint32_t guess;
} NamedKindKey;

typedef struct ChargesExport {
        Export export;
        const ChargesRange *range;
        Table kinds; /* NamedKindKey → WaitKind + 1 */
} ChargesExport;

static EventId event_add(Profile *profile, ChargeEvent event) {
        static const char *const names[CHARGE_EVENTS] = { EVENT_LOCK_WAIT, EVENT_OFF_CPU, EVENT_RUNQUEUE };
        Event row = { .name = profile_add_string(profile, names[event]) };

        row.unit = profile_add_string(profile, "nanoseconds");
        return profile_add_row(profile, ROW_EVENT, &row);
}

static bool range_has_event(const ChargesRange *range, ChargeEvent event) {
        return event == CHARGE_LOCK_WAIT ? range->locks : range->sleeps;
}

/* The Unix start of the span that holds a time. */
static uint64_t range_span_start(const ChargesRange *range, uint64_t time_ns) {
        uint64_t unix_ns = time_ns + range->unix_offset_ns;

        return MAX(range->step_ns ? unix_ns - unix_ns % range->step_ns : 0, range->start_ns + range->unix_offset_ns);
}

Profile *charges_new_profile(const ChargesRange *range, unsigned detail) {
        Profile *profile = profile_new(detail);

        profile->start_ns = range->start_ns + range->unix_offset_ns;
        profile->end_ns = range->end_ns + range->unix_offset_ns;
        for (ChargeEvent event = 0; event < CHARGE_EVENTS; event++)
                if (range_has_event(range, event))
                        event_add(profile, event);
        for (uint64_t start_ns = profile->start_ns, end_ns; start_ns < profile->end_ns; start_ns = end_ns) {
                end_ns = range->step_ns ? MIN(start_ns - start_ns % range->step_ns + range->step_ns, profile->end_ns)
                                        : profile->end_ns;
                profile_add_span(profile, &(Span){ start_ns, end_ns, end_ns - start_ns });
        }
        return profile;
}

static bool frame_is_tracing(const Profile *profile, FrameId frame) {
        static const char *const prefixes[] = { "bpf_", "__bpf_", "__traceiter_", "trace_contention_" };

        for (size_t i = 0; i < ELEMENTSOF(prefixes); i++)
                if (text_after(profile_frame_name(profile, frame), prefixes[i]))
                        return true;
        return false;
}

static bool frame_enters_interrupt(const Profile *profile, FrameId frame) {
        const char *name = profile_frame_name(profile, frame);

        return text_after(name, "asm_") || text_ends_with(name, "_64_irq");
}

/* Without the frames of the tracing itself; and for an interrupt, without those of whatever it interrupted. */
static StackId stack_trim(Profile *profile, StackId id, bool is_interrupt) {
        Stack stack = profile_stack(profile, id);
        size_t first = stack.n > 1 && profile_frame_symbol(profile, stack.frames[0])->unnamed ? 1 : 0, end;

        while (first < stack.n && frame_is_tracing(profile, stack.frames[first]))
                first++;
        for (end = first; end < stack.n;)
                if (frame_enters_interrupt(profile, stack.frames[end++]) && is_interrupt)
                        break;
        return profile_add_stack(profile, stack.frames + first, end - first);
}

static bool stack_is_in_tracer(const Profile *profile, StackId id) {
        Stack stack = profile_stack(profile, id);

        for (size_t i = 0; i < stack.n; i++)
                if (text_after(profile_frame_name(profile, stack.frames[i]), "bpf_trace_run"))
                        return true;
        return false;
}

static Sample export_party(ChargesExport *work, Party party) {
        /* Under load, a wait's stacks may be left out; otherwise it has the kernel's at least. */
        if (!party.kernel_stack && !party.user_stack && !party.cut)
                party.cut = REASON_OVERLOAD;

        Observation observation = party_observation(party);
        Sample sample = export_sample(&work->export, &observation);
        bool is_interrupt = !store_actor(work->export.store, party.actor)->tid;

        sample.kernel_stack = stack_trim(work->export.profile, sample.kernel_stack, is_interrupt);
        return sample;
}

static StringId export_lock(ChargesExport *work, const ChargeKey *key) {
        Profile *profile = work->export.profile;
        Observation observation = party_observation(key->name);
        Sample name = export_sample(&work->export, &observation);
        const Symbol *variable = profile_frame_symbol(profile, profile_leaf(profile, &name));
        char address[sizeof("0x") + 16];

        if (key->is_mmap_lock)
                return profile_add_string(profile, "mmap_lock");
        if (variable->name && !variable->unnamed)
                return variable->name;
        snprintf(address, sizeof(address), "0x%" PRIx64, key->address);
        return key->address ? profile_add_string(profile, address) : 0;
}

static WaitKind export_kind(ChargesExport *work, WaitKind guess, StackId stack) {
        if (guess > KIND_FUTEX || wait_kind_is_kernel_lock(guess))
                return guess;

        uint32_t *known = table_put(&work->kinds, &(NamedKindKey){ stack, guess });
        *known = *known ?: kind_from_names(work->export.profile, stack, guess) + 1;
        return *known - 1;
}

static void export_sum(ChargesExport *work, const ChargeKey *key, ChargeSum sum) {
        const ChargesRange *range = work->range;
        Profile *profile = work->export.profile;
        Sample sample = export_party(work, key->waiter);
        Sample peer = export_party(work, key->peer);
        Wait wait = { .peer = peer.thread, .peer_kernel_stack = peer.kernel_stack, .peer_user_stack = peer.user_stack };
        uint64_t last_ns = MAX(range->end_ns - 1, range->start_ns);
        uint64_t end_ns = outcome_is_open(key->outcome) ? last_ns : CLAMP(key->end_ns, range->start_ns, last_ns);

        if (wait_kind_is_kernel_lock(key->kind) && stack_is_in_tracer(profile, sample.kernel_stack))
                return;
        /* The kernel's part of a futex call is always the same. Without it, user_only and kernel_only pick locks. */
        if (key->event == CHARGE_LOCK_WAIT && !wait_kind_is_kernel_lock(key->kind))
                sample.kernel_stack = wait.peer_kernel_stack = 0;
        wait.kind = profile_add_string(profile, wait_kind_name(export_kind(work, key->kind, sample.user_stack)));
        wait.lock = export_lock(work, key);
        wait.outcome = profile_add_string(profile, outcome_name(key->outcome));

        CpuTotal total = { range_span_start(range, end_ns), event_add(profile, key->event),
                           profile->detail & DETAIL_CPU ? key->cpu : PROFILE_CPU_ANY };
        sample.time_ns = profile->detail & DETAIL_TIME ? end_ns + range->unix_offset_ns : total.time_ns;
        sample.event = total.event;
        sample.cpu = total.cpu;
        sample.wait = profile_add_row(profile, ROW_WAIT, &wait);
        sample.count = (uint64_t) (sum.count + 0.5);
        sample.value = sum.total_ns;
        sample.max_value = sum.longest_ns;
        *(sample.kernel_stack ? &total.kernel : &total.user) = sample.count;
        profile_add_sample(profile, &sample);
        profile_add_cpu(profile, &total);
}

/* A short wait lies wholly where it ends. A long one has a start too, and counts as far as it is in the range. */
static bool range_clip(const ChargesRange *range, const ChargeKey *key, ChargeSum *sum) {
        if (!key->start_ns)
                return key->end_ns >= range->start_ns && key->end_ns < range->end_ns;
        if (key->end_ns <= range->start_ns || key->start_ns >= range->end_ns)
                return false;

        double share = (double) (MIN(key->end_ns, range->end_ns) - MAX(key->start_ns, range->start_ns)) /
                       (double) (key->end_ns - key->start_ns);
        sum->total_ns = (uint64_t) ((double) sum->total_ns * share);
        sum->longest_ns = MIN(sum->longest_ns, sum->total_ns);
        return true;
}

void charges_export(const Charges *charges, const ChargesRange *range, Profile *profile) {
        ChargesExport work = { .range = range, .kinds = TABLE_INIT(NamedKindKey, uint32_t) };

        export_init(&work.export, charges->store, profile);
        TABLE_FOREACH(ChargeSum, kept, &charges->sums) {
                const ChargeKey *key = table_key(&charges->sums, kept);
                ChargeSum sum = *kept;

                if (range_has_event(range, key->event) && (!range->clips || range_clip(range, key, &sum)))
                        export_sum(&work, key, sum);
        }
        export_deinit(&work.export);
        table_deinit(&work.kinds);
}
