/* Framing. A stream is msgpack values with nothing between them, so finding where one ends means walking it. The walk
 * also enforces the limits: msgpack-c allocates for whatever length a header claims, so it only ever gets values that
 * are known to be whole. */
#pragma once

#include <msgpack.h>
#include <sys/types.h>

#include "proto/base/array.h"
#include "proto/base/macro.h"

#define WIRE_DEFAULT_SOCKET "/run/cpuprof/cpuprofd.sock"
#define WIRE_PROTOCOL_VERSION 1
#define WIRE_DEPTH_MAX 8
#define WIRE_REQUEST_MAX_BYTES (64 * KIB)
#define WIRE_REPLY_MAX_BYTES (256 * MIB)

/* How far the walk of one value has come. */
typedef struct WireScan {
        size_t offset;
        unsigned depth;
        uint64_t left[WIRE_DEPTH_MAX]; /* values still to come in each open container */
} WireScan;

typedef struct WireReader {
        size_t max_bytes;
        Bytes buffer;
        size_t start; /* of the value being walked */
        WireScan scan;
        msgpack_unpacked value;
} WireReader;

void wire_reader_init(WireReader *reader, size_t max_bytes);
void wire_reader_deinit(WireReader *reader);
/* One read(). Returns its count, 0 at the end of the stream, or -errno. */
ssize_t wire_reader_fill(WireReader *reader, int fd);
/* Returns 1 with a value, which holds until the reader's next call; 0 if more bytes are needed; or, for good, -EBADMSG
 * (not msgpack), -EMSGSIZE (too long) or -ELOOP (too deep). */
int wire_reader_next(WireReader *reader, const msgpack_object **ret_value);

/* Decodes bytes that hold exactly one value, with the same errors. The result points into `bytes`, and is released with
 * msgpack_unpacked_destroy(). */
int wire_decode(const void *bytes, size_t size, msgpack_unpacked *ret);
