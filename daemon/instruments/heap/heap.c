#include "daemon/instruments/heap/heap.h"

#include <bpf/bpf.h>
#include <inttypes.h>
#include <signal.h>

#include "bpf/heap.skel.h"
#include "daemon/broker/subprocess.h"
#include "daemon/instruments/heap/calibration.h"
#include "proto/base/memory.h"
#include "proto/model/profile-copy.h"

/* Probes are heavy once they take this part of a core. */
#define HEAVY_PERCENT 5
#define STOP_TIMEOUT_MSEC 2000

DEFINE_CLEANUP(struct heap_bpf *, heap_bpf__destroy)

static bool export_amount(Export *export, Range range, const void *payload, Sample *sample) {
        const HeapAmount *amount = payload;

        sample->count = amount->n_samples;
        sample->value = amount->bytes;
        sample->max_value = amount->interval_bytes;
        return true;
}

static void on_sample(void *userdata, const Observation *observation) {
        blocks_add_stack(&((HeapRun *) userdata)->blocks, observation);
}

static void on_loss(void *userdata, uint64_t time_ns, LossEntry loss) {
        ((HeapRun *) userdata)->blocks.n_lost[loss.cause] += loss.count;
}

static void on_note(void *userdata, const struct record_note *note) {
        const struct record_heap *record = (const void *) note;
        HeapRun *run = userdata;

        blocks_add_record(&run->blocks, record);
        targets_take_record(run, record);
}

static void on_tick(void *userdata) {
        HeapRun *run = userdata;
        const Collector *collector = run->heap->collector;

        if (queue_length(&collector->pending) == 0)
                blocks_settle(&run->blocks, collector->previous_round_ns);
        targets_sweep(run);
}

static void run_delete_block(const HeapRun *run, const struct heap_block_key *key) {
        struct heap_bpf *bpf = run->heap->bpf;

        if (bpf_map_delete_elem(bpf_map__fd(bpf->maps.heap_blocks), key) == 0) {
                __sync_fetch_and_sub(&bpf->bss->heap_watches[run->stream].n_blocks, 1);
                __sync_fetch_and_sub(&bpf->bss->heap_n_blocks, 1);
        }
}

static void on_orphaned(void *userdata, uint32_t pid, uint64_t address) {
        const HeapRun *run = userdata;

        if (run->has_probes)
                run_delete_block(run, &(struct heap_block_key){ run->serial, pid, address });
}

static int run_add_process(HeapRun *run, uint32_t pid, Error *error) {
        int r = scope_add_process(&run->scope, pid, error);

        if (r >= 0 && tgkill((pid_t) pid, (pid_t) pid, 0) < 0 && errno == ESRCH)
                return error_set(error, ESRCH, "not-found",
                                 "%u is a thread, and a heap is its whole process's; give the ID of that", pid);
        return r;
}

static int run_decode(HeapRun *run, const Session *session, const msgpack_object *params, Error *error) {
        const msgpack_object *pids = value_get(params, "pids");
        uint64_t command = 0;
        int r = param_uint(params, "command", 1, INT32_MAX, &command, error);

        if (r < 0 || (r = param_bool(params, "preloaded", &run->is_preloaded, error)) < 0)
                return r;
        if (!command == !value_length(pids) || value_length(pids) > HEAP_PIDS_PER_RUN)
                return error_set(error, EINVAL, "bad-request", "give either \"command\", or 1 to %d \"pids\"",
                                 HEAP_PIDS_PER_RUN);
        if (command) {
                r = scope_add_command(&run->scope, (uint32_t) command, (uint32_t) session->caller_pid, error);
                array_push(&run->pids, run->scope.held_pid);
        }
        VALUE_FOREACH(item, pids) {
                uint32_t pid = (uint32_t) MIN(value_uint(item, 0), (uint64_t) INT32_MAX);

                array_push(&run->pids, pid);
                r = r ?: run_add_process(run, pid, error);
        }
        run->is_preloaded &= command && run->heap->library.path;
        return r;
}

static int run_open(Session *session, const msgpack_object *params, Error *error) {
        Heap *heap = session->shared;
        size_t n_own = 0;

        ARRAY_FOREACH(other, &heap->runs)
                n_own += (*other)->scope.access.owner == session->access.owner;
        if (session->access.owner != OWNER_ANY && (n_own >= HEAP_RUNS_PER_USER || heap->runs.n >= HEAP_RUNS_CROWDED))
                return error_set(error, EBUSY, "limit",
                                 "a user can have %d heap profiles at once, and all users %d; try later",
                                 HEAP_RUNS_PER_USER, HEAP_RUNS_CROWDED);

        HeapRun *run = session->state = memory_new(HeapRun, 1);
        *run = (HeapRun){
                heap, { session->access }, .warnings = profile_new(0), .plain_files = TABLE_INIT(FileIdentity, bool)
        };
        array_push(&heap->runs, run);
        session->costs[RESOURCE_MEASUREMENTS] = 1;
        return run_decode(run, session, params, error);
}

/* Forks, execs and exits are watched only while somebody needs them. */
static int heap_follow_processes(Heap *heap) {
        struct heap_bpf *bpf = heap->bpf;
        bool is_needed = false;

        ARRAY_FOREACH(run, &heap->runs)
                is_needed |= (*run)->stream && !(*run)->is_closed;
        if (!is_needed) {
                heap_bpf__detach(bpf);
                return 0;
        }
        bpf->links.on_fork = bpf->links.on_fork ?: bpf_program__attach(bpf->progs.on_fork);
        bpf->links.on_exec = bpf->links.on_exec ?: bpf_program__attach(bpf->progs.on_exec);
        bpf->links.on_exit = bpf->links.on_exit ?: bpf_program__attach(bpf->progs.on_exit);
        return bpf->links.on_fork && bpf->links.on_exec && bpf->links.on_exit ? 0 : -errno;
}

static int run_add_member(HeapRun *run, uint32_t pid, Error *error) {
        struct heap_bpf *bpf = run->heap->bpf;
        int fd = bpf_map__fd(bpf->maps.heap_members);
        struct heap_member member;

        if (bpf_map_lookup_elem(fd, &pid, &member) == 0 && member.serial != run->serial &&
            bpf->bss->heap_watches[member.stream].serial == member.serial)
                return error_set(error, EBUSY, "limit", "process %u is in another heap profile; end that first", pid);
        if (bpf_map_update_elem(fd, &pid, &(struct heap_member){ run->stream, run->serial }, BPF_ANY) < 0)
                return error_set(error, errno, "limit", "heap profiles follow %d processes; try later",
                                 HEAP_MEMBERS_MAX);

        /* It may have exited, unseen, since the request was checked; its ID must not be followed into other hands. */
        return scope_add_process(&run->scope, pid, error);
}

static int run_start(Session *session, Error *error) {
        static const EntryFormat format = { sizeof(HeapAmount), .export = export_amount };
        HeapRun *run = session->state;
        Heap *heap = run->heap;
        int r = collector_find_stream(heap->collector);

        if (r < 0)
                return error_set(error, r, "limit", "the daemon is recording all the events that it can; try later");
        run->stream = (uint32_t) r;
        run->serial = ++heap->last_serial;
        heap->bpf->bss->heap_watches[run->stream] = (struct heap_watch){ run->serial, run->scope.access.owner };
        blocks_init(&run->blocks, &heap->collector->timelines, on_orphaned, run);
        session->read_ns = clock_now_ns(CLOCK_BOOTTIME);
        timeline_init(&run->timeline, &heap->collector->timelines, &format, session->read_ns);
        collector_open_stream(heap->collector, run->stream,
                              &(Stream){ run, on_sample, on_loss, on_note, .tick = on_tick });

        if ((r = heap_follow_processes(heap)) < 0)
                return error_set(error, r, "unsupported", "cannot attach the BPF programs: %m");
        ARRAY_FOREACH(pid, &run->pids)
                if ((r = run_add_member(run, *pid, error)) < 0)
                        return r;
        scope_deinit(&run->scope);
        targets_start(run,
                      (PlacementShared){ heap->program, heap->resolver_fd, heap->library.path ? heap->library.fd : -1,
                                         heap->library.marker_offset, bpf_map__fd(heap->bpf->maps.heap_members),
                                         run->stream, run->scope.access, &run->plain_files });
        return 0;
}

static bool run_prepare(Session *session) {
        return ((HeapRun *) session->state)->n_first == 0;
}

static void run_warn_of_calls(HeapRun *run, uint64_t elapsed_ns) {
        const struct heap_watch *watch = &run->heap->bpf->bss->heap_watches[run->stream];
        uint64_t n_before = EXCHANGE(run->n_calls, watch->n_calls);
        uint64_t rate =
                (uint64_t) ((double) (run->n_calls - n_before) / ns_to_seconds(MAX(elapsed_ns, NS_PER_SEC / 2)));
        uint64_t percent = rate * run->heap->probe_cost_ns / (NS_PER_SEC / 100);

        if (percent >= HEAVY_PERCENT && !EXCHANGE(run->is_heavy, true)) {
                _cleanup_free_ char *message = string_format(
                        "at %" PRIu64 " allocations a second the probes are heavy: they take %" PRIu64 "%% of a core",
                        rate, percent);

                profile_warn(run->warnings, "heavy", message,
                             "keep the duration short, or start a dynamically linked program as the command");
        }
        if (watch->n_missed > run->n_calls / 100 + 100)
                profile_warn(run->warnings, "partial",
                             "the results of some allocators were not seen, so their bytes are missing",
                             "start the program as the command");
}

static Snapshot *run_read(Session *session, uint64_t now_ns) {
        HeapRun *run = session->state;
        _cleanup_(profile_copy_deinit) ProfileCopy copy;

        run_warn_of_calls(run, now_ns - session->read_ns);
        timeline_advance(&run->timeline, now_ns);
        blocks_settle(&run->blocks, now_ns);
        blocks_write(&run->blocks, &run->timeline, now_ns - 1);

        Snapshot *snapshot = snapshot_new(&run->timeline, (Range){ session->read_ns, now_ns });
        snapshot->is_one_span = true;
        timeline_trim(&run->timeline, now_ns);
        snapshot_set_event(snapshot, HEAP_EVENT_LIVE, HEAP_LIVE_NAME, "bytes",
                           (Event){ .period = HEAP_INTERVAL_BYTES, .is_gauge = true }, 0);
        snapshot_set_event(snapshot, HEAP_EVENT_ALLOCATED, HEAP_ALLOCATED_NAME, "bytes",
                           (Event){ .period = HEAP_INTERVAL_BYTES }, 0);
        profile_copy_init(&copy, snapshot->header, run->warnings);
        profile_copy_header(&copy);
        return snapshot;
}

/* Takes the run's entries out of the maps. Each key is deleted only once the next is known. */
static void run_clear_maps(const HeapRun *run) {
        int members = bpf_map__fd(run->heap->bpf->maps.heap_members),
            blocks = bpf_map__fd(run->heap->bpf->maps.heap_blocks);
        const struct heap_watch *watch = &run->heap->bpf->bss->heap_watches[run->stream];
        struct heap_block_key key, next_key;
        struct heap_member member;
        uint32_t pid, next_pid;

        for (int r = bpf_map_get_next_key(members, NULL, &next_pid), i = 0; r == 0 && i < HEAP_MEMBERS_MAX; i++) {
                pid = next_pid;
                r = bpf_map_get_next_key(members, &pid, &next_pid);
                if (bpf_map_lookup_elem(members, &pid, &member) == 0 && member.serial == run->serial)
                        bpf_map_delete_elem(members, &pid);
        }
        for (int r = bpf_map_get_next_key(blocks, NULL, &next_key), i = 0;
             r == 0 && watch->n_blocks > 0 && i < HEAP_PROBED_BLOCKS_MAX; i++) {
                key = next_key;
                r = bpf_map_get_next_key(blocks, &key, &next_key);
                if (key.serial == run->serial)
                        run_delete_block(run, &key);
        }
}

void heap_run_free_if_idle(HeapRun *run) {
        if (run->job.is_running || run->removal.is_running)
                return;
        array_remove_value(&run->heap->runs, run);
        uprobes_remove_later(&run->marker);
        table_deinit(&run->plain_files);
        scope_deinit(&run->scope);
        array_deinit(&run->pids);
        profile_free(run->warnings);
        free(run);
}

static void run_close(Session *session) {
        HeapRun *run = session->state;

        if (!run)
                return;
        run->is_closed = true;
        if (run->stream) {
                run->heap->bpf->bss->heap_watches[run->stream].serial = 0;
                targets_stop(run);
                heap_follow_processes(run->heap);
                run_clear_maps(run);
                collector_close_stream(run->heap->collector, run->stream);
                blocks_deinit(&run->blocks);
                timeline_deinit(&run->timeline);
        }
        heap_run_free_if_idle(run);
}

static void *heap_create(Collector *collector, const Config *config) {
        return memory_copy(&(Heap){ collector, config, .resolver_fd = -1 }, sizeof(Heap));
}

/* A job that hangs keeps what it has borrowed. */
static void heap_destroy(void *shared) {
        Heap *heap = shared;

        while (heap->runs.n > 0) {
                HeapRun *run = heap->runs.items[0];

                if (!job_wait(run->job.is_running ? &run->job : &run->removal, STOP_TIMEOUT_MSEC))
                        return;
        }
        heap_bpf__destroy(heap->bpf);
        heap_library_deinit(&heap->library);
        closep(&heap->resolver_fd);
        array_deinit(&heap->runs);
        free(heap);
}

static bool heap_needs_load(const void *shared) {
        return !((const Heap *) shared)->bpf;
}

static int heap_load(void *shared, Error *error) {
        Heap *heap = shared;
        _cleanup_close_ int resolver_fd = subprocess_open_program(NULL, error);

        if (resolver_fd < 0)
                return resolver_fd;

        _cleanup_(heap_bpf__destroyp) struct heap_bpf *bpf = heap_bpf__open();
        int r = bpf ? sampler_share_maps(heap->collector->sampler, bpf->obj, &bpf->rodata->settings) : -ENOMEM;
        if (r >= 0) {
                heap->program.is_multi = uprobes_prepare(bpf->progs.on_site);
                r = heap_bpf__load(bpf);
        }
        if (r < 0)
                return error_set(
                        error, r, "unsupported",
                        "the kernel refused the BPF programs for heap profiles (%m): it needs CONFIG_UPROBE_EVENTS; "
                        "run cpuprofd with CPUPROF_BPF_LOG=1 to see more");
        heap->program.fd = bpf_program__fd(bpf->progs.on_site);
        heap->probe_cost_ns = calibration_measure_ns(heap->program);
        heap->resolver_fd = TAKE_FD(resolver_fd);
        heap->bpf = TAKE_PTR(bpf);
        return 0;
}

int heap_provide_library(void *shared, const char **ret_path, Error *error) {
        Heap *heap = shared;
        int r = heap_library_provide(&heap->library, heap->config->socket, error);

        *ret_path = heap->library.path;
        return r;
}

const Instrument instrument_heap = {
        .create = heap_create,
        .destroy = heap_destroy,
        .open = run_open,
        .needs_load = heap_needs_load,
        .load = heap_load,
        .start = run_start,
        .prepare = run_prepare,
        .read = run_read,
        .close = run_close,
};
