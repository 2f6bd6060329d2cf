#include "daemon/keep/history/slice.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <zstd.h>

#include "proto/base/file.h"
#include "proto/base/memory.h"
#include "proto/wire/profile-codec.h"
#include "proto/wire/wire.h"

#define MAGIC "CPUPHIST"
#define BLOCK_BYTES 4096
#define COMPRESSION_LEVEL 3
#define SPANS_MAX 16
#define SAMPLES_MAX (UINT64_C(1) << 44)

/* Little-endian. The parts follow, each a zstd frame with a checksum. */
typedef struct Header {
        char magic[8];
        uint32_t version;
        uint32_t part_bytes[PARTS];
} Header;

DEFINE_CLEANUP(ZSTD_CCtx *, ZSTD_freeCCtx)

uint64_t slice_disk_bytes(uint64_t length_bytes) {
        return MAX((length_bytes + BLOCK_BYTES - 1) / BLOCK_BYTES, 1U) * BLOCK_BYTES;
}

static int append_part(Bytes *file, SlicePart part, const Profile *profile) {
        _cleanup_(ZSTD_freeCCtxp) ZSTD_CCtx *zstd = ZSTD_createCCtx();
        _cleanup_(packer_deinit) Packer packer = {};

        if (!zstd)
                memory_exhausted();
        profile_encode(profile, true, &packer);
        if (packer.bytes.n > SLICE_PART_MAX_BYTES)
                return -EFBIG;

        size_t room = ZSTD_compressBound(packer.bytes.n);
        array_reserve(file, room);
        ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
        ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, 1);
        size_t size = ZSTD_compress2(zstd, file->items + file->n, room, packer.bytes.items, packer.bytes.n);
        if (ZSTD_isError(size))
                return -ENOMEM;

        ((Header *) file->items)->part_bytes[part] = htole32((uint32_t) size);
        file->n += size;
        return 0;
}

int slice_encode(const Profile *full, const Profile *summary, Bytes *file) {
        /* Version 1 has one span. Slices that fit it are written so, and stay readable after a downgrade. */
        Header header = { .version = htole32(full->spans.n > 1 ? SLICE_VERSION : 1) };

        memcpy(header.magic, MAGIC, sizeof(header.magic));
        file->n = 0;
        array_append(file, &header, sizeof(header));
        return (summary ? append_part(file, PART_SUMMARY, summary) : 0) ?: append_part(file, PART_FULL, full);
}

int slice_write(int dir_fd, const SliceFile *slice, const Bytes *file) {
        char name[SLICE_NAME_MAX_BYTES];
        _cleanup_close_ int fd =
                openat(dir_fd, SLICE_UNFINISHED_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

        if (fd < 0)
                return -errno;

        int r = fd_write_all(fd, file->items, file->n);
        if (r >= 0 &&
            (fdatasync(fd) < 0 || renameat(dir_fd, SLICE_UNFINISHED_NAME, dir_fd, slice_name(slice, name)) < 0))
                r = -errno;
        if (r < 0) {
                unlinkat(dir_fd, SLICE_UNFINISHED_NAME, 0);
                return r;
        }

        /* The file is in place even if this fails, and to write it again would count its samples twice. */
        (void) fsync(dir_fd);
        return 0;
}

static int read_exactly(int fd, void *buffer, size_t size, size_t offset) {
        ssize_t n = pread(fd, buffer, size, (off_t) offset);

        return n < 0 ? -errno : (size_t) n == size ? 0 : -EBADMSG;
}

static int read_header(int fd, Header *ret) {
        struct stat status;

        if (fstat(fd, &status) < 0)
                return -errno;
        if (!S_ISREG(status.st_mode))
                return -EBADMSG;

        int r = read_exactly(fd, ret, sizeof(*ret), 0);
        if (r < 0)
                return r;
        if (memcmp(ret->magic, MAGIC, sizeof(ret->magic)) != 0)
                return -EBADMSG;
        if (le32toh(ret->version) == 0 || le32toh(ret->version) > SLICE_VERSION)
                return -EPROTONOSUPPORT;

        uint64_t size = sizeof(*ret);
        for (SlicePart part = 0; part < PARTS; part++) {
                ret->part_bytes[part] = le32toh(ret->part_bytes[part]);
                size += ret->part_bytes[part];
        }
        return size == (uint64_t) status.st_size ? 0 : -EBADMSG;
}

static int read_part(int dir_fd, const SliceFile *slice, SlicePart part, Bytes *plain) {
        char name[SLICE_NAME_MAX_BYTES];
        _cleanup_close_ int fd =
                openat(dir_fd, slice_name(slice, name), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        Header header = {};

        int r = fd < 0 ? -errno : read_header(fd, &header);
        if (r < 0)
                return r;
        if (header.part_bytes[PART_SUMMARY] == 0)
                part = PART_FULL;

        size_t size = header.part_bytes[part];
        if (size == 0 || size > SLICE_PART_MAX_BYTES)
                return -EBADMSG;

        _cleanup_free_ char *packed = memory_resize(NULL, size, 1);
        r = read_exactly(fd, packed, size, sizeof(header) + (part == PART_FULL ? header.part_bytes[PART_SUMMARY] : 0));
        if (r < 0)
                return r;

        /* zstd's two codes for an unknown size are above the limit too. */
        unsigned long long plain_size = ZSTD_getFrameContentSize(packed, size);
        if (plain_size > SLICE_PART_MAX_BYTES)
                return -EBADMSG;
        plain->n = 0;
        array_reserve(plain, plain_size);
        plain->n = plain_size;
        return ZSTD_decompress(plain->items, plain->n, packed, size) == plain->n ? 0 : -EBADMSG;
}

/* What is done with a slice later relies on these. */
static bool is_plausible(const Profile *profile, const SliceFile *slice) {
        uint64_t count = 0;

        if (profile->start_ns != slice->start_ns || profile->end_ns != slice->end_ns ||
            profile->spans.n > (slice->level == 0 ? SPANS_MAX : 1))
                return false;
        ARRAY_FOREACH(span, &profile->spans)
                if (span->start_ns < slice->start_ns || span->end_ns > slice->end_ns)
                        return false;
        ARRAY_FOREACH(sample, &profile->samples) {
                if (sample->time_ns < slice->start_ns || sample->time_ns >= slice->end_ns ||
                    sample->count > SAMPLES_MAX - count)
                        return false;
                count += sample->count;
        }
        return true;
}

int slice_read(int dir_fd, const SliceFile *slice, SlicePart part, Profile **ret_profile) {
        _cleanup_(profile_freep) Profile *profile = NULL;
        _cleanup_(array_cleanup) Bytes plain = {};
        msgpack_unpacked value;
        Error error;

        int r = read_part(dir_fd, slice, part, &plain);
        if (r < 0)
                return r;
        if (wire_decode(plain.items, plain.n, &value) < 0)
                return -EBADMSG;
        r = profile_decode_for_copying(&value.data, &profile, &error);
        msgpack_unpacked_destroy(&value);
        if (r < 0 || !is_plausible(profile, slice))
                return -EBADMSG;

        *ret_profile = TAKE_PTR(profile);
        return 0;
}

int slice_verify(int dir_fd, const SliceFile *slice) {
        _cleanup_(array_cleanup) Bytes plain = {};
        int r = read_part(dir_fd, slice, PART_SUMMARY, &plain);

        return r < 0 ? r : read_part(dir_fd, slice, PART_FULL, &plain);
}
