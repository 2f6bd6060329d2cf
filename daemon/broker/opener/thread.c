#include "daemon/broker/opener/thread.h"

#include <poll.h>
#include <sys/prctl.h>

#include "daemon/broker/opener/find.h"
#include "proto/base/clock.h"

#define ALIVE_MSEC 200

static int thread_send_heartbeat(OpenerThread *thread) {
        pid_t tid = gettid();

        channel_put(&thread->channel, RESULT_ALIVE, &tid, sizeof(tid), NULL, 0);
        return channel_write(&thread->channel);
}

/* Waiting for the child to take descriptors is not to be mistaken for a file system that hangs. */
static Reason thread_send_file(OpenerThread *thread, const Found *found, uint64_t token) {
        _cleanup_close_ int fd = found_open(found);
        int r;

        if (fd < 0)
                return REASON_FILE_UNREADABLE;

        while ((r = descriptor_send(thread->files_fd, token, fd)) == -EAGAIN && thread_send_heartbeat(thread) >= 0)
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
        const OpenRequest *request = packet->body;
        Search search = {
                .roots = &thread->roots,
                .request = request,
                .text = (const char *) (request + 1),
                .text_size = packet->size - sizeof(*request),
                .found = FOUND_NONE,
                .candidate = "",
                .result = { .token = request->token, .checked_ns = clock_now_ns(CLOCK_REALTIME) },
        };
        OpenResult *result = &search.result;

        result->failure = finders[packet->type](&search);
        result->identity = found_identity(&search.found);
        result->mtime_ns = timespec_ns(search.found.status.st_mtim);
        result->owner = search.found.status.st_uid;
        result->reader = search.found.reader;
        if (!result->failure && !request_knows(request, result->identity)) {
                result->failure = thread_send_file(thread, &search.found, request->token);
                result->sent = !result->failure;
        }
        found_deinit(&search.found);

        channel_put(&thread->channel, RESULT_DONE, result, sizeof(*result), search.candidate,
                    strlen(search.candidate) + 1);
        return channel_write(&thread->channel);
}

/* Leaves this thread with a table of its own, which has only the standard three descriptors and the thread's. */
static int thread_unshare_descriptors(const OpenerThread *thread) {
        int last = MAX(thread->job.event_fd, MAX(thread->channel.fd, thread->files_fd));

        if (close_range(last + 1, ~0U, CLOSE_RANGE_UNSHARE) < 0)
                return -errno;
        for (int fd = STDERR_FILENO + 1; fd < last; fd++)
                if (fd != thread->job.event_fd && fd != thread->channel.fd && fd != thread->files_fd)
                        close_range(fd, fd, 0);
        return 0;
}

void opener_thread_run(void *userdata) {
        OpenerThread *thread = userdata;
        struct pollfd readable = { .fd = thread->channel.fd, .events = POLLIN };
        Packet packet;

        if (thread_unshare_descriptors(thread) < 0)
                return;

        prctl(PR_SET_NAME, "cpuprof-open");
        roots_init(&thread->roots);
        for (int r = thread_send_heartbeat(thread); r >= 0;) {
                if (channel_take(&thread->channel, &packet) > 0)
                        r = thread_handle(thread, &packet);
                else if (poll(&readable, 1, roots_expire(&thread->roots)) > 0)
                        r = channel_read(&thread->channel);
        }
        roots_deinit(&thread->roots);
}
