/* From the entry of a wait to its sample, on a worker. */
#include <inttypes.h>

#include "daemon/instruments/waits/charges.h"
#include "daemon/instruments/waits/kind.h"
#include "daemon/keep/export.h"
#include "proto/base/text.h"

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

static void tidy_stacks(Profile *profile, Sample *sample) {
        sample->kernel_stack = stack_trim(profile, sample->kernel_stack, !profile_thread(profile, sample->thread)->tid);
}

static StringId export_lock(Export *export, const ChargeKey *key) {
        Profile *profile = export->profile;
        Sample name = export_stack(export, key->name);
        const Symbol *variable = profile_frame_symbol(profile, profile_leaf(profile, &name));
        char address[sizeof("0x") + 16];

        if (key->is_mmap_lock)
                return profile_add_string(profile, "mmap_lock");
        if (*key->object)
                return key->kind <= KIND_FUTEX ? profile_add_string(profile, key->object) : 0;
        if (variable->name && !variable->unnamed)
                return variable->name;
        snprintf(address, sizeof(address), "0x%" PRIx64, key->address);
        return key->address ? profile_add_string(profile, address) : 0;
}

static WaitKind export_kind(Export *export, const ChargeKey *key, StackId stack) {
        WaitKind guess = key->kind;

        if (!key->may_be_lock && (guess > KIND_FUTEX || guess == KIND_FILE_LOCK || wait_kind_is_kernel_lock(guess)))
                return guess;

        uint32_t *known = table_put(&export->cache, (uint32_t[]){ stack, guess });
        *known = *known ?: kind_from_names(export->profile, stack, guess) + 1;
        return *known - 1;
}

/* `kind` is what the names have made of it. A semaphore or a bare futex is as it was used. */
static bool charge_rests(const ChargeKey *key, WaitKind kind) {
        return kind == key->kind || kind == KIND_SEMAPHORE ? key->is_rest : !wait_kind_is_contention(kind);
}

/* A short wait lies wholly where it ends. A long one has a start too, and counts as far as it is in the range. */
static bool charge_clip(Charge *charge, Range range) {
        const ChargeKey *key = &charge->key;

        if (!key->start_ns || key->start_ns >= key->end_ns)
                return key->end_ns < range.end_ns;
        if (key->end_ns <= range.start_ns || key->start_ns >= range.end_ns)
                return false;

        double share = (double) (MIN(key->end_ns, range.end_ns) - MAX(key->start_ns, range.start_ns)) /
                       (double) (key->end_ns - key->start_ns);
        charge->sum.total_ns = (uint64_t) ((double) charge->sum.total_ns * share);
        charge->sum.longest_ns = MIN(charge->sum.longest_ns, charge->sum.total_ns);
        return true;
}

static bool export_charge(Export *export, Range range, const void *payload, Sample *sample) {
        Charge charge = *(const Charge *) payload;
        const ChargeKey *key = &charge.key;
        Profile *profile = export->profile;
        WaitKind kind = export_kind(export, key, sample->user_stack);

        if (key->event == CHARGE_LOCK_WAIT && kind == KIND_SLEEP)
                return false;

        Sample peer = export_stack(export, key->peer);
        /* Under load, a wait's stacks may be left out; otherwise it has the kernel's at least. */
        if (!sample->kernel_stack && !sample->user_stack && !sample->cut)
                sample->cut = profile_add_string(profile, reason_info(REASON_OVERLOAD)->code);
        tidy_stacks(profile, sample);
        tidy_stacks(profile, &peer);
        if (!charge_clip(&charge, range) ||
            (wait_kind_is_kernel_lock(key->kind) && stack_is_in_tracer(profile, sample->kernel_stack)))
                return false;
        /* The kernel's part of a call for a lock is always the same. Without it, user_only and kernel_only pick locks.
         */
        if (key->event == CHARGE_LOCK_WAIT && !wait_kind_is_kernel_lock(key->kind))
                sample->kernel_stack = peer.kernel_stack = 0;

        Wait wait = { .peer = peer.thread, .peer_kernel_stack = peer.kernel_stack, .peer_user_stack = peer.user_stack };
        wait.kind = profile_add_string(profile, wait_kind_name(kind));
        wait.object = profile_add_string(profile, key->object);
        wait.purpose = charge_rests(key, kind) ? PURPOSE_REST : PURPOSE_WORK;
        wait.lock = export_lock(export, key);
        wait.outcome = profile_add_string(profile, outcome_name(key->outcome));
        sample->wait = profile_add_row(profile, ROW_WAIT, &wait);
        sample->count = (uint64_t) (charge.sum.count + 0.5);
        sample->value = charge.sum.total_ns;
        sample->max_value = charge.sum.longest_ns;
        return true;
}

const EntryFormat charge_format = { sizeof(Charge), .n_stacks = 2, .has_durations = true, .export = export_charge };
