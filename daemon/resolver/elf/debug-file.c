#include "daemon/resolver/elf/debug-file.h"

#include <lzma.h>

#define CHECKSUM_MAX_BYTES (4096 * MIB)
#define CHECKSUM_STRIDE_BYTES (4 * MIB)
#define EMBEDDED_MAX_BYTES (16 * MIB)
#define LZMA_MEMORY_MAX_BYTES (128 * MIB)

static bool build_id_equal(BuildId a, BuildId b) {
        return a.size > 0 && a.size == b.size && memcmp(a.bytes, b.bytes, a.size) == 0;
}

static Link link_make(const char *name, Cursor build_id) {
        Link link = {};

        if (name && strlen(name) < sizeof(link.name))
                strcpy(link.name, name);
        if (build_id.bytes && build_id.left <= sizeof(link.build_id.bytes)) {
                link.build_id.size = (uint32_t) build_id.left;
                memcpy(link.build_id.bytes, build_id.bytes, build_id.left);
        }
        return link;
}

Link debug_file_link(const Image *image) {
        Link link = link_make(cursor_string_at(image_section_bytes(image, ".gnu_debuglink"), 0), CURSOR_FAILED);

        link.build_id = image_build_id(image);
        return link;
}

static uint32_t image_checksum(const Image *image) {
        uint32_t sum = 0;

        for (size_t done = 0; done < image->size; done += CHECKSUM_STRIDE_BYTES) {
                sum = lzma_crc32(image->bytes + done, MIN(image->size - done, CHECKSUM_STRIDE_BYTES), sum);
                image_drop_pages(image);
        }
        return sum;
}

/* The link is a name, padding, and the CRC-32 of the whole file, which build IDs spare us reading. */
bool debug_file_matches(const Image *image, const Image *debug) {
        BuildId wanted = image_build_id(image), found = image_build_id(debug);
        Cursor link = image_section_bytes(image, ".gnu_debuglink");

        if (wanted.size > 0 && found.size > 0)
                return build_id_equal(wanted, found);
        return link.left > 4 && debug->size <= CHECKSUM_MAX_BYTES &&
               cursor_peek(link, link.left - 4, 4) == image_checksum(debug);
}

/* A version, whether this is the supplement itself, a name, and a checksum with its length. */
static Link standard_supplement_link(const Image *image) {
        Cursor fields = cursor_at(image_section_bytes(image, ".debug_sup"), 3);
        const char *name = cursor_string(&fields);
        uint64_t size = cursor_varint(&fields);

        return link_make(name, cursor_slice(fields, 0, size));
}

Link supplement_link(const Image *image) {
        Cursor fields = image_section_bytes(image, ".gnu_debugaltlink");
        const char *name = cursor_string(&fields);

        return name ? link_make(name, fields) : standard_supplement_link(image);
}

bool supplement_matches(const Image *image, const Image *supplement) {
        BuildId wanted = supplement_link(image).build_id;

        return build_id_equal(wanted, image_build_id(supplement)) ||
               build_id_equal(wanted, standard_supplement_link(supplement).build_id);
}

Image *debug_file_unpack_embedded(const Image *image) {
        Cursor packed = image_section_bytes(image, ".gnu_debugdata");
        _cleanup_free_ uint8_t *bytes = packed.failed ? NULL : malloc(EMBEDDED_MAX_BYTES);
        uint64_t memory_limit = LZMA_MEMORY_MAX_BYTES;
        size_t n_read = 0, size = 0;

        if (bytes && lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed.bytes, &n_read, packed.left, bytes, &size,
                                               EMBEDDED_MAX_BYTES) == LZMA_OK)
                return image_copy(bytes, size);
        return NULL;
}
