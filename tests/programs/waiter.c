/* Waits in known ways: waiter MODE [NUMBER]. Each mode prints what it measured itself, as lines of "NAME NUMBER", so
 * that a busy machine changes no verdict. Times are nanoseconds. */
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

#define MSEC 1000
#define THREADS_MAX 2000
#define TIMED(sum, call)                     \
        do {                                 \
                long long start_ = now_ns(); \
                call;                        \
                (sum) += now_ns() - start_;  \
        } while (0)

typedef struct Helper {
        pthread_t thread;
        void (*run)(void);
        atomic_int tid;
} Helper;

pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER, index_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t inheriting_lock, robust_lock;
pthread_rwlock_t cache_lock = PTHREAD_RWLOCK_INITIALIZER;
pthread_cond_t queue_filled = PTHREAD_COND_INITIALIZER;
sem_t tickets;
pthread_barrier_t meeting;

static Helper helpers[THREADS_MAX];
static int n_helpers;
static atomic_llong waited;
static atomic_bool done;
static long number;

static long long now_ns(void) {
        struct timespec now;

        clock_gettime(CLOCK_MONOTONIC, &now);
        return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void report(const char *name, long long value) {
        printf("%s %lld\n", name, value);
        fflush(stdout);
}

static char proc_letter(int tid, const char *name, const char *format) {
        char path[64], letter;

        snprintf(path, sizeof(path), "/proc/%d/%s", tid, name);

        FILE *file = fopen(path, "r");
        if (!file || fscanf(file, format, &letter) != 1)
                abort();
        fclose(file);
        return letter;
}

/* The state is S a little too soon. `syscall` says "running" until the thread has left the CPU. */
static void await_sleep(int tid) {
        while (proc_letter(tid, "stat", "%*d %*s %c") != 'S' || proc_letter(tid, "syscall", "%c") == 'r')
                usleep(200);
}

static void *helper_main(void *argument) {
        Helper *helper = argument;

        helper->tid = gettid();
        helper->run();
        return NULL;
}

static Helper *start(void (*run)(void)) {
        Helper *helper = &helpers[n_helpers++];

        *helper = (Helper){ .run = run };
        if (pthread_create(&helper->thread, NULL, helper_main, helper) != 0)
                abort();
        return helper;
}

/* Returns the thread's ID once it is asleep. */
static int start_waiter(void (*run)(void)) {
        Helper *helper = start(run);

        while (!helper->tid)
                usleep(100);
        await_sleep(helper->tid);
        return helper->tid;
}

DISTINCT static void join_all(void) {
        while (n_helpers > 0)
                pthread_join(helpers[--n_helpers].thread, NULL);
}

static void mutex_init(pthread_mutex_t *mutex, int (*set)(pthread_mutexattr_t *, int), int value) {
        pthread_mutexattr_t attributes;

        pthread_mutexattr_init(&attributes);
        set(&attributes, value);
        pthread_mutex_init(mutex, &attributes);
}

/* convoy: a queue behind one long hold, where the last waker is mostly innocent. */

static pthread_mutex_t *lock = &table_lock;

DISTINCT static void polite(void) {
        TIMED(waited, pthread_mutex_lock(lock));
        pthread_mutex_unlock(lock);
}

DISTINCT static void hog(void (*queue_up)(void), long n, int hold_msec) {
        pthread_mutex_lock(lock);
        for (long i = 0; i < n; i++)
                start_waiter(queue_up);
        usleep(hold_msec * MSEC);
        pthread_mutex_unlock(lock);
}

DISTINCT static void sleeper(void) {
        pthread_mutex_lock(&index_lock);
        while (!done)
                pthread_cond_wait(&queue_filled, &index_lock);
        pthread_mutex_unlock(&index_lock);
}

DISTINCT static void wake_sleepers(void) {
        pthread_mutex_lock(&index_lock);
        done = true;
        pthread_mutex_unlock(&index_lock);
        pthread_cond_broadcast(&queue_filled);
}

static void convoy(void) {
        start_waiter(sleeper);
        hog(polite, number, 700);
        wake_sleepers();
        join_all();
        report("waited", waited);
}

/* relay: one wait that spans two holds. */

static long long handed_over_ns, released_ns;

DISTINCT static void second_holder(void) {
        pthread_mutex_lock(lock);
        usleep(100 * MSEC);
        released_ns = now_ns();
        pthread_mutex_unlock(lock);
}

DISTINCT static void first_holder(void) {
        pthread_mutex_lock(lock);
        start_waiter(second_holder);
        start_waiter(polite);
        usleep(200 * MSEC);
        handed_over_ns = now_ns();
        pthread_mutex_unlock(lock);
}

static void relay(void) {
        first_holder();
        join_all();
        report("waited", waited);
        report("second", released_ns - handed_over_ns);
}

/* kinds: one wait of each. */

DISTINCT static void on_inheriting(void) {
        polite();
}

DISTINCT static void on_robust(void) {
        polite();
}

DISTINCT static void on_heap(void) {
        polite();
}

DISTINCT static void on_read(void) {
        pthread_rwlock_rdlock(&cache_lock);
        pthread_rwlock_unlock(&cache_lock);
}

DISTINCT static void on_write(void) {
        pthread_rwlock_wrlock(&cache_lock);
        pthread_rwlock_unlock(&cache_lock);
}

DISTINCT static void writer(void) {
        pthread_rwlock_wrlock(&cache_lock);
        start_waiter(on_read);
        start_waiter(on_write);
        usleep(30 * MSEC);
        pthread_rwlock_unlock(&cache_lock);
}

DISTINCT static void on_semaphore(void) {
        sem_wait(&tickets);
}

DISTINCT static void on_barrier(void) {
        pthread_barrier_wait(&meeting);
}

/* Several times, as a kernel may fail to report a timer's wake-up. */
DISTINCT static void impatient(void) {
        for (int i = 0; i < 8; i++) {
                struct timespec until;

                clock_gettime(CLOCK_REALTIME, &until);
                until.tv_nsec += 35000000;
                until.tv_sec += until.tv_nsec / 1000000000;
                until.tv_nsec %= 1000000000;
                if (pthread_mutex_timedlock(&table_lock, &until) != ETIMEDOUT)
                        abort();
        }
}

static void kinds(void) {
        static pthread_mutex_t *on_the_heap;

        mutex_init(lock = &inheriting_lock, pthread_mutexattr_setprotocol, PTHREAD_PRIO_INHERIT);
        hog(on_inheriting, 1, 30);
        join_all();
        mutex_init(lock = &robust_lock, pthread_mutexattr_setrobust, PTHREAD_MUTEX_ROBUST);
        hog(on_robust, 1, 30);
        join_all();
        lock = on_the_heap = calloc(1, sizeof(*lock));
        hog(on_heap, 1, 30);
        writer();
        join_all();

        sem_init(&tickets, 0, 0);
        pthread_barrier_init(&meeting, NULL, 2);
        start_waiter(on_semaphore);
        start_waiter(on_barrier);
        start_waiter(sleeper);
        sem_post(&tickets);
        pthread_barrier_wait(&meeting);
        wake_sleepers();
        join_all();

        pthread_mutex_lock(&table_lock);
        start(impatient);
        join_all();
        report("heap", (long long) on_the_heap);
}

/* shared: a convoy of processes, each with the lock at an address of its own. */

DISTINCT static void other_process(int fd, int n) {
        for (int i = 0; i <= n; i++)
                lock = mmap(NULL, sizeof(*lock), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        polite();
        _exit(0);
}

DISTINCT static void shared_hog(int fd) {
        pthread_mutex_lock(lock);
        for (int i = 0, pid; i < 3; i++)
                if ((pid = fork()) == 0)
                        other_process(fd, i);
                else
                        await_sleep(pid);
        usleep(500 * MSEC);
        pthread_mutex_unlock(lock);
}

static void shared(void) {
        int fd = memfd_create("lock", 0);

        if (ftruncate(fd, sizeof(*lock)) < 0)
                abort();
        lock = mmap(NULL, sizeof(*lock), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        mutex_init(lock, pthread_mutexattr_setpshared, PTHREAD_PROCESS_SHARED);
        shared_hog(fd);
        while (wait(NULL) > 0)
                continue;
        report("holder", getpid());
}

/* deadlock: of two threads, among NUMBER that rest. It lasts until the process is killed. */

DISTINCT static void index_first(void) {
        pthread_mutex_lock(&index_lock);
        pthread_mutex_lock(&table_lock);
}

DISTINCT static void table_first(void) {
        pthread_mutex_lock(&table_lock);
        report("index_first", start_waiter(index_first));
        report("table_first", gettid());
        pthread_mutex_lock(&index_lock);
}

static void deadlock(void) {
        sem_init(&tickets, 0, 0);
        for (long i = 0; i < number; i++)
                start(on_semaphore);
        for (long i = 0; i < number; i++) {
                while (!helpers[i].tid)
                        usleep(100);
                await_sleep(helpers[i].tid);
        }
        table_first();
}

/* naps: sleeps of known lengths, and one that another thread ends. */

static int ping[2], pong[2];

static long n_sleeps(void) {
        struct rusage usage;

        getrusage(RUSAGE_THREAD, &usage);
        return usage.ru_nvcsw;
}

/* By the kernel's count, as a thread that is preempted on its way to sleep may find the time already up. */
DISTINCT static void short_naps(void) {
        for (long end = n_sleeps() + 20; n_sleeps() < end;)
                usleep(10 * MSEC);
}

DISTINCT static void long_nap(void) {
        usleep(400 * MSEC);
}

DISTINCT static void reader(void) {
        if (read(ping[0], &(char){ 0 }, 1) != 1)
                abort();
}

DISTINCT static void feeder(void) {
        if (write(ping[1], "", 1) != 1)
                abort();
}

static void naps(void) {
        long long short_ns = 0, long_ns = 0;

        if (pipe(ping) < 0)
                abort();
        start_waiter(reader);
        TIMED(short_ns, short_naps());
        TIMED(long_ns, long_nap());
        feeder();
        join_all();
        report("short_naps", short_ns);
        report("long_nap", long_ns);
}

/* storm: NUMBER round trips between two threads, with one long sleep among them. */

static void echo(void) {
        for (char byte; read(ping[0], &byte, 1) == 1 && write(pong[1], &byte, 1) == 1;)
                continue;
}

DISTINCT static void round_trips(long n) {
        for (char byte = 0; n > 0 && write(ping[1], &byte, 1) == 1 && read(pong[0], &byte, 1) == 1;)
                n--;
}

static void storm(void) {
        long long long_ns = 0, all_ns = 0;
        double cpu_seconds = thread_seconds();

        if (pipe(ping) < 0 || pipe(pong) < 0)
                abort();
        TIMED(all_ns, start(echo); round_trips(number / 2); TIMED(long_ns, long_nap()); round_trips(number / 2));
        report("off_cpu", all_ns - (long long) ((thread_seconds() - cpu_seconds) * 1e9));
        report("long_nap", long_ns);
        close(ping[1]);
        join_all();
}

/* hammer: four threads take one mutex NUMBER times each. They are bound to CPUs in turn, as they hardly contend while
 * the scheduler has them on one. */

DISTINCT static void hammer_on(void) {
        static atomic_int n_started;
        cpu_set_t cpus = { 0 };

        CPU_SET(n_started++ % sysconf(_SC_NPROCESSORS_ONLN), &cpus);
        sched_setaffinity(0, sizeof(cpus), &cpus);
        for (long i = 0; i < number; i++) {
                pthread_mutex_lock(&table_lock);
                for (int j = 0; j < 2000; j++)
                        __asm__ volatile("");
                pthread_mutex_unlock(&table_lock);
                for (int j = 0; j < 2000; j++)
                        __asm__ volatile("");
        }
}

static void hammer(void) {
        long long all_ns = 0;
        struct rusage usage;

        TIMED(all_ns, for (int i = 0; i < 4; i++) start(hammer_on); join_all());
        getrusage(RUSAGE_SELF, &usage);
        report("blocked", usage.ru_nvcsw);
        report("elapsed", all_ns);
}

/* mappings: contention for the kernel's lock on the address space, until stdin ends. */

DISTINCT static void populate(void) {
        while (!done)
                munmap(mmap(NULL, 32 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0),
                       32 << 20);
}

static void mappings(void) {
        start(populate);
        start(populate);
        while (getchar() != EOF)
                continue;
        done = true;
        join_all();
}

/* objects: in the current folder, a thread on each sort of lock, file and socket, which a child process holds or serves
 * until stdin ends. It needs an IPC namespace of its own, or leaves a semaphore behind when it is killed. */

static struct {
        sem_t semaphore;
        atomic_int futex, has_begun;
} * between;
static int semaphore_set, tcp_listener, tcp_client, tcp_server, unix_client, fifo;

static int checked(long result) {
        if (result < 0)
                abort();
        return (int) result;
}

static int lock_record(void) {
        int fd = checked(open("records", O_RDWR | O_CREAT, 0600));

        checked(fcntl(fd, F_SETLKW, &(struct flock){ .l_type = F_WRLCK, .l_start = 8, .l_len = 8 }));
        return fd;
}

static int lock_file(void) {
        int fd = checked(open("whole", O_RDWR | O_CREAT, 0600));

        checked(flock(fd, LOCK_EX));
        return fd;
}

static void await_byte(int fd) {
        checked(read(fd, &(char){ 0 }, 1));
}

#define WAITER(name, call)                \
        DISTINCT static void name(void) { \
                checked(call);            \
        }

WAITER(on_flock, lock_file())
WAITER(on_record, lock_record())
WAITER(on_system_v, semop(semaphore_set, &(struct sembuf){ 1, -1 }, 1))
WAITER(on_shared_semaphore, sem_wait(&between->semaphore))
WAITER(on_shared_futex, syscall(SYS_futex, &between->futex, FUTEX_WAIT, 0, NULL))
WAITER(on_fifo, read(fifo, &(char){ 0 }, 1))
WAITER(on_reply, recv(tcp_client, &(char){ 0 }, 1, 0))
WAITER(on_unix_reply, poll(&(struct pollfd){ unix_client, POLLIN }, 1, -1))
WAITER(on_request, recv(tcp_server, &(char){ 0 }, 1, 0))
WAITER(on_accept, accept(tcp_listener, NULL, NULL))

DISTINCT static void on_events(void) {
        int fd = checked(epoll_create1(0));

        checked(epoll_ctl(fd, EPOLL_CTL_ADD, unix_client, &(struct epoll_event){ EPOLLIN }));
        checked(epoll_wait(fd, &(struct epoll_event){ 0 }, 1, -1));
}

/* As PostgreSQL calls it. */
WAITER(ProcSleep, (on_events(), 0))

static int socket_to(const void *address, socklen_t size, bool listens) {
        int fd = checked(socket(((const struct sockaddr *) address)->sa_family, SOCK_STREAM, 0));

        checked(listens ? bind(fd, address, size) ?: listen(fd, 1) : connect(fd, address, size));
        return fd;
}

DISTINCT static void serve(const struct sockaddr_un *address) {
        int whole = lock_file(), records = lock_record(), listener = socket_to(address, sizeof(*address), true);

        between->has_begun = true;

        int client = checked(accept(listener, NULL, NULL));
        await_byte(ping[0]);
        checked(flock(whole, LOCK_UN));
        checked(fcntl(records, F_SETLK, &(struct flock){ .l_type = F_UNLCK }));
        checked(semop(semaphore_set, &(struct sembuf){ 1, 1 }, 1));
        checked(sem_post(&between->semaphore));
        checked(syscall(SYS_futex, &between->futex, FUTEX_WAKE, 1));
        for (int i = 0, fds[] = { client, fifo, tcp_server, tcp_client }; i < 4; i++)
                checked(write(fds[i], "", 1));
        _exit(0);
}

static void objects(void) {
        static void (*const waiters[])(void) = { on_flock,        on_record, on_system_v, on_shared_semaphore,
                                                 on_shared_futex, on_fifo,   on_reply,    on_unix_reply,
                                                 on_request,      on_accept, on_events,   ProcSleep,
                                                 sleeper };
        struct sockaddr_in tcp = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
        struct sockaddr_un local = { AF_UNIX, "service" };

        between = mmap(NULL, sizeof(*between), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        checked(sem_init(&between->semaphore, true, 0) ?: pipe(ping) ?: mkfifo("fifo", 0600));
        semaphore_set = checked(semget(IPC_PRIVATE, 2, 0600));
        fifo = checked(open("fifo", O_RDWR));
        tcp_listener = socket_to(&tcp, sizeof(tcp), true);
        checked(getsockname(tcp_listener, (struct sockaddr *) &tcp, &(socklen_t){ sizeof(tcp) }));
        tcp_client = socket_to(&tcp, sizeof(tcp), false);
        tcp_server = checked(accept(tcp_listener, NULL, NULL));

        int server = checked(fork());
        if (server == 0) {
                close(ping[1]);
                serve(&local);
        }
        while (!between->has_begun)
                usleep(100);
        unix_client = socket_to(&local, sizeof(local), false);
        for (size_t i = 0; i < sizeof(waiters) / sizeof(*waiters); i++)
                start_waiter(waiters[i]);
        report("port", ntohs(tcp.sin_port));
        report("server", server);

        await_byte(STDIN_FILENO);
        close(ping[1]);
        socket_to(&tcp, sizeof(tcp), false);
        wake_sleepers();
        join_all();
        checked(wait(NULL));
}

int main(int argc, char **argv) {
        static const struct {
                const char *name;
                void (*run)(void);
        } modes[] = {
                { "convoy", convoy },     { "relay", relay },     { "kinds", kinds }, { "shared", shared },
                { "deadlock", deadlock }, { "naps", naps },       { "storm", storm }, { "hammer", hammer },
                { "mappings", mappings }, { "objects", objects },
        };

        number = argc > 2 ? atol(argv[2]) : 0;
        for (size_t i = 0; argc > 1 && i < sizeof(modes) / sizeof(*modes); i++)
                if (strcmp(argv[1], modes[i].name) == 0)
                        return modes[i].run(), 0;
        return 2;
}
