#include "daemon/resolver/elf/image.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define SEGMENTS_MAX 256
#define NOTES_MAX 256
#define SECTIONS_MAX 20000

/* The C library's fstat() is a call that also takes paths, which the sandbox refuses. */
static int file_measure(int fd, size_t *ret_size, uint64_t *ret_mtime_ns) {
        struct stat status = {};

        if (syscall(SYS_fstat, fd, &status) < 0)
                return -EIO;
        *ret_size = (size_t) status.st_size;
        *ret_mtime_ns = timespec_ns(status.st_mtim);
        return 0;
}

static int image_reserve(Image *image, int protection, int fd) {
        void *bytes = mmap(NULL, image->size, protection, MAP_PRIVATE | (fd < 0 ? MAP_ANONYMOUS : 0), fd,
                           fd < 0 ? 0 : (off_t) image->file_offset);

        if (bytes == MAP_FAILED)
                return -ENOMEM;
        image->bytes = bytes;
        return 0;
}

/* libelf allocates for every section at once, and takes a count of 0 to mean that a larger one is elsewhere. */
static bool has_too_many_sections(Cursor bytes) {
        bool wide = cursor_peek(bytes, EI_CLASS, 1) == ELFCLASS64;
        uint64_t table = wide ? cursor_peek(bytes, offsetof(Elf64_Ehdr, e_shoff), 8)
                              : cursor_peek(bytes, offsetof(Elf32_Ehdr, e_shoff), 4);
        uint64_t n = cursor_peek(bytes, wide ? offsetof(Elf64_Ehdr, e_shnum) : offsetof(Elf32_Ehdr, e_shnum), 2);

        if (n == 0 && table != 0)
                n = cursor_peek(cursor_at(bytes, table),
                                wide ? offsetof(Elf64_Shdr, sh_size) : offsetof(Elf32_Shdr, sh_size), 4);
        return n > SECTIONS_MAX;
}

int image_parse(Image *image) {
        GElf_Phdr segment;

        if (!cursor_starts_with(image_bytes(image), ELFMAG, SELFMAG))
                return -ENOEXEC;
        if (has_too_many_sections(image_bytes(image)))
                return -EBADMSG;

        elf_version(EV_CURRENT);
        image->elf = elf_memory((char *) image->bytes, image->size);
        if (!image->elf || !gelf_getehdr(image->elf, &image->header) || image->header.e_ident[EI_DATA] != ELFDATA2LSB)
                return -EBADMSG;

        for (int i = 0; i < SEGMENTS_MAX && gelf_getphdr(image->elf, i, &segment); i++)
                array_push(&image->segments, segment);
        return 0;
}

static Image *image_new(int fd, size_t size) {
        return memory_copy(&(Image){ .fd = fd, .size = size }, sizeof(Image));
}

int file_starts_elf(int fd, uint64_t offset) {
        char magic[SELFMAG];

        return pread(fd, magic, SELFMAG, (off_t) offset) == SELFMAG ? memcmp(magic, ELFMAG, SELFMAG) == 0 : -EIO;
}

int image_map(int fd, uint64_t file_offset, bool copy, Image **ret_image) {
        _cleanup_(image_freep) Image *image = image_new(fd, 0);
        int r;

        r = file_measure(fd, &image->size, &image->mtime_ns);
        if (r < 0)
                return r;
        if (image->size < file_offset + SELFMAG)
                return -ENOEXEC;
        image->size -= image->file_offset = file_offset;

        r = copy ? image_reserve(image, PROT_READ | PROT_WRITE, -1) : image_reserve(image, PROT_READ, fd);
        if (r < 0)
                return r;
        if (copy && (pread(fd, image->bytes, image->size, (off_t) file_offset) != (ssize_t) image->size ||
                     image_changed(image)))
                return -ESTALE;
        if (copy)
                closep(&image->fd);

        r = image_parse(image);
        if (r >= 0)
                *ret_image = TAKE_PTR(image);
        return r;
}

Image *image_copy(const void *bytes, size_t size) {
        _cleanup_(image_freep) Image *image = image_new(-1, size);

        if (image_reserve(image, PROT_READ | PROT_WRITE, -1) < 0)
                return NULL;
        memcpy(image->bytes, bytes, size);
        return image_parse(image) < 0 ? NULL : TAKE_PTR(image);
}

int image_with_prefix(const Image *image, size_t prefix_bytes, Image **ret_image) {
        size_t start = prefix_bytes + -prefix_bytes % (size_t) getpagesize();
        _cleanup_(image_freep) Image *view = image_new(-1, start + image->size);

        if (image_reserve(view, PROT_NONE, -1) < 0 ||
            mprotect(view->bytes, image->fd < 0 ? view->size : start, PROT_READ | PROT_WRITE) < 0)
                return -ENOMEM;

        view->prefix_bytes = start;
        if (image->fd < 0)
                memcpy(view->bytes + start, image->bytes, image->size);
        else if ((view->fd = fcntl(image->fd, F_DUPFD_CLOEXEC, 0)) < 0 ||
                 mmap(view->bytes + start, image->size, PROT_READ, MAP_PRIVATE | MAP_FIXED, view->fd,
                      (off_t) image->file_offset) == MAP_FAILED)
                return -ENOMEM;

        *ret_image = TAKE_PTR(view);
        return 0;
}

void image_free(Image *image) {
        if (!image)
                return;
        elf_end(image->elf);
        if (image->bytes)
                munmap(image->bytes, image->size);
        closep(&image->fd);
        array_deinit(&image->segments);
        free(image);
}

bool image_changed(const Image *image) {
        uint64_t mtime_ns;
        size_t size;

        if (!image || image->fd < 0)
                return false;
        return file_measure(image->fd, &size, &mtime_ns) < 0 || size != image->file_offset + image->size ||
               mtime_ns != image->mtime_ns;
}

void image_drop_pages(const Image *image) {
        if (image && image->fd >= 0)
                madvise(image->bytes + image->prefix_bytes, image->size - image->prefix_bytes, MADV_DONTNEED);
}

const GElf_Phdr *image_segment(const Image *image, uint32_t type) {
        ARRAY_FOREACH(segment, &image->segments)
                if (segment->p_type == type)
                        return segment;
        return NULL;
}

const GElf_Phdr *image_segment_at(const Image *image, uint64_t address) {
        ARRAY_FOREACH(segment, &image->segments)
                if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_memsz)
                        return segment;
        return NULL;
}

/* Going by the offset of the very byte, and not of its mapping, is what makes every linker's layout work: with lld and
 * mold, the page that starts a mapping also holds the end of another segment. */
bool image_code_address(const Image *image, uint64_t offset, uint64_t *ret_address) {
        const GElf_Phdr *found = NULL;

        offset -= image->file_offset;
        ARRAY_FOREACH(segment, &image->segments)
                if (segment->p_type == PT_LOAD && offset - segment->p_offset < segment->p_filesz &&
                    (!found || segment->p_flags & PF_X))
                        found = segment;
        if (found)
                *ret_address = found->p_vaddr + (offset - found->p_offset);
        return found;
}

uint64_t image_offset(const Image *image, uint64_t address) {
        const GElf_Phdr *segment = image_segment_at(image, address);

        return segment ? image->file_offset + segment->p_offset + (address - segment->p_vaddr) : 0;
}

static Cursor segment_bytes(const Image *image, const GElf_Phdr *segment) {
        return segment ? cursor_slice(image_bytes(image), segment->p_offset, segment->p_filesz) : CURSOR_FAILED;
}

Cursor image_at(const Image *image, uint64_t address) {
        const GElf_Phdr *segment = image_segment_at(image, address);

        return segment ? cursor_at(segment_bytes(image, segment), address - segment->p_vaddr) : CURSOR_FAILED;
}

uint64_t image_dynamic(const Image *image, int64_t tag) {
        Cursor entries = segment_bytes(image, image_segment(image, PT_DYNAMIC));

        for (int64_t found; (found = cursor_signed(&entries, image_word_size(image))) != DT_NULL;) {
                uint64_t value = cursor_unsigned(&entries, image_word_size(image));

                if (found == tag)
                        return value;
        }
        return 0;
}

const char *image_section_name(const Image *image, const GElf_Shdr *header) {
        GElf_Shdr names;
        size_t index;

        if (elf_getshdrstrndx(image->elf, &index) < 0 || !gelf_getshdr(elf_getscn(image->elf, index), &names))
                return "";
        return cursor_string_at(cursor_slice(image_bytes(image), names.sh_offset, names.sh_size), header->sh_name)
                       ?: "";
}

Elf_Scn *image_section(const Image *image, const char *name, GElf_Shdr *ret_header) {
        for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));)
                if (gelf_getshdr(section, ret_header) && ret_header->sh_type != SHT_NOBITS &&
                    strcmp(image_section_name(image, ret_header), name) == 0)
                        return section;
        return NULL;
}

Cursor image_section_bytes(const Image *image, const char *name) {
        GElf_Shdr header;

        if (!image_section(image, name, &header))
                return CURSOR_FAILED;
        return cursor_slice(image_bytes(image), header.sh_offset, header.sh_size);
}

bool image_section_at(const Image *image, uint64_t address, GElf_Shdr *ret_header) {
        for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));)
                if (gelf_getshdr(section, ret_header) && ret_header->sh_type != SHT_NOBITS &&
                    ret_header->sh_flags & SHF_ALLOC && address - ret_header->sh_addr < ret_header->sh_size)
                        return true;
        return false;
}

static BuildId notes_build_id(Cursor notes) {
        BuildId id = {};

        for (unsigned n = 0; n < NOTES_MAX && notes.left > 0 && id.size == 0; n++) {
                uint64_t name_size = cursor_unsigned(&notes, 4), size = cursor_unsigned(&notes, 4);
                uint64_t type = cursor_unsigned(&notes, 4);
                bool is_gnu = name_size == 4 && cursor_starts_with(notes, "GNU", 4);

                cursor_skip(&notes, name_size + -name_size % 4);
                if (is_gnu && type == NT_GNU_BUILD_ID && size <= sizeof(id.bytes) && notes.bytes &&
                    size <= notes.left) {
                        id.size = (uint32_t) size;
                        memcpy(id.bytes, notes.bytes, size);
                }
                cursor_skip(&notes, size + -size % 4);
        }
        return id;
}

/* A debug file may have no segments, and a program no sections. */
BuildId image_build_id(const Image *image) {
        BuildId id = notes_build_id(image_section_bytes(image, ".note.gnu.build-id"));

        ARRAY_FOREACH(segment, &image->segments)
                if (id.size == 0 && segment->p_type == PT_NOTE)
                        id = notes_build_id(segment_bytes(image, segment));
        return id;
}
