#include "client/analysis/wait-side.h"

#include "proto/base/memory.h"
#include "proto/base/text.h"

void wait_side_deinit(WaitSide *side) {
        ARRAY_FOREACH(frame, &side->frames)
                free(*frame);
        array_deinit(&side->frames);
        free(TAKE_PTR(side->title));
}

static bool frame_is_scheduler_or_entry(const Profile *rows, FrameId frame) {
        static const char *const prefixes[] = {
                "__schedule",      "schedule",         "preempt_schedule",   "__switch_to",
                "try_to_wake_up",  "wake_up_",         "default_wake_fun",   "__wake_up",
                "do_syscall_",     "x64_sys_call",     "entry_SYSCALL",      "el0",
                "invoke_syscall",  "do_el0_svc",       "ret_from_fork",      "queued_spin_lock",
                "autoremove_wake", "__pv_queued_spin", "native_queued_spin",
        };

        for (size_t i = 0; i < ELEMENTSOF(prefixes); i++)
                if (text_after(profile_frame_name(rows, frame), prefixes[i]))
                        return true;
        return false;
}

static bool frame_is_in_libc(const Profile *rows, FrameId frame) {
        const char *module =
                profile_string(rows, profile_module(rows, profile_frame_symbol(rows, frame)->module)->name);

        return text_after(module, "libc.so") || text_after(module, "libpthread");
}

const char *wait_function(const Profile *rows, StackId user_stack) {
        Stack stack = profile_stack(rows, user_stack);
        const char *called = "";
        bool has_left_libc = false;

        for (size_t i = 0; i < stack.n; i++) {
                bool is_in_libc = frame_is_in_libc(rows, stack.frames[i]);

                has_left_libc |= !is_in_libc;
                if (profile_frame_symbol(rows, stack.frames[i])->unnamed)
                        continue;
                if (!is_in_libc)
                        return profile_frame_qualified(rows, stack.frames[i]);
                if (!has_left_libc)
                        called = profile_frame_qualified(rows, stack.frames[i]);
        }
        return called;
}

static void wait_side_add(WaitSide *side, const Profile *rows, FrameId id) {
        const Frame *frame = profile_frame(rows, id);
        const char *name = profile_frame_qualified(rows, id), *mark = frame->inferred ? "? " : "";

        array_push(&side->frames, frame->file ? string_format("%s%s (%s:%u)", mark, name,
                                                              basename(profile_string(rows, frame->file)), frame->line)
                                              : string_format("%s%s", mark, name));
}

/* Of the C library's frames at the top, only the one that the program called is kept. */
static void wait_side_add_stacks(WaitSide *side, const WaitGroups *groups, StackId kernel_id, StackId user_id,
                                 size_t max_frames) {
        const Profile *rows = groups->rows;
        Stack kernel = profile_stack(rows, kernel_id), user = profile_stack(rows, folder_get(groups->folder, user_id));

        while (user.n > 1 && frame_is_in_libc(rows, user.frames[0]) && frame_is_in_libc(rows, user.frames[1]))
                user.frames++, user.n--;

        size_t max_kernel = max_frames - MIN(user.n, max_frames - max_frames / 3);
        for (size_t i = 0; i < kernel.n && side->frames.n < max_kernel; i++)
                if (!frame_is_scheduler_or_entry(rows, kernel.frames[i]))
                        wait_side_add(side, rows, kernel.frames[i]);
        for (size_t i = 0; i < user.n && side->frames.n < max_frames; i++)
                wait_side_add(side, rows, user.frames[i]);
}

/* The kernel's part of a futex call is always the same. */
static StackId useful_kernel_stack(const WaitGroup *group, StackId id) {
        return group->key.kind <= KIND_FUTEX && !wait_kind_is_kernel_lock(group->key.kind) ? 0 : id;
}

static char *thread_describe(const Profile *rows, ThreadId id, const char *lead) {
        const Thread *thread = profile_thread(rows, id);
        StringId host = profile_process(rows, thread->process)->host;

        return string_format("%s%s %u%s%s", lead, thread->comm ? profile_string(rows, thread->comm) : "thread",
                             thread->tid, host ? " on " : "", profile_string(rows, host));
}

WaitSide wait_side_of_waiter(const WaitGroups *groups, const WaitGroup *group, size_t max_frames) {
        const Process *process = profile_thread_process(groups->rows, group->example.thread);
        WaitSide side = { group->key.thread
                                  ? thread_describe(groups->rows, group->key.thread, "")
                                  : string_format("%s %u%s", profile_string(groups->rows, process_label(process)),
                                                  process->pid, group->has_other_processes ? " and others" : "") };

        wait_side_add_stacks(&side, groups, useful_kernel_stack(group, group->key.kernel_stack), group->key.user_stack,
                             max_frames);
        return side;
}

static char *holder_describe(const Profile *rows, const WaitGroup *group, ThreadId holder) {
        static const char *const leads[OUTCOME_MAX] = {
                [OUTCOME_TIMEOUT] = "timed out; ",
                [OUTCOME_INTERRUPT] = "interrupted; ",
                [OUTCOME_SIGNAL] = "ended by a signal; ",
                [OUTCOME_ONGOING] = "still waiting; ",
        };
        const char *lead = group->is_deadlocked ? "DEADLOCK; " : leads[group->key.outcome] ?: "";
        _cleanup_free_ char *who = thread_describe(rows, holder, "");

        if (!holder)
                return string_format("%sholder not known", lead);
        return string_format("%s%s %s", lead, group->key.outcome == OUTCOME_WOKEN ? "released by" : "held by", who);
}

/* A timer's stack is always the same, and is not shown. */
static bool waker_is_timer(const Profile *rows, const Wait *wait) {
        return strcmp(profile_string(rows, wait->outcome), outcome_name(OUTCOME_TIMEOUT)) == 0;
}

/* The cause is the same for every caller, though some may not see who it was. */
static char *waker_describe(const Profile *rows, const Wait *wait) {
        const char *outcome = profile_string(rows, wait->outcome);
        bool has_peer = profile_thread(rows, wait->peer)->tid;

        if (waker_is_timer(rows, wait))
                return string_copy("woken by its timer");
        if (strcmp(outcome, outcome_name(OUTCOME_ONGOING)) == 0)
                return has_peer ? thread_describe(rows, wait->peer, "still asleep; its peer is ")
                                : string_copy("still asleep");
        if (strcmp(outcome, outcome_name(OUTCOME_SIGNAL)) == 0)
                return has_peer ? thread_describe(rows, wait->peer, "woken by a signal from ")
                                : string_copy("woken by a signal");
        if (strcmp(outcome, outcome_name(OUTCOME_INTERRUPT)) == 0)
                return string_copy("woken by an interrupt");
        return has_peer ? thread_describe(rows, wait->peer, "woken by ") : string_copy("woken by an unseen thread");
}

WaitSide wait_side_of_peer(const WaitGroups *groups, const WaitGroup *group, size_t max_frames) {
        const Profile *rows = groups->rows;
        const Wait *wait = profile_wait(rows, group->example.wait);
        WaitSide side = {};

        if (groups->by == BY_LOCK_PAIR)
                side.title = holder_describe(rows, group, wait->peer);
        else if (group->wakers.n > 0)
                side.title = waker_describe(rows, wait = &group->wakers.items[0].wait);
        else
                side.title = string_copy("");
        if (!waker_is_timer(rows, wait))
                wait_side_add_stacks(&side, groups, useful_kernel_stack(group, wait->peer_kernel_stack),
                                     wait->peer_user_stack, max_frames);
        return side;
}

const char *wait_format(uint64_t time_ns, char buffer[static AMOUNT_TEXT_MAX_BYTES]) {
        if (time_ns >= NS_PER_SEC || time_ns == 0)
                return amount_format(time_ns, "nanoseconds", buffer);

        bool is_short = time_ns < NS_PER_MSEC;
        snprintf(buffer, AMOUNT_TEXT_MAX_BYTES, "%.1f %s",
                 (double) time_ns / (double) (is_short ? NS_PER_USEC : NS_PER_MSEC), is_short ? "us" : "ms");
        return buffer;
}

char *group_describe(const WaitGroups *groups, const WaitGroup *group) {
        const Wait *wait = profile_wait(groups->rows, group->example.wait);
        const char *name = profile_string(groups->rows, wait->lock ?: wait->object);
        bool has_others = wait->lock ? group->has_other_locks : group->has_other_objects;

        if (!*name)
                return string_copy(wait_kind_name(group->key.kind));
        return string_format("%s %s%s%s", wait_kind_name(group->key.kind), wait->lock ? "" : "on ", name,
                             has_others ? " and others" : "");
}
