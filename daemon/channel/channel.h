/* Packets over a stream socket, buffered both ways. A packet is a type, a structure, and a tail of any size. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/base/array.h"
#include "proto/base/macro.h"

#define PACKET_MAX_BYTES (4 * MIB)

typedef struct Channel {
        int fd;
        Bytes in, out;
        size_t n_taken; /* from the start of `in` */
} Channel;

typedef struct Packet {
        uint32_t type;
        size_t size;
        const void *body; /* aligned to 8; it holds until the next channel_read() */
} Packet;

void channel_deinit(Channel *channel);

void channel_put(Channel *channel, uint32_t type, const void *head, size_t head_size, const void *tail,
                 size_t tail_size);
/* -EAGAIN if a socket that does not block took only a part. */
int channel_write(Channel *channel);

/* Whether there is something to read, or an end. */
bool channel_is_readable(const Channel *channel);
/* Reads once. -EPIPE at the end. */
int channel_read(Channel *channel);
/* 1 for a packet, 0 if it has not all come, or -EBADMSG. */
int channel_take(Channel *channel, Packet *ret_packet);

/* A descriptor with a number that tells it from others, over a socket that keeps messages apart. Neither blocks. */
int descriptor_send(int socket_fd, uint64_t token, int fd);
/* Closes those with earlier tokens, which nobody came for. */
int descriptor_receive(int socket_fd, uint64_t token);
