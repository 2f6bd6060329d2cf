#include "daemon/broker/opener/thread.h"

#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/socket.h>

#include "daemon/broker/opener/find.h"
#include "daemon/channel/channel.h"
#include "proto/base/clock.h"

#define ALIVE_MSEC 200

typedef struct Start {
        int requests_fd, files_fd;
        int error;
        sem_t done;
} Start;

typedef struct OpenerThread {
        Channel channel;
        int files_fd;
        Roots roots;
} OpenerThread;

static int thread_say_alive(OpenerThread *thread) {
        pid_t tid = gettid();

        channel_put(&thread->channel, RESULT_ALIVE, &tid, sizeof(tid), NULL, 0);
        return channel_write(&thread->channel);
}

/* Waiting for the child to take descriptors is not to be mistaken for a file system that hangs. */
static Reason thread_send_file(OpenerThread *thread, const Found *found, uint64_t token) {
        char path[48];
        int r;

        snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", found->fd);
        _cleanup_close_ int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0)
                return REASON_FILE_UNREADABLE;

        while ((r = descriptor_send(thread->files_fd, token, fd)) == -EAGAIN && thread_say_alive(thread) >= 0)
                poll(&(struct pollfd){ .fd = thread->files_fd, .events = POLLOUT }, 1, ALIVE_MSEC);
        return r < 0 ? REASON_FILE_UNREADABLE : REASON_NONE;
}

static int thread_handle(OpenerThread *thread, const Packet *packet) {
        static Reason (*const finders[REQUEST_MAX])(Search *) = {
                [REQUEST_MAPPED_FILE] = find_mapped_file,
                [REQUEST_VDSO] = find_vdso,
                [REQUEST_DEBUG_FILE] = find_debug_file,
                [REQUEST_PERF_MAP] = find_perf_map,
        };
        const Request *request = packet->body;
        Search search = {
                .roots = &thread->roots,
                .request = request,
                .text = (const char *) (request + 1),
                .text_size = packet->size - sizeof(*request),
                .found = FOUND_NONE,
                .candidate = "",
                .result = { .token = request->token, .checked_ns = clock_now_ns(CLOCK_REALTIME) },
        };
        Result *result = &search.result;

        result->failure = finders[packet->type](&search);
        result->stamp = found_stamp(&search.found);
        result->mtime_ns = timespec_ns(search.found.status.st_mtim);
        result->owner = search.found.status.st_uid;
        result->reader = search.found.reader;
        if (!result->failure && !request_knows(request, result->stamp)) {
                result->failure = thread_send_file(thread, &search.found, request->token);
                result->sent = !result->failure;
        }
        found_deinit(&search.found);

        channel_put(&thread->channel, RESULT_DONE, result, sizeof(*result), search.candidate,
                    strlen(search.candidate) + 1);
        return channel_write(&thread->channel);
}

static void thread_serve(OpenerThread *thread) {
        struct pollfd readable = { .fd = thread->channel.fd, .events = POLLIN };
        Packet packet;

        for (int r = thread_say_alive(thread); r >= 0;) {
                if (channel_take(&thread->channel, &packet) > 0)
                        r = thread_handle(thread, &packet);
                else if (poll(&readable, 1, roots_expire(&thread->roots)) > 0)
                        r = channel_read(&thread->channel);
        }
}

/* Leaves this thread with a table of its own, in which are only the standard three and these two. */
static int descriptors_unshare(unsigned a, unsigned b) {
        unsigned low = MIN(a, b), high = MAX(a, b);

        if (close_range(high + 1, ~0U, CLOSE_RANGE_UNSHARE) < 0)
                return -errno;
        close_range(low + 1, high - 1, 0);
        close_range(STDERR_FILENO + 1, low - 1, 0);
        return 0;
}

static void *thread_main(void *userdata) {
        Start *start = userdata;
        OpenerThread thread = { .channel.fd = start->requests_fd, .files_fd = start->files_fd };
        int r = start->error = descriptors_unshare(start->requests_fd, start->files_fd);

        sem_post(&start->done);
        if (r < 0)
                return NULL;

        pthread_setname_np(pthread_self(), "cpuprof-open");
        roots_init(&thread.roots);
        thread_serve(&thread);
        roots_deinit(&thread.roots);
        channel_deinit(&thread.channel);
        return NULL;
}

int opener_thread_start(int files_fd, pthread_t *ret_thread) {
        sigset_t all, before;
        int pair[2], r;

        if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
                return -errno;

        _cleanup_close_ int ours = pair[0], theirs = pair[1];
        Start start = { .requests_fd = theirs, .files_fd = files_fd };

        sem_init(&start.done, 0, 0);
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before);
        r = -pthread_create(ret_thread, NULL, thread_main, &start);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
        if (r < 0)
                return r;

        while (sem_wait(&start.done) < 0)
                ;
        if (start.error < 0) {
                pthread_join(*ret_thread, NULL);
                return start.error;
        }
        return TAKE_FD(ours);
}
