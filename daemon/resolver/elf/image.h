/* One ELF file, mapped. An address here is as linked; an offset is a position in the file. */
#pragma once

#include <gelf.h>

#include "daemon/channel/cursor.h"
#include "daemon/channel/messages.h"
#include "proto/base/array.h"
#include "proto/base/macro.h"

typedef struct Image {
        int fd; /* -1 if the bytes are a copy */
        uint64_t mtime_ns;
        uint8_t *bytes;
        size_t size;
        size_t prefix_bytes;  /* at the start, which are not the file's */
        uint64_t file_offset; /* where it starts in an archive; only image_code_address() and image_offset() count it */
        Elf *elf;
        GElf_Ehdr header;
        ARRAY(GElf_Phdr) segments;
} Image;

/* 1, 0, or -EIO if the file ends before. */
int file_starts_elf(int fd, uint64_t offset);

/* Takes the descriptor. A copy survives the file's being rewritten. Fails with -ENOEXEC if it is not ELF at all, and
 * with -EBADMSG if it is damaged. */
int image_map(int fd, uint64_t file_offset, bool copy, Image **ret_image);
/* NULL unless they are ELF. */
Image *image_copy(const void *bytes, size_t size);
/* Another mapping of the same file, after at least this many writable zeroes. Fill them, and call image_parse(). */
int image_with_prefix(const Image *image, size_t prefix_bytes, Image **ret_image);
int image_parse(Image *image);
void image_free(Image *image);
DEFINE_CLEANUP(Image *, image_free)

/* Whether the file has been written to, so that the mapping shows other bytes than it did. */
bool image_changed(const Image *image);
/* The pages stay in the page cache, but no longer count as ours. */
void image_drop_pages(const Image *image);

static inline Cursor image_bytes(const Image *image) {
        return cursor_make(image->bytes, image->size);
}

static inline unsigned image_word_size(const Image *image) {
        return image->header.e_ident[EI_CLASS] == ELFCLASS32 ? 4 : 8;
}

const GElf_Phdr *image_segment(const Image *image, uint32_t type);
/* The loaded segment that holds this address, in the file or in the zeroes after it. */
const GElf_Phdr *image_segment_at(const Image *image, uint64_t address);
bool image_code_address(const Image *image, uint64_t offset, uint64_t *ret_address);
uint64_t image_offset(const Image *image, uint64_t address);
/* From the address to the end of its segment. */
Cursor image_at(const Image *image, uint64_t address);
/* The value of an entry in the dynamic segment, or 0. */
uint64_t image_dynamic(const Image *image, int64_t tag);

/* Never NULL. */
const char *image_section_name(const Image *image, const GElf_Shdr *header);
/* These find only sections that have bytes in this file. */
Elf_Scn *image_section(const Image *image, const char *name, GElf_Shdr *ret_header);
Cursor image_section_bytes(const Image *image, const char *name);
bool image_section_at(const Image *image, uint64_t address, GElf_Shdr *ret_header);

BuildId image_build_id(const Image *image);
