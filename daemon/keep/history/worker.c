#include "daemon/keep/history/worker.h"

#include <malloc.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "proto/base/macro.h"

static void *thread_main(void *userdata) {
        Worker *worker = userdata;

        worker->run(worker->userdata);
        /* A job can need many times what the daemon otherwise holds, in pieces that free() alone would keep. */
        malloc_trim(0);
        eventfd_write(worker->event_fd, 1);
        return NULL;
}

static void finish(Worker *worker) {
        eventfd_t count;

        if (eventfd_read(worker->event_fd, &count) < 0)
                return;
        pthread_join(worker->thread, NULL);
        worker->busy = false;
        worker->done(worker->userdata);
}

static int on_finished(sd_event_source *source, int fd, uint32_t events, void *userdata) {
        finish(userdata);
        return 0;
}

int worker_init(Worker *worker, sd_event *event, WorkerStep *run, WorkerStep *done, void *userdata) {
        _cleanup_close_ int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

        *worker = (Worker){ run, done, userdata };

        int r = fd < 0 ? -errno : sd_event_add_io(event, &worker->source, fd, EPOLLIN, on_finished, worker);
        if (r < 0)
                return r;
        worker->event_fd = TAKE_FD(fd);
        return sd_event_source_set_io_fd_own(worker->source, true);
}

void worker_deinit(Worker *worker) {
        if (EXCHANGE(worker->busy, false))
                pthread_join(worker->thread, NULL);
        worker->source = sd_event_source_disable_unref(worker->source);
}

int worker_start(Worker *worker) {
        int r = pthread_create(&worker->thread, NULL, thread_main, worker);

        worker->busy = r == 0;
        return -r;
}

void worker_wait(Worker *worker, int timeout_msec) {
        struct pollfd finished = { .fd = worker->event_fd, .events = POLLIN };

        if (!worker->busy)
                return;
        while (poll(&finished, 1, timeout_msec) < 0 && errno == EINTR)
                continue;
        finish(worker);
}
