#include "daemon/channel/channel.h"

#include <poll.h>
#include <sys/socket.h>

#define READ_BYTES (64 * KIB)

typedef struct PacketHeader {
        uint32_t type, size;
} PacketHeader;

typedef union DescriptorControl {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
} DescriptorControl;

static size_t padding_after(size_t size) {
        return -size % 8;
}

void channel_deinit(Channel *channel) {
        closep(&channel->fd);
        array_deinit(&channel->in);
        array_deinit(&channel->out);
        channel->n_taken = 0;
}

void channel_put(Channel *channel, uint32_t type, const void *head, size_t head_size, const void *tail,
                 size_t tail_size) {
        static const char zeroes[8];
        PacketHeader header = { type, (uint32_t) (head_size + tail_size) };

        array_append(&channel->out, &header, sizeof(header));
        array_append(&channel->out, head, head_size);
        array_append(&channel->out, tail, tail_size);
        array_append(&channel->out, zeroes, padding_after(header.size));
}

int channel_write(Channel *channel) {
        while (channel->out.n > 0) {
                ssize_t n = send(channel->fd, channel->out.items, channel->out.n, MSG_NOSIGNAL);

                if (n < 0 && errno != EINTR)
                        return -errno;
                if (n > 0)
                        array_remove(&channel->out, 0, (size_t) n);
        }
        return 0;
}

bool channel_is_readable(const Channel *channel) {
        return poll(&(struct pollfd){ .fd = channel->fd, .events = POLLIN }, 1, 0) > 0;
}

int channel_read(Channel *channel) {
        Bytes *in = &channel->in;
        ssize_t n;

        array_remove(in, 0, EXCHANGE(channel->n_taken, 0));
        array_reserve(in, READ_BYTES);
        do
                n = read(channel->fd, in->items + in->n, READ_BYTES);
        while (n < 0 && errno == EINTR);
        if (n <= 0)
                return n < 0 ? -errno : -EPIPE;

        in->n += (size_t) n;
        return 0;
}

int channel_take(Channel *channel, Packet *ret_packet) {
        size_t left = channel->in.n - channel->n_taken;
        PacketHeader header;

        if (left < sizeof(header))
                return 0;

        const char *start = channel->in.items + channel->n_taken;
        memcpy(&header, start, sizeof(header));
        if (header.size > PACKET_MAX_BYTES)
                return -EBADMSG;

        size_t size = sizeof(header) + header.size + padding_after(header.size);
        if (left < size)
                return 0;

        *ret_packet = (Packet){ header.type, header.size, start + sizeof(header) };
        channel->n_taken += size;
        return 1;
}

static struct msghdr descriptor_message(struct iovec *token, DescriptorControl *control) {
        return (struct msghdr){
                .msg_iov = token,
                .msg_iovlen = 1,
                .msg_control = control,
                .msg_controllen = sizeof(*control),
        };
}

int descriptor_send(int socket_fd, uint64_t token, int fd) {
        DescriptorControl control = { .space = {} };
        struct iovec part = { &token, sizeof(token) };
        struct msghdr message = descriptor_message(&part, &control);

        control.header = (struct cmsghdr){
                .cmsg_len = CMSG_LEN(sizeof(fd)),
                .cmsg_level = SOL_SOCKET,
                .cmsg_type = SCM_RIGHTS,
        };
        memcpy(control.space + CMSG_LEN(0), &fd, sizeof(fd));
        return sendmsg(socket_fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int descriptor_receive(int socket_fd, uint64_t token) {
        uint64_t received;

        while (recv(socket_fd, &received, sizeof(received), MSG_DONTWAIT | MSG_PEEK) > 0 && received <= token) {
                _cleanup_close_ int fd = -1;
                DescriptorControl control = { .space = {} };
                struct iovec part = { &received, sizeof(received) };
                struct msghdr message = descriptor_message(&part, &control);

                if (recvmsg(socket_fd, &message, MSG_DONTWAIT) <= 0)
                        break;
                if (message.msg_controllen >= CMSG_LEN(sizeof(fd)))
                        memcpy(&fd, control.space + CMSG_LEN(0), sizeof(fd));
                if (received == token && fd >= 0)
                        return TAKE_FD(fd);
        }
        return -EBADF;
}
