#include "proto/wire/archive.h"

#include <endian.h>
#include <fcntl.h>
#include <zstd.h>
#ifndef __clang_analyzer__ /* it finds a null pointer in there that cannot be */
#define XXH_INLINE_ALL
#endif
#include <xxhash.h>

#include "proto/base/memory.h"
#include "proto/model/memory-events.h"
#include "proto/model/profile-select.h"
#include "proto/wire/profile-codec.h"
#include "proto/wire/wire.h"

#define MAGIC "CPUPROF\n"
#define MAGIC_BYTES 8
#define COMPRESSION_LEVEL 6

/* On disk, numbers are little-endian. */
typedef struct FileHeader {
        char magic[MAGIC_BYTES];
        uint32_t version;
} FileHeader;

/* The header has its own checksum, so that a damaged size is not mistaken for a file that was cut short. */
typedef struct PartHeader {
        uint32_t kind, packed_size, unpacked_size, payload_checksum, header_checksum;
} PartHeader;

enum {
        PART_INFO = 1,
        PART_PROFILE = 2,
        PART_END = 3,
        PART_MEMORY = 4
};

typedef struct Part {
        PartHeader header; /* in this machine's byte order */
        const char *payload;
} Part;

typedef struct Reader {
        const char *name, *bytes;
        size_t size;
        ARRAY(Part) parts;
        ArchiveInfo info;
        Profile *profile;
} Reader;

/* From this machine's byte order to the file's, or back. */
static PartHeader header_swap(PartHeader header) {
        return (PartHeader){ htole32(header.kind), htole32(header.packed_size), htole32(header.unpacked_size),
                             htole32(header.payload_checksum), htole32(header.header_checksum) };
}

static uint32_t header_checksum(PartHeader header) {
        PartHeader stored = header_swap(header);

        return XXH32(&stored, offsetof(PartHeader, header_checksum), 0);
}

static void append_part(Bytes *bytes, uint32_t kind, const Bytes *content) {
        size_t room = ZSTD_compressBound(content->n), size = 0;
        _cleanup_free_ char *payload = memory_resize(NULL, room, 1);

        if (content->n > 0)
                size = ZSTD_compress(payload, room, content->items, content->n, COMPRESSION_LEVEL);
        if (ZSTD_isError(size))
                memory_exhausted();

        PartHeader header = { kind, (uint32_t) size, (uint32_t) content->n, XXH32(payload, size, 0) };
        header.header_checksum = header_checksum(header);
        header = header_swap(header);
        array_append(bytes, (const char *) &header, sizeof(header));
        array_append(bytes, payload, size);
}

void archive_begin(Bytes *bytes, const char *command) {
        FileHeader header = { .version = htole32(ARCHIVE_VERSION) };
        _cleanup_(packer_deinit) Packer info = {};

        memcpy(header.magic, MAGIC, MAGIC_BYTES);
        array_append(bytes, (const char *) &header, sizeof(header));

        pack_map_begin(&info);
        pack_string(pack_key(&info, "writer"), "cpuprof " CPUPROF_VERSION);
        pack_string(pack_key(&info, "command"), command ?: "");
        pack_map_end(&info);
        append_part(bytes, PART_INFO, &info.bytes);
}

/* The samples from `first` to just before `end`. The piece that has the first sample also has the timeline. */
static void add_piece(Bytes *bytes, const Profile *profile, size_t first, size_t end, size_t part_max_bytes) {
        _cleanup_(profile_freep) Profile *piece = profile_new(profile->detail);
        Profile view = *profile;

        view.samples.items += first;
        view.samples.n = end - first;
        if (first > 0)
                view.cpus.n = view.spans.n = view.process_totals.n = 0;
        profile_add(piece, &view, &(Query){ .step_ns = 1 });
        archive_add_split(bytes, piece, part_max_bytes);
}

void archive_add_split(Bytes *bytes, const Profile *profile, size_t part_max_bytes) {
        _cleanup_(packer_deinit) Packer packer = {};
        size_t n = profile->samples.n;

        profile_encode(profile, false, &packer);
        if (packer.bytes.n <= part_max_bytes || n < 2) {
                append_part(bytes, memory_event_of(profile, 1) < MEMORY_EVENTS ? PART_MEMORY : PART_PROFILE,
                            &packer.bytes);
                return;
        }
        array_deinit(&packer.bytes);
        add_piece(bytes, profile, 0, n / 2, part_max_bytes);
        add_piece(bytes, profile, n / 2, n, part_max_bytes);
}

void archive_add(Bytes *bytes, const Profile *profile) {
        archive_add_split(bytes, profile, ARCHIVE_PART_MAX_BYTES);
}

void archive_end(Bytes *bytes) {
        append_part(bytes, PART_END, &(Bytes){});
}

static int check_header(const char *bytes, size_t size, const char *name, Error *error) {
        static const struct {
                const char *magic, *what;
        } others[] = {
                { "PERFILE2",
                  "a perf.data file, not a cpuprof profile; open it with 'perf report', or record again with 'cpuprof record'" },
                { "\x1f\x8b",
                  "compressed with gzip; unpack it with gunzip first, or if it is an export for pprof, open it with pprof" },
                { "\x28\xb5\x2f\xfd", "compressed with zstd; unpack it with unzstd first" },
                { "\xfd\x37zXZ", "compressed with xz; unpack it with unxz first" },
                { "BZh", "compressed with bzip2; unpack it with bunzip2 first" },
                { "\x04\x22\x4d\x18", "compressed with lz4; unpack it with unlz4 first" },
                { "PK\x03\x04", "a zip archive; unpack it with unzip first" },
                { "CPUPHIST", "a slice of history, which only the daemon reads; ask it with --since and --until" },
                { "{",
                  "JSON, not a cpuprof profile; exports cannot be read back, so save with 'cpuprof dump -o FILE.cpuprof'" },
                { "<", "HTML or SVG, not a cpuprof profile; open it in a browser" },
        };
        FileHeader header;

        if (size == 0)
                return error_set(error, EBADMSG, "truncated", "%s is empty, not a cpuprof profile", name);
        for (size_t i = 0; i < ELEMENTSOF(others); i++)
                if (size >= strlen(others[i].magic) && memcmp(bytes, others[i].magic, strlen(others[i].magic)) == 0)
                        return error_set(error, EBADMSG, "not-a-profile", "%s is %s", name, others[i].what);
        if (memcmp(bytes, MAGIC, MIN(size, (size_t) MAGIC_BYTES)) != 0)
                return error_set(error, EBADMSG, "not-a-profile",
                                 "%s is not a cpuprof profile; 'cpuprof record' and 'cpuprof dump -o FILE.cpuprof' "
                                 "make those",
                                 name);
        if (size < sizeof(header))
                return error_set(error, EBADMSG, "truncated", "%s is truncated: it ends inside its header", name);

        memcpy(&header, bytes, sizeof(header));
        if (header.version == 0)
                return error_set(error, EBADMSG, "corrupt", "%s is corrupt: there is no format version 0", name);
        if (le32toh(header.version) > ARCHIVE_VERSION)
                return error_set(error, EPROTONOSUPPORT, "later-version",
                                 "%s is in format version %u, from a later cpuprof; this one reads up to version %d, "
                                 "so upgrade it",
                                 name, le32toh(header.version), ARCHIVE_VERSION);
        return 0;
}

static int reader_corrupt(const Reader *reader, const char *place, const char *cause, Error *error) {
        return error_set(error, EBADMSG, "corrupt", "%s is corrupt at byte %td: %s; copy or record it again",
                         reader->name, place - reader->bytes, cause);
}

static int refuse_size(const char *name, Error *error) {
        return error_set(error, EFBIG, "limit",
                         "%s is too large: it would unpack past the limit of %zu MiB, or %zu MiB in one part", name,
                         ARCHIVE_MAX_BYTES / MIB, ARCHIVE_PART_MAX_BYTES / MIB);
}

/* After a power cut, a file can end in zeroes where its last blocks were never written. */
static bool only_zeroes(const char *start, const char *end) {
        return start[0] == 0 && memcmp(start, start + 1, (size_t) (end - start) - 1) == 0;
}

/* Finds and verifies the whole parts. Nothing is unpacked before all of their sizes are known to be within limits. */
static int reader_scan(Reader *reader, Error *error) {
        const char *at = reader->bytes + sizeof(FileHeader), *end = reader->bytes + reader->size;
        size_t unpacked_bytes = 0;

        while ((size_t) (end - at) >= sizeof(PartHeader) && !only_zeroes(at, end)) {
                const char *payload = at + sizeof(PartHeader);
                PartHeader header;

                memcpy(&header, at, sizeof(header));
                header = header_swap(header);
                if (header.header_checksum != header_checksum(header))
                        return reader_corrupt(reader, at, "the checksum of a part's header is wrong", error);
                unpacked_bytes += header.unpacked_size;
                if (header.unpacked_size > ARCHIVE_PART_MAX_BYTES || unpacked_bytes > ARCHIVE_MAX_BYTES)
                        return refuse_size(reader->name, error);
                if (header.packed_size > (size_t) (end - payload))
                        break;
                if (header.payload_checksum != XXH32(payload, header.packed_size, 0))
                        return reader_corrupt(reader, payload, "a part's checksum is wrong", error);

                at = payload + header.packed_size;
                if (header.kind == PART_END)
                        return at == end ? 0 : reader_corrupt(reader, at, "there is more after the end mark", error);
                array_push(&reader->parts, (Part){ header, payload });
        }
        reader->info.partial = true;
        return 0;
}

static int reader_take_profile(Reader *reader, const Part *part, const msgpack_object *value, Error *error) {
        _cleanup_(profile_freep) Profile *profile = NULL;
        Error cause;

        if (profile_decode(value, &profile, &cause) < 0)
                return reader_corrupt(reader, part->payload, cause.message, error);
        if (!reader->profile)
                reader->profile = TAKE_PTR(profile);
        else if (profile->detail != reader->profile->detail)
                return reader_corrupt(reader, part->payload, "its parts differ in detail", error);
        else
                profile_add(reader->profile, profile, &(Query){ .step_ns = 1 });
        return 0;
}

static int reader_unpack(Reader *reader, const Part *part, Error *error) {
        size_t size = part->header.unpacked_size;
        _cleanup_free_ char *content = memory_resize(NULL, size + 1, 1);
        _cleanup_(msgpack_unpacked_destroy) msgpack_unpacked value = {};

        if (ZSTD_decompress(content, size, part->payload, part->header.packed_size) != size ||
            wire_decode(content, size, &value) < 0)
                return reader_corrupt(reader, part->payload, "a part does not unpack", error);
        if (part->header.kind != PART_INFO)
                return reader_take_profile(reader, part, &value.data, error);

        _cleanup_free_ char *command = value_string(value_get(&value.data, "command"));
        snprintf(reader->info.command, sizeof(reader->info.command), "%s", command ?: "");
        return 0;
}

static void reader_deinit(Reader *reader) {
        array_deinit(&reader->parts);
        profile_free(reader->profile);
}

static bool reader_has(const Reader *reader, uint32_t kind) {
        ARRAY_FOREACH(part, &reader->parts)
                if (part->header.kind == kind)
                        return true;
        return false;
}

static int decode(const void *bytes, size_t size, const char *name, bool of_memory, Profile **ret_profile,
                  ArchiveInfo *ret_info, Error *error) {
        _cleanup_(reader_deinit) Reader reader = { .name = name, .bytes = bytes, .size = size };
        int r = check_header(bytes, size, name, error) ?: reader_scan(&reader, error);
        uint32_t kind = (of_memory ? reader_has(&reader, PART_MEMORY) : !reader_has(&reader, PART_PROFILE))
                                ? PART_MEMORY
                                : PART_PROFILE;

        ARRAY_FOREACH(part, &reader.parts)
                if (r == 0 && (part->header.kind == PART_INFO || part->header.kind == kind))
                        r = reader_unpack(&reader, part, error);
        if (r < 0)
                return r;
        if (!reader.profile && reader.info.partial)
                return error_set(error, EBADMSG, "truncated",
                                 "%s is truncated: it ends before its first whole part; copy or record it again", name);

        *ret_profile = TAKE_PTR(reader.profile) ?: profile_new(DETAIL_ALL);
        if (reader.info.partial)
                profile_warn(*ret_profile, "partial",
                             "the file is partial: it was truncated, or its recording was killed, ran out of disk or "
                             "still runs; it is read up to its last whole part",
                             "copy or record it again to get the rest");
        if (ret_info)
                *ret_info = reader.info;
        return 0;
}

int archive_decode(const void *bytes, size_t size, const char *name, Profile **ret_profile, ArchiveInfo *ret_info,
                   Error *error) {
        return decode(bytes, size, name, false, ret_profile, ret_info, error);
}

int archive_read(const char *path, bool of_memory, Profile **ret_profile, ArchiveInfo *ret_info, Error *error) {
        _cleanup_close_ int fd =
                strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
        _cleanup_(array_cleanup) Bytes bytes = {};

        if (fd < 0)
                return error_set(error, errno, "unreadable", "cannot open %s: %m", path);
        for (;;) {
                array_reserve(&bytes, 64 * KIB);

                ssize_t n = TEMP_FAILURE_RETRY(read(fd, bytes.items + bytes.n, bytes.allocated - bytes.n));
                if (n < 0)
                        return error_set(error, errno, "unreadable", "cannot read %s: %m", path);
                bytes.n += (size_t) n;
                if (bytes.n > ARCHIVE_MAX_BYTES)
                        return refuse_size(path, error);
                /* What is not ours is refused at once, however long it is. */
                if (n == 0 || (bytes.n >= sizeof(FileHeader) && check_header(bytes.items, bytes.n, path, error) < 0))
                        return decode(bytes.items, bytes.n, path, of_memory, ret_profile, ret_info, error);
        }
}
