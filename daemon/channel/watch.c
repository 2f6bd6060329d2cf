#include "daemon/channel/watch.h"

#include <fcntl.h>

#include "proto/base/file.h"

static int watch_on_io(sd_event_source *source, int fd, uint32_t events, void *userdata) {
        ChannelWatch *watch = userdata;
        Packet packet;
        int r;

        watch_flush(watch);
        r = channel_read(&watch->channel);
        if (r == -EAGAIN)
                return 0;
        while (r >= 0 && (r = channel_take(&watch->channel, &packet)) > 0)
                r = watch->hooks->packet(watch->userdata, &packet);

        if (r < 0)
                watch->hooks->disconnected(watch->userdata);
        watch->hooks->finished(watch->userdata);
        return 0;
}

static void watch_on_alarm(void *userdata) {
        ChannelWatch *watch = userdata;

        watch->hooks->alarm(watch->userdata);
        watch->hooks->finished(watch->userdata);
}

void watch_init(ChannelWatch *watch, sd_event *event, const WatchHooks *hooks, void *userdata) {
        *watch = (ChannelWatch){ .channel.fd = -1, .event = event, .hooks = hooks, .userdata = userdata };
        alarm_init(&watch->alarm, event, watch_on_alarm, watch);
}

void watch_deinit(ChannelWatch *watch) {
        watch_disconnect(watch);
        alarm_deinit(&watch->alarm);
}

int watch_connect(ChannelWatch *watch, int fd) {
        watch->channel.fd = fd;

        int r = fcntl(fd, F_SETFL, O_NONBLOCK) < 0
                        ? -errno
                        : sd_event_add_io(watch->event, &watch->io, fd, EPOLLIN, watch_on_io, watch);
        if (r < 0)
                watch_disconnect(watch);
        return r;
}

void watch_disconnect(ChannelWatch *watch) {
        watch->io = sd_event_source_disable_unref(watch->io);
        channel_deinit(&watch->channel);
}

/* A broken connection is noticed by reading. */
void watch_flush(ChannelWatch *watch) {
        if (watch->io)
                sd_event_source_set_io_events(watch->io,
                                              EPOLLIN | (channel_write(&watch->channel) == -EAGAIN ? EPOLLOUT : 0));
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
