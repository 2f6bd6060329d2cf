#include "daemon/broker/partner.h"

#include <fcntl.h>
#include <poll.h>

#include "proto/base/file.h"

static int partner_on_io(sd_event_source *source, int fd, uint32_t events, void *userdata) {
        Partner *partner = userdata;
        Packet packet;
        int r;

        partner_flush(partner);
        r = channel_read(&partner->channel);
        if (r == -EAGAIN)
                return 0;
        while (r >= 0 && (r = channel_take(&partner->channel, &packet)) > 0)
                r = partner->hooks->packet(partner->userdata, &packet);

        if (r < 0)
                partner->hooks->hung_up(partner->userdata);
        partner->hooks->quiet(partner->userdata);
        return 0;
}

static void partner_on_alarm(void *userdata) {
        Partner *partner = userdata;

        partner->hooks->alarm(partner->userdata);
        partner->hooks->quiet(partner->userdata);
}

void partner_init(Partner *partner, sd_event *event, const PartnerHooks *hooks, void *userdata) {
        *partner = (Partner){ .channel.fd = -1, .event = event, .hooks = hooks, .userdata = userdata };
        alarm_init(&partner->alarm, event, partner_on_alarm, partner);
}

void partner_deinit(Partner *partner) {
        partner_disconnect(partner);
        alarm_deinit(&partner->alarm);
}

int partner_connect(Partner *partner, int fd) {
        int r;

        partner->channel.fd = fd;
        r = fcntl(fd, F_SETFL, O_NONBLOCK) < 0
                    ? -errno
                    : sd_event_add_io(partner->event, &partner->io, fd, EPOLLIN, partner_on_io, partner);
        if (r < 0)
                partner_disconnect(partner);
        return r;
}

void partner_disconnect(Partner *partner) {
        partner->io = sd_event_source_disable_unref(partner->io);
        channel_deinit(&partner->channel);
}

/* A broken connection is noticed by reading. */
void partner_flush(Partner *partner) {
        if (partner->io)
                sd_event_source_set_io_events(partner->io,
                                              EPOLLIN | (channel_write(&partner->channel) == -EAGAIN ? EPOLLOUT : 0));
}

bool partner_has_spoken(const Partner *partner) {
        return poll(&(struct pollfd){ .fd = partner->channel.fd, .events = POLLIN }, 1, 0) > 0;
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
