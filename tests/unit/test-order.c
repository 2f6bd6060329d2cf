/* The collector's ordering, on a stream of records that perf has recorded and named (see record-stream.sh). However it
 * is cut into rounds, and whenever the resolver answers, each sample must come once, with the program and the file that
 * perf gave it. The collector, the side-band queue and the process table are real; the kernel and the resolver are not.
 */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "daemon/collect/collector.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "tests/unit/dice.h"

#define N_CPUS 2
#define RING_BYTES MIB
/* No real process has such a PID, so /proc knows none of them. */
#define PID_BASE 5000000
/* A round finds records that came this long after it began. */
#define ROUND_NS (100 * NS_PER_USEC)

typedef struct Line {
        uint64_t time_ns, address, size;
        uint32_t cpu, pid, parent;
        char type[8], name[16], path[128];
        unsigned n_delivered;
} Line;

struct Space {
        pid_t pid;
        bool has_ended;
        ARRAY(const Line *) mappings;
};

typedef struct Submitted {
        PlaceId file; /* the position of its mapping's line */
        pid_t pid;
} Submitted;

/* The stand-ins for the kernel and the resolver are called without any context. */
static struct {
        ARRAY(Line) lines;
        Dice dice;
        uint64_t now_ns;
        size_t n_written, n_read; /* lines that are in the rings, and those that the BPF ring has given out */
        Collector *collector;
        QUEUE(Submitted) submitted;
        ARRAY(Space *) spaces;
        Table hints;
        ResolverHooks hooks;
        ResolverSynced *synced;
        size_t n_syncs, n_hints;
} world;

int __wrap_clock_gettime(clockid_t clock, struct timespec *ret);
int __wrap_clock_gettime(clockid_t clock, struct timespec *ret) {
        *ret = (struct timespec){ (time_t) (world.now_ns / NS_PER_SEC), (long) (world.now_ns % NS_PER_SEC) };
        return 0;
}

static bool is(const Line *line, const char *type) {
        return strcmp(line->type, type) == 0;
}

/* clang-format off */
int sampler_check_kernel(bool allow_unsafe, Error *error) { return 0; }
int sampler_new(uint64_t frequency, uint32_t hierarchy, MemoryPrograms memory, SamplerReader *reader, void *userdata, Sampler **ret_sampler, Error *error) { return 0; }
void sampler_free(Sampler *sampler) {}
uint32_t sampler_n_cpus(const Sampler *sampler) { return N_CPUS; }
int sampler_fd(const Sampler *sampler) { static int fd; return fd = fd ?: eventfd(0, 0); }
uint64_t sampler_counter(const Sampler *sampler, uint32_t index) { return 0; }
int sampler_follow_processes(Sampler *sampler, bool follow, Error *error) { return 0; }
int sampler_open_event(struct perf_event_attr *attr, pid_t pid, uint32_t cpu) { return -ENODEV; }
uint64_t sampler_timer_period(uint64_t period_ns) { return period_ns; }
int sampler_attach(Sampler *sampler, int event_fd, uint64_t period_ns) { return -ENODEV; }
const char *sampler_kernel_name(void *userdata, uint64_t address) { return ""; }
void resolver_free(Resolver *resolver) {}
void resolver_configure(Resolver *resolver, const Config *config) {}
void resolver_flush(Resolver *resolver) {}
int resolver_submit_variable(Resolver *resolver, Space *space, const struct record_task *task, uint64_t address) { return -ENOBUFS; }
void place_ref(Resolver *resolver, PlaceId place) {}
void place_unref(Resolver *resolver, PlaceId id) {}
void space_end(Space *space) { space->has_ended = true; }
/* clang-format on */

int sampler_hint(Sampler *sampler, pid_t pid, const struct process_hint *hint) {
        world.n_hints += !!hint;
        hint ? (void) table_put(&world.hints, &pid) : (void) table_remove(&world.hints, &pid);
        return 0;
}

static bool give_record(const Line *line) {
        struct record_task task = { .pid = line->pid, .tid = line->pid };
        struct record_header header = { is(line, "exec")   ? RECORD_EXEC
                                        : is(line, "exit") ? RECORD_EXIT
                                                           : RECORD_SAMPLE,
                                        line->cpu, line->time_ns };
        struct {
                struct record_sample head;
                struct record_user_stack user;
        } sample = { { header, task, (uint64_t) (line - world.lines.items), STREAM_WINDOW, sizeof(sample.user) },
                     { .registers[REGISTER_PC] = line->address } };

        if (is(line, "exec"))
                return collector_take_record(world.collector, &(struct record_exec){ header, task }.header);
        if (is(line, "exit"))
                return collector_take_record(world.collector, &(struct record_exit){ header, line->pid }.header);
        return !is(line, "sample") || collector_take_record(world.collector, &sample.head.header);
}

void sampler_read(Sampler *sampler) {
        while (world.n_read < world.n_written && give_record(&world.lines.items[world.n_read]))
                world.n_read++;
}

int resolver_new(sd_event *event, const Config *config, const char *bin_dir, const ResolverHooks *hooks,
                 Resolver **ret_resolver, Error *error) {
        world.hooks = *hooks;
        return 0;
}

Space *space_new(Resolver *resolver, pid_t pid, const Space *parent) {
        Space *space = memory_copy(&(Space){ pid }, sizeof(Space));

        if (parent)
                array_append(&space->mappings, parent->mappings.items, parent->mappings.n);
        array_push(&world.spaces, space);
        return space;
}

void space_map(Space *space, const MapEvent *event) {
        array_push(&space->mappings, &world.lines.items[event->offset]);
}

void space_free(Space *space) {
        if (!space)
                return;
        array_remove_value(&world.spaces, space);
        array_deinit(&space->mappings);
        free(space);
}

int resolver_submit(Resolver *resolver, Space *space, const struct record_task *task, uint64_t time_ns,
                    const struct record_user_stack *stack, size_t size_bytes) {
        Submitted submitted = { .pid = space->pid };

        if (queue_length(&world.submitted) > 0 && roll(&world.dice, 10) == 0)
                return -ENOBUFS;
        ARRAY_FOREACH(mapping, &space->mappings)
                if (stack->registers[REGISTER_PC] - (*mapping)->address < (*mapping)->size)
                        submitted.file = (PlaceId) (*mapping - world.lines.items);
        array_push(&world.submitted, submitted);
        return 0;
}

void resolver_sync(Resolver *resolver, bool with_names, unsigned detail, ResolverSynced *done, void *userdata) {
        world.synced = done;
        world.n_syncs++;
}

/* Its hints come late, as they do: in the kernel, the process may have gone. */
static void answer(size_t n) {
        for (; n > 0 && queue_length(&world.submitted) > 0; n--) {
                Submitted submitted = queue_pop(&world.submitted);

                ARRAY_FOREACH(space, &world.spaces)
                        if ((*space)->pid == submitted.pid && !(*space)->has_ended)
                                world.hooks.hint(world.collector, submitted.pid, &(struct process_hint){});
                world.hooks.unwound(world.collector, &(Unwound){ &submitted.file, 1 });
        }
        for (; queue_length(&world.submitted) == 0 && world.n_syncs > 0; world.n_syncs--)
                world.synced(world.collector, false);
}

static void write_sideband(const Line *line) {
        struct perf_event_mmap_page *ring = world.collector->timers.cpus[line->cpu].ring;
        char *record = (char *) ring + ring->data_offset + ring->data_head;
        const uint16_t size = 256;

        if (is(line, "fork"))
                *(PerfFork *) record =
                        (PerfFork){ { PERF_RECORD_FORK, 0, size }, line->pid, line->parent, line->pid, line->parent };
        else if (is(line, "comm")) {
                *(PerfComm *) record =
                        (PerfComm){ { PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, size }, line->pid, line->pid };
                strcpy(((PerfComm *) record)->comm, line->name);
        } else if (is(line, "mmap")) {
                *(PerfMmap *) record = (PerfMmap){ { PERF_RECORD_MMAP2, 0, size },
                                                   line->pid,
                                                   line->pid,
                                                   line->address,
                                                   line->size,
                                                   .offset = (uint64_t) (line - world.lines.items),
                                                   .inode = *line->path == '/' };
                strcpy(((PerfMmap *) record)->path, line->path);
        } else
                return;
        memcpy(record + size - sizeof(uint64_t), &line->time_ns, sizeof(uint64_t));
        ring->data_head += size;
}

static void on_sample(void *userdata, const Observation *observation) {
        const Pool *items = world.collector->timelines.store.items;
        StoredProcess process = stored_thread_process(items, observation->stack.thread);
        const PlaceId *file = pool_get(&items[ITEM_USER_STACK], observation->stack.user_stack);
        Line *line = &world.lines.items[observation->value];

        line->n_delivered++;
        assert_int_equal(process.pid, line->pid);
        assert_string_equal(process.name, line->name);
        assert_string_equal(world.lines.items[*file].path, line->path);
        assert_int_equal(observation->time_ns, line->time_ns);
}

static void on_loss(void *userdata, uint64_t time_ns, LossEntry loss) {
        fail_msg("%" PRIu64 " lost", loss.count);
}

static void on_synced(void *userdata) {
        Sync *sync = userdata;

        ARRAY_FOREACH(line, &world.lines)
                if (is(line, "sample") && line->time_ns < sync->time_ns)
                        assert_int_equal(line->n_delivered, 1);
        sync->userdata = NULL;
}

static void read_lines(void) {
        _cleanup_fclose_ FILE *file = fopen("tests/data/records.txt", "re");
        char text[256];

        assert_non_null(file);
        while (fgets(text, sizeof(text), file)) {
                uint64_t seconds, nanoseconds;
                Line line = {};
                int n;

                if (sscanf(text, "%" SCNu64 ".%" SCNu64 " %u %u %7s%n", &seconds, &nanoseconds, &line.cpu, &line.pid,
                           line.type, &n) < 5)
                        continue;
                if (is(&line, "mmap"))
                        sscanf(text + n, "%" SCNx64 " %" SCNx64 " %127s", &line.address, &line.size, line.path);
                else if (is(&line, "fork"))
                        sscanf(text + n, "%u", &line.parent);
                else
                        sscanf(text + n, "%15s %" SCNx64 " %127s", line.name, &line.address, line.path);
                line.time_ns = seconds * NS_PER_SEC + nanoseconds;
                line.pid += PID_BASE;
                line.parent += PID_BASE;
                array_push(&world.lines, line);
        }
        if (world.lines.n == 0)
                abort();
}

static void start_collector(sd_event *event) {
        const Config config = { .window_bytes = SIZE_MAX };
        Error error;

        assert_int_equal(collector_new(event, &config, &world.collector, &error), 0);

        Timers *timers = &world.collector->timers;
        timers->frequency = 99;
        timers->cpus = memory_new(CpuTimer, N_CPUS);
        for (uint32_t cpu = 0; cpu < N_CPUS; cpu++) {
                timers->cpus[cpu] = (CpuTimer){
                        -1, -1, mmap(NULL, RING_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                };
                timers->cpus[cpu].ring->data_offset = (uint64_t) getpagesize();
                array_push(&timers->online, cpu);
        }
        collector_open_stream(world.collector, STREAM_WINDOW, &(Stream){ .take = on_sample, .lose = on_loss });
}

/* Rounds are up to `longest_ns` apart. */
static void replay(uint64_t seed, uint32_t longest_ns) {
        _cleanup_(sd_event_unrefp) sd_event *event = NULL;
        size_t n_samples = 0;
        Sync sync = {};

        world = (__typeof__(world)){ .dice = { seed }, .hints = TABLE_INIT(pid_t, bool) };
        read_lines();
        world.now_ns = world.lines.items[0].time_ns - 1;
        assert_true(sd_event_new(&event) >= 0);
        start_collector(event);

        while (world.collector->round_ns <= world.lines.items[world.lines.n - 1].time_ns || world.collector->paused ||
               sync.userdata) {
                world.now_ns += 1 + roll(&world.dice, longest_ns);
                while (world.n_written < world.lines.n &&
                       world.lines.items[world.n_written].time_ns < world.now_ns + ROUND_NS)
                        write_sideband(&world.lines.items[world.n_written++]);
                if (!sync.userdata && roll(&world.dice, 4) == 0) {
                        sync = (Sync){ .done = on_synced, .userdata = &sync };
                        collector_sync(world.collector, &sync);
                }
                collector_run_round(world.collector);
                answer(roll(&world.dice, 20));
        }
        answer(SIZE_MAX);

        ARRAY_FOREACH(line, &world.lines) {
                assert_int_equal(line->n_delivered, is(line, "sample"));
                n_samples += line->n_delivered;
        }
        assert_true(n_samples >= 100);
        assert_int_equal(world.hints.n, 0);
        assert_int_equal(world.collector->processes.n_hints, 0);

        collector_free(world.collector);
        assert_int_equal(world.spaces.n, 0);
        array_deinit(&world.lines);
        array_deinit(&world.submitted);
        array_deinit(&world.spaces);
        table_deinit(&world.hints);
}

static void test_rounds_between_any_two_records(void **state) {
        for (uint64_t seed = 1; seed <= 50; seed++) {
                replay(seed, 50 * NS_PER_USEC);
                assert_true(world.n_hints > 0);
        }
}

static void test_rounds_longer_than_a_process_lives(void **state) {
        for (uint64_t seed = 1; seed <= 50; seed++)
                replay(seed, 20 * NS_PER_MSEC);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_rounds_between_any_two_records),
                cmocka_unit_test(test_rounds_longer_than_a_process_lives),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
