#include "proto/wire/wire.h"

/* What follows the type bytes 0xc0 to 0xdf. */
static const struct {
        uint8_t length_bytes; /* a big-endian length */
        uint8_t fixed_bytes;  /* then this many bytes */
        uint8_t values;       /* the length counts groups of this many values; if 0, bytes */
} formats[32] = {
        [0x04] = { 1, 0, 0 },  [0x05] = { 2, 0, 0 }, [0x06] = { 4, 0, 0 },                       /* bin */
        [0x07] = { 1, 1, 0 },  [0x08] = { 2, 1, 0 }, [0x09] = { 4, 1, 0 },                       /* ext */
        [0x0a] = { 0, 4, 0 },  [0x0b] = { 0, 8, 0 },                                             /* float */
        [0x0c] = { 0, 1, 0 },  [0x0d] = { 0, 2, 0 }, [0x0e] = { 0, 4, 0 }, [0x0f] = { 0, 8, 0 }, /* uint */
        [0x10] = { 0, 1, 0 },  [0x11] = { 0, 2, 0 }, [0x12] = { 0, 4, 0 }, [0x13] = { 0, 8, 0 }, /* int */
        [0x14] = { 0, 2, 0 },  [0x15] = { 0, 3, 0 }, [0x16] = { 0, 5, 0 }, [0x17] = { 0, 9, 0 }, /* fixext */
        [0x18] = { 0, 17, 0 }, [0x19] = { 1, 0, 0 }, [0x1a] = { 2, 0, 0 }, [0x1b] = { 4, 0, 0 }, /* fixext 16, str */
        [0x1c] = { 2, 0, 1 },  [0x1d] = { 4, 0, 1 }, [0x1e] = { 2, 0, 2 }, [0x1f] = { 4, 0, 2 }, /* array, map */
};

/* The size of the item at `bytes`, and the number of values that it contains. Returns 0 if its header is cut short. */
static int item_measure(const uint8_t *bytes, size_t size, uint64_t *ret_size, uint64_t *ret_values) {
        uint8_t type = bytes[0];
        uint64_t length = 0;

        *ret_size = 1;
        *ret_values = 0;
        if (type < 0x80 || type >= 0xe0)
                return 1;
        if (type == 0xc1)
                return -EBADMSG;

        if (type < 0xa0)
                *ret_values = (uint64_t) (type & 0x0f) * (type < 0x90 ? 2 : 1);
        else if (type < 0xc0)
                *ret_size += type & 0x1f;
        else {
                __auto_type format = formats[type - 0xc0];

                if (size <= format.length_bytes)
                        return 0;
                for (size_t i = 1; i <= format.length_bytes; i++)
                        length = length << 8 | bytes[i];
                *ret_size += format.length_bytes + format.fixed_bytes + (format.values ? 0 : length);
                *ret_values = length * format.values;
        }
        return 1;
}

/* Returns 1 when scan->offset is the end of the value. */
static int scan_advance(WireScan *scan, const char *bytes, size_t size, size_t max_bytes) {
        while (scan->offset < size) {
                uint64_t item_size, values;
                int r;

                r = item_measure((const uint8_t *) bytes + scan->offset, size - scan->offset, &item_size, &values);
                if (r <= 0)
                        return r;
                if (scan->offset + item_size + values > max_bytes)
                        return -EMSGSIZE;
                if (scan->offset + item_size > size)
                        return 0;
                scan->offset += item_size;

                if (values > 0) {
                        if (scan->depth == WIRE_DEPTH_MAX)
                                return -ELOOP;
                        scan->left[scan->depth++] = values;
                        continue;
                }
                while (scan->depth > 0 && --scan->left[scan->depth - 1] == 0)
                        scan->depth--;
                if (scan->depth == 0)
                        return 1;
        }
        return 0;
}

static int unpack_whole(const char *bytes, size_t size, msgpack_unpacked *value) {
        size_t offset = 0;

        return msgpack_unpack_next(value, bytes, size, &offset) == MSGPACK_UNPACK_SUCCESS ? 0 : -EBADMSG;
}

int wire_decode(const void *bytes, size_t size, msgpack_unpacked *ret) {
        WireScan scan = {};
        int r;

        msgpack_unpacked_init(ret);
        r = scan_advance(&scan, bytes, size, WIRE_REPLY_MAX_BYTES);
        if (r < 0)
                return r;
        if (r == 0 || scan.offset != size)
                return -EBADMSG;
        return unpack_whole(bytes, size, ret);
}

void wire_reader_init(WireReader *reader, size_t max_bytes) {
        *reader = (WireReader){ .max_bytes = max_bytes };
}

void wire_reader_deinit(WireReader *reader) {
        msgpack_unpacked_destroy(&reader->value);
        array_deinit(&reader->buffer);
}

static void reader_forget_value(WireReader *reader) {
        msgpack_unpacked_destroy(&reader->value);
        if (reader->start > 0 && reader->start == reader->buffer.n) {
                array_deinit(&reader->buffer);
                reader->start = 0;
        }
}

ssize_t wire_reader_fill(WireReader *reader, int fd) {
        Bytes *buffer = &reader->buffer;
        ssize_t n;

        reader_forget_value(reader);
        array_remove(buffer, 0, EXCHANGE(reader->start, 0));
        array_reserve(buffer, 4 * KIB);
        n = read(fd, buffer->items + buffer->n, buffer->allocated - buffer->n);
        if (n < 0)
                return -errno;
        buffer->n += (size_t) n;
        return n;
}

int wire_reader_next(WireReader *reader, const msgpack_object **ret_value) {
        int r;

        reader_forget_value(reader);
        if (reader->buffer.n == 0)
                return 0;

        const char *bytes = reader->buffer.items + reader->start;
        r = scan_advance(&reader->scan, bytes, reader->buffer.n - reader->start, reader->max_bytes);
        if (r <= 0)
                return r;
        r = unpack_whole(bytes, reader->scan.offset, &reader->value);
        if (r < 0)
                return r;

        reader->start += reader->scan.offset;
        reader->scan = (WireScan){};
        *ret_value = &reader->value.data;
        return 1;
}
