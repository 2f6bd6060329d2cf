#include "daemon/resolve/worker.h"

#include <fcntl.h>
#include <poll.h>

#include "proto/base/file.h"

static int worker_on_io(sd_event_source *source, int fd, uint32_t events, void *userdata) {
        Worker *worker = userdata;
        Packet packet;
        int r;

        worker_flush(worker);
        r = channel_read(&worker->channel);
        if (r == -EAGAIN)
                return 0;
        while (r >= 0 && (r = channel_take(&worker->channel, &packet)) > 0)
                r = worker->hooks->packet(worker->userdata, &packet);

        if (r < 0)
                worker->hooks->hung_up(worker->userdata);
        worker->hooks->quiet(worker->userdata);
        return 0;
}

static void worker_on_alarm(void *userdata) {
        Worker *worker = userdata;

        worker->hooks->alarm(worker->userdata);
        worker->hooks->quiet(worker->userdata);
}

void worker_init(Worker *worker, sd_event *event, const WorkerHooks *hooks, void *userdata) {
        *worker = (Worker){ .channel.fd = -1, .event = event, .hooks = hooks, .userdata = userdata };
        alarm_init(&worker->alarm, event, worker_on_alarm, worker);
}

void worker_deinit(Worker *worker) {
        worker_disconnect(worker);
        alarm_deinit(&worker->alarm);
}

int worker_connect(Worker *worker, int fd) {
        int r;

        worker->channel.fd = fd;
        r = fcntl(fd, F_SETFL, O_NONBLOCK) < 0
                    ? -errno
                    : sd_event_add_io(worker->event, &worker->io, fd, EPOLLIN, worker_on_io, worker);
        if (r < 0)
                worker_disconnect(worker);
        return r;
}

void worker_disconnect(Worker *worker) {
        worker->io = sd_event_source_disable_unref(worker->io);
        channel_deinit(&worker->channel);
}

/* A broken connection is noticed by reading. */
void worker_flush(Worker *worker) {
        if (worker->io)
                sd_event_source_set_io_events(worker->io,
                                              EPOLLIN | (channel_write(&worker->channel) == -EAGAIN ? EPOLLOUT : 0));
}

bool worker_has_spoken(const Worker *worker) {
        return poll(&(struct pollfd){ .fd = worker->channel.fd, .events = POLLIN }, 1, 0) > 0;
}

bool thread_is_runnable(pid_t tid) {
        _cleanup_free_ char *text = NULL;
        char path[48];

        snprintf(path, sizeof(path), "/proc/%d/task/%d/stat", tid, tid);
        if (file_read(AT_FDCWD, path, 4 * KIB, &text, NULL) < 0)
                return false;

        const char *name_end = strrchr(text, ')');
        return name_end && strncmp(name_end, ") R", 3) == 0;
}
