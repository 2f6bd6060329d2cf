#include "daemon/broker/reader.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "bpf/runtimes/signatures.h"
#include "daemon/broker/state.h"
#include "daemon/broker/target.h"
#include "proto/base/log.h"

#define STALL_NS (500 * NS_PER_MSEC)
#define EXIT_WAIT_MSEC 1000

/* Root is bound only by the totals. */
#define TARGETS_MAX 8192
#define TARGETS_PER_USER_MAX 1024
#define THREADS_MAX 64
#define STALLS_PER_USER_MAX 2
/* A user's reads may keep the child waiting for one part in this many of the time, after a burst. */
#define TIME_PARTS 4
#define TIME_BURST_NS NS_PER_SEC
#define ROUND_TRIP_NS (10 * NS_PER_USEC)

/* The next round comes after this part of a process's age. */
#define HURRY_PARTS 32
#define HURRY_MIN_NS (20 * NS_PER_MSEC)
#define HURRY_MAX_NS NS_PER_SEC

typedef struct Admitted {
        Target target;
        bool is_in_use; /* by a thread, which then frees it if it is forgotten */
        bool is_forgotten;
} Admitted;

typedef struct ReaderUser {
        unsigned n_targets, n_in_use;
        uint64_t spent_until_ns;
} ReaderUser;

typedef struct ReaderThread {
        Job job;
        ReaderShared *shared;
        pid_t tid;
        uint32_t pid;             /* that it reads */
        uint64_t token, since_ns; /* of the request at hand; the time is 0 between requests */
} ReaderThread;

/* The lock is never held across what can block. */
struct ReaderShared {
        pthread_mutex_t lock;
        int fd;
        Table admitted; /* a Space's ID → Admitted * */
        Table users;    /* uid_t → ReaderUser */
        ReaderThread *current;
        ARRAY(ReaderThread *) threads; /* only for the event loop */
};

static void mutex_unlock(pthread_mutex_t **mutex) {
        pthread_mutex_unlock(*mutex);
}

#define LOCK_SCOPE(shared) \
        _cleanup_(mutex_unlock) pthread_mutex_t *locked_ = (pthread_mutex_lock(&(shared)->lock), &(shared)->lock)

static void answer_send(const ReaderShared *shared, const void *answer, size_t n_blocks) {
        send(shared->fd, answer, offsetof(MemoryAnswer, blocks) + n_blocks * MEMORY_BLOCK_BYTES,
             MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void outcome_send(const ReaderShared *shared, uint64_t token, MemoryOutcome outcome) {
        answer_send(shared, (uint64_t[]){ token, outcome, 0 }, 0);
}

static ReaderUser *admitted_user(ReaderShared *shared, const Admitted *admitted) {
        return table_put(&shared->users, &admitted->target.task.uid);
}

static void admitted_release(ReaderShared *shared, Admitted *admitted) {
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);

        if (admitted->is_in_use || !admitted->is_forgotten)
                return;
        admitted_user(shared, admitted)->n_targets--;
        TABLE_REMOVE_EACH(ReaderUser, user, &shared->users, user->n_targets == 0 && user->spent_until_ns < now_ns)
                continue;
        target_deinit(&admitted->target);
        free(admitted);
}

static uint64_t usage_cpu_ns(const struct rusage *usage) {
        return (uint64_t) (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * NS_PER_SEC +
               (uint64_t) (usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * NS_PER_USEC;
}

/* Returns the time that it took. Waiting for a CPU is not the user's doing, so that counts only if the thread slept. */
static uint64_t target_read_timed(Target *target, const MemoryRequest *request, MemoryAnswer *answer) {
        uint64_t start_ns = clock_now_ns(CLOCK_MONOTONIC);
        struct rusage before, after;

        getrusage(RUSAGE_THREAD, &before);
        target_read(target, request, answer);
        getrusage(RUSAGE_THREAD, &after);
        return after.ru_nvcsw == before.ru_nvcsw ? usage_cpu_ns(&after) - usage_cpu_ns(&before)
                                                 : clock_now_ns(CLOCK_MONOTONIC) - start_ns;
}

/* One that is in use already is being read by a thread that hangs. */
static Admitted *thread_begin(ReaderThread *thread, const MemoryRequest *request) {
        ReaderShared *shared = thread->shared;
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
        LOCK_SCOPE(shared);
        Admitted **slot = table_get(&shared->admitted, &request->process), *admitted = slot ? *slot : NULL;
        ReaderUser *user = admitted ? admitted_user(shared, admitted) : NULL;

        if (!admitted || admitted->is_in_use || user->spent_until_ns > now_ns + TIME_PARTS * TIME_BURST_NS ||
            (user->n_in_use >= STALLS_PER_USER_MAX && admitted->target.task.uid != 0)) {
                outcome_send(shared, request->token, MEMORY_REFUSED);
                return NULL;
        }
        admitted->is_in_use = true;
        user->n_in_use++;
        thread->pid = admitted->target.task.pid;
        thread->token = request->token;
        thread->since_ns = now_ns;
        return admitted;
}

/* Returns false if another thread has taken this one's place. */
static bool thread_end(ReaderThread *thread, Admitted *admitted, uint64_t spent_ns) {
        ReaderShared *shared = thread->shared;
        LOCK_SCOPE(shared);
        ReaderUser *user = admitted_user(shared, admitted);

        user->spent_until_ns =
                MAX(user->spent_until_ns, thread->since_ns) + TIME_PARTS * (MIN(spent_ns, STALL_NS) + ROUND_TRIP_NS);
        thread->since_ns = 0;
        user->n_in_use--;
        admitted->is_in_use = false;
        admitted_release(shared, admitted);
        return shared->current == thread;
}

static void thread_introduce(ReaderThread *thread) {
        LOCK_SCOPE(thread->shared);

        prctl(PR_SET_NAME, "cpuprof-read");
        thread->tid = gettid();
}

static void thread_run(void *userdata) {
        _cleanup_free_ MemoryAnswer *answer = memory_new(MemoryAnswer, 1);
        ReaderThread *thread = userdata;
        MemoryRequest request = {};
        ssize_t size;

        thread_introduce(thread);
        while ((size = recv(thread->shared->fd, &request, sizeof(request), 0)) > 0 || (size < 0 && errno == EINTR)) {
                Admitted *admitted =
                        size > 0 && request.n_blocks <= MEMORY_BATCH_BLOCKS ? thread_begin(thread, &request) : NULL;
                if (!admitted)
                        continue;

                memset(answer, 0, offsetof(MemoryAnswer, blocks[request.n_blocks]));
                answer->token = request.token;
                if (!thread_end(thread, admitted, target_read_timed(&admitted->target, &request, answer)))
                        break;
                answer_send(thread->shared, answer, answer->outcome == MEMORY_GRANTED ? request.n_blocks : 0);
        }
}

static void thread_on_ended(void *userdata) {
        _cleanup_free_ ReaderThread *thread = userdata;
        LOCK_SCOPE(thread->shared);

        array_remove_value(&thread->shared->threads, thread);
        if (thread->shared->current == thread)
                thread->shared->current = NULL;
}

/* It is started late, so that it has only the privileges that the daemon keeps. */
static bool shared_has_thread(ReaderShared *shared, sd_event *event) {
        if (shared->current || shared->threads.n >= THREADS_MAX)
                return shared->current;

        shared->current = memory_new(ReaderThread, 1);
        *shared->current = (ReaderThread){ { thread_run, thread_on_ended, shared->current }, shared };
        if (job_start(&shared->current->job, event) < 0)
                free(TAKE_PTR(shared->current));
        else
                array_push(&shared->threads, shared->current);
        return shared->current;
}

static void reader_on_watchdog(void *userdata) {
        Resolver *resolver = userdata;
        ReaderShared *shared = resolver->reader.shared;
        LOCK_SCOPE(shared);
        const ReaderThread *thread = shared->current;
        uint64_t token;

        if (thread && thread->since_ns && clock_now_ns(CLOCK_MONOTONIC) - thread->since_ns >= STALL_NS &&
            !thread_is_runnable(thread->tid)) {
                log_warning("the memory of process %u has not been read in time, and is set aside", thread->pid);
                outcome_send(shared, thread->token, MEMORY_REFUSED);
                shared->current = NULL;
        }
        if (!shared_has_thread(shared, resolver->event) && recv(shared->fd, &token, sizeof(token), MSG_DONTWAIT) > 0)
                outcome_send(shared, token, MEMORY_REFUSED);
        if (resolver->stacks.n_sent > 0)
                alarm_set_after(&resolver->reader.watchdog, STALL_NS / 2);
}

void reader_watch(Reader *reader) {
        if (reader->shared->threads.n > 0 && !alarm_is_set(&reader->watchdog))
                alarm_set_after(&reader->watchdog, STALL_NS);
}

bool reader_is_running(const Reader *reader) {
        LOCK_SCOPE(reader->shared);
        const ReaderThread *thread = reader->shared->current;

        return thread && (!thread->tid || thread_is_runnable(thread->tid));
}

static uint64_t layout_vdso_address(const Layout *layout) {
        ARRAY_FOREACH(mapping, &layout->mappings)
                if (mapping->source && mapping->source->is_vdso)
                        return mapping->start;
        return 0;
}

static MemoryOutcome shared_admit(ReaderShared *shared, Space *space, const struct record_task *task,
                                  const MemoryClaim *claim) {
        if (space->is_admitted)
                return MEMORY_GRANTED;
        if (space->ended || claim->runtime >= RUNTIME_COUNT || !runtime_signatures[claim->runtime])
                return MEMORY_GONE;
        if (shared->admitted.n >= TARGETS_MAX)
                return MEMORY_REFUSED;

        ReaderUser *user = table_put(&shared->users, &task->uid);
        if (user->n_targets >= TARGETS_PER_USER_MAX && task->uid != 0)
                return MEMORY_REFUSED;

        Target target = { *task,
                          runtime_signatures[claim->runtime],
                          claim->signature,
                          layout_vdso_address(space->layout),
                          .dir_fd = -1,
                          .memory_fd = -1 };
        *(Admitted **) table_put(&shared->admitted, &space->id) = memory_copy(&(Admitted){ target }, sizeof(Admitted));
        user->n_targets++;
        space->is_admitted = true;
        return MEMORY_GRANTED;
}

void reader_admit(Resolver *resolver, Space *space, const struct record_task *task, const MemoryClaim *claim) {
        ReaderShared *shared = resolver->reader.shared;
        LOCK_SCOPE(shared);

        outcome_send(shared, claim->token,
                     shared_has_thread(shared, resolver->event) ? shared_admit(shared, space, task, claim)
                                                                : MEMORY_REFUSED);
}

void reader_forget(Reader *reader, const Space *space) {
        LOCK_SCOPE(reader->shared);
        Admitted *admitted = *(Admitted **) table_get(&reader->shared->admitted, &space->id);

        table_remove(&reader->shared->admitted, &space->id);
        admitted->is_forgotten = true;
        admitted_release(reader->shared, admitted);
}

void reader_hurry(Reader *reader, const struct record_task *task) {
        uint64_t delay_ns =
                CLAMP((clock_now_ns(CLOCK_BOOTTIME) - task->start_ns) / HURRY_PARTS, HURRY_MIN_NS, HURRY_MAX_NS);
        uint64_t due_ns = clock_now_ns(CLOCK_MONOTONIC) + delay_ns;

        if (alarm_is_set(&reader->next_round) && reader->next_round_ns <= due_ns)
                return;
        reader->next_round_ns = due_ns;
        alarm_set(&reader->next_round, due_ns, delay_ns / 4);
}

static void reader_on_next_round(void *userdata) {
        const ResolverHooks *hooks = userdata;

        if (hooks->collect)
                hooks->collect(hooks->userdata);
}

void reader_init(Resolver *resolver) {
        Reader *reader = &resolver->reader;
        int pair[2] = { -1, -1 };

        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair);
        *reader = (Reader){ memory_new(ReaderShared, 1), pair[1] };
        *reader->shared = (ReaderShared){ PTHREAD_MUTEX_INITIALIZER, pair[0], TABLE_INIT(uint64_t, Admitted *),
                                          TABLE_INIT(uid_t, ReaderUser) };
        alarm_init(&reader->watchdog, resolver->event, reader_on_watchdog, resolver);
        alarm_init(&reader->next_round, resolver->event, reader_on_next_round, &resolver->hooks);
}

void reader_deinit(Reader *reader) {
        ReaderShared *shared = reader->shared;

        alarm_deinit(&reader->watchdog);
        alarm_deinit(&reader->next_round);
        closep(&reader->child_fd);
        shutdown(shared->fd, SHUT_RDWR);
        while (shared->threads.n > 0)
                if (!job_wait(&shared->threads.items[0]->job, EXIT_WAIT_MSEC))
                        return;

        array_deinit(&shared->threads);
        closep(&shared->fd);
        table_deinit(&shared->admitted);
        table_deinit(&shared->users);
        free(shared);
}
