#include "daemon/instruments/heap/heap.h"
#include "proto/base/memory.h"

/* By then a program has loaded its libraries, and most children have gone. */
#define SETTLE_NS (100 * NS_PER_MSEC)

typedef struct Target {
        uint64_t due_ns; /* CLOCK_MONOTONIC: when its files are to be looked at; or 0 */
        bool is_first;
        Uprobes uprobes;
        size_t n_sites;
} Target;

static void warn_late(HeapRun *run) {
        profile_warn(
                run->warnings, "partial",
                "some processes could be probed only after they had started, so their first allocations are not seen",
                "give such a program as the command itself");
}

static void warn_of_placement(HeapRun *run, const Placement *placement, bool is_first) {
        _cleanup_free_ char *cost = string_format("the allocator is probed in the kernel, which here costs about %.1f "
                                                  "microseconds for each allocation with its free",
                                                  (double) run->heap->probe_cost_ns / NS_PER_USEC);
        _cleanup_free_ char *failure = string_format("the allocators in some file could not be probed: %s",
                                                     placement->error == -EREMOTE ? "it is on a FUSE file system"
                                                     : placement->error == -E2BIG ? "there would be too many probes"
                                                                                  : strerror(-placement->error));

        if (placement->error)
                profile_warn(run->warnings, "partial", failure, "'cpuprof memory' needs no probes");
        if (placement->has_runtime)
                profile_warn(run->warnings, HEAP_OWN_HEAP_WARNING);
        else if (placement->n_files > 0 && placement->n_sites == 0 && !placement->has_library && !placement->error &&
                 (placement->n_files == 1 || !is_first || !run->scope.held_pid))
                profile_warn(
                        run->warnings, "no-allocator",
                        "a process has no allocator that is known: it is stripped and linked statically, is 32-bit, "
                        "or has its own heap",
                        "'cpuprof memory' shows which code first touched its pages");
        if (placement->n_sites > 0)
                profile_warn(run->warnings, "probes", cost, "");
        if (placement->n_sites > 0 && !is_first)
                warn_late(run);
}

static size_t targets_count_sites(const HeapRun *run) {
        size_t n = run->spent.n;

        TABLE_FOREACH(Target, target, &run->targets)
                n += target->n_sites;
        return MIN(n, (size_t) HEAP_SITES_PER_RUN);
}

static void uprobes_move(Uprobes *to, Uprobes *from) {
        array_append(to, from->items, from->n);
        array_deinit(from);
}

static void target_remove(HeapRun *run, uint32_t pid) {
        Target *target = table_get(&run->targets, &pid);

        if (!target)
                return;
        run->n_first -= target->is_first;
        uprobes_move(&run->spent, &target->uprobes);
        table_remove(&run->targets, &pid);
}

static void target_plan(HeapRun *run, uint32_t pid, uint64_t delay_ns) {
        ((Target *) table_put(&run->targets, &pid))->due_ns = clock_now_ns(CLOCK_MONOTONIC) + delay_ns;
        alarm_set(&run->alarm, ALARM_NOW, 0);
}

static void on_remove(void *run) {
        uprobes_remove(&((HeapRun *) run)->removing);
}

static void on_removed(void *userdata) {
        HeapRun *run = userdata;

        (run->is_closed ? heap_run_free_if_idle : targets_sweep)(run);
}

/* One thread at a time: hundreds of processes can end at once, and the unit limits the daemon's threads. */
void targets_sweep(HeapRun *run) {
        if (run->removal.is_running || run->spent.n == 0)
                return;
        run->removing = EXCHANGE(run->spent, (Uprobes){});
        if (job_start(&run->removal, run->heap->collector->event) < 0)
                run->spent = EXCHANGE(run->removing, (Uprobes){});
}

static void on_place(void *run) {
        placement_run(&((HeapRun *) run)->placement);
}

/* The probes of the program before an exec stay until now, as most are in a library that the next one has too. */
static void on_placed(void *userdata) {
        HeapRun *run = userdata;
        Placement *placement = &run->placement;
        Target *target = table_get(&run->targets, &placement->pid);

        if (placement->marker.items)
                run->marker = EXCHANGE(placement->marker, (Uprobes){});
        if (target) {
                bool is_first = EXCHANGE(target->is_first, false);

                run->n_first -= is_first;
                run->has_probes |= placement->n_sites > 0;
                warn_of_placement(run, placement, is_first);
                placement->uprobes = EXCHANGE(target->uprobes, placement->uprobes);
                target->n_sites = placement->n_sites;
                if (is_first && run->scope.held_pid && !placement->has_library && placement->n_sites == 0 &&
                    placement->n_files > 1)
                        target_plan(run, placement->pid, SETTLE_NS);
        }
        uprobes_remove_later(&placement->uprobes);
        if (run->is_closed)
                heap_run_free_if_idle(run);
        else
                alarm_set(&run->alarm, ALARM_NOW, 0);
}

static void on_alarm(void *userdata) {
        HeapRun *run = userdata;
        Placement *placement = &run->placement;
        Target *next = NULL;

        TABLE_FOREACH(Target, target, &run->targets)
                if (target->due_ns && (!next || target->due_ns < next->due_ns))
                        next = target;
        if (!next || run->job.is_running)
                return;
        if (next->due_ns > clock_now_ns(CLOCK_MONOTONIC))
                return alarm_set(&run->alarm, next->due_ns, 0);

        next->due_ns = 0;
        *placement = (Placement){
                placement->shared,
                .pid = *(const uint32_t *) table_key(&run->targets, next),
                .expects_library = next->is_first && run->is_preloaded,
                .lacks_marker = !run->marker.items,
                .max_sites = HEAP_SITES_PER_RUN - targets_count_sites(run) + next->n_sites,
        };
        if ((placement->error = job_start(&run->job, run->heap->collector->event)) < 0)
                on_placed(run);
}

void targets_start(HeapRun *run, PlacementShared shared) {
        run->targets = TABLE_INIT(uint32_t, Target);
        run->placement.shared = shared;
        run->job = (Job){ on_place, on_placed, run };
        run->removal = (Job){ on_remove, on_removed, run };
        alarm_init(&run->alarm, run->heap->collector->event, on_alarm, run);
        ARRAY_FOREACH(pid, &run->pids) {
                target_plan(run, *pid, 0);
                run->n_first += !EXCHANGE(((Target *) table_get(&run->targets, pid))->is_first, true);
        }
}

void targets_take_record(HeapRun *run, const struct record_heap *record) {
        bool is_urgent = record->change == HEAP_EXEC_STATIC || (record->change == HEAP_FORK && run->has_probes);

        if (record->change == HEAP_EXIT || record->change == HEAP_EXEC_PRIVILEGED)
                target_remove(run, record->pid);
        else if (record->change >= HEAP_FORK && run->targets.n < 2 * (size_t) HEAP_MEMBERS_PER_STREAM)
                target_plan(run, record->pid, is_urgent ? 0 : SETTLE_NS);
        if (is_urgent || (record->change == HEAP_EXEC && !run->is_preloaded))
                warn_late(run);
        if (record->change == HEAP_EXEC_PRIVILEGED) {
                targets_sweep(run);
                profile_warn(
                        run->warnings, "privileged",
                        "a process ran a program that is setuid, setgid or unreadable, and is not seen from then on",
                        "use sudo");
        }
}

void targets_stop(HeapRun *run) {
        TABLE_FOREACH(Target, target, &run->targets)
                uprobes_move(&run->spent, &target->uprobes);
        uprobes_move(&run->spent, &run->marker);
        uprobes_remove_later(&run->spent);
        table_deinit(&run->targets);
        alarm_deinit(&run->alarm);
}
