#include "daemon/resolver/sections.h"

#include <zstd.h>
#ifdef HAVE_LIBDEFLATE
#include <libdeflate.h>
#endif

#include "proto/base/memory.h"
#include "proto/base/text.h"

#define COMPRESSED_WITH_ZSTD 2

static const struct {
        const char *name;
        unsigned purposes;
} known_sections[] = {
        { "frame", SECTIONS_FRAMES },     { "info", SECTIONS_INLINES },        { "abbrev", SECTIONS_INLINES },
        { "aranges", SECTIONS_INLINES },  { "addr", SECTIONS_INLINES },        { "ranges", SECTIONS_INLINES },
        { "rnglists", SECTIONS_INLINES }, { "str", SECTIONS_INLINES },         { "line_str", SECTIONS_INLINES },
        { "line", SECTIONS_LINES },       { "str_offsets", SECTIONS_INLINES },
};

/* What follows ".debug_", or ".zdebug_" in the old way of compressing; or NULL. */
static const char *section_short_name(const Image *image, const GElf_Shdr *header) {
        const char *name = image_section_name(image, header);

        return header->sh_type == SHT_NOBITS ? NULL : text_after(name, ".debug_") ?: text_after(name, ".zdebug_");
}

static Elf_Scn *section_find(const Image *image, const char *wanted) {
        GElf_Shdr header;

        for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));)
                if (gelf_getshdr(section, &header) && strcmp(section_short_name(image, &header) ?: "", wanted) == 0)
                        return section;
        return NULL;
}

bool sections_exist(const Image *image, const char *name) {
        return image && section_find(image, name);
}

static bool section_serves(const char *name, unsigned purposes) {
        for (size_t i = 0; i < ELEMENTSOF(known_sections); i++)
                if (strcmp(known_sections[i].name, name) == 0)
                        return known_sections[i].purposes & purposes;
        return false;
}

typedef bool Unpacker(Cursor packed, void *buffer, size_t size);

static bool unpack_zstd(Cursor packed, void *buffer, size_t size) {
        return ZSTD_decompress(buffer, size, packed.bytes, packed.left) == size;
}

#ifdef HAVE_LIBDEFLATE
static bool unpack_zlib(Cursor packed, void *buffer, size_t size) {
        struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
        bool done =
                state && packed.bytes &&
                libdeflate_zlib_decompress(state, packed.bytes, packed.left, buffer, size, NULL) == LIBDEFLATE_SUCCESS;

        libdeflate_free_decompressor(state);
        return done;
}
#endif

/* NULL leaves the section to libelf. That learnt zstd only in 0.189, and its zlib takes three times as long as
 * libdeflate: for the C library's DWARF, a tenth of all that a busy half minute costs. */
static Unpacker *unpacker_for(unsigned compression) {
#ifdef HAVE_LIBDEFLATE
        if (compression == ELFCOMPRESS_ZLIB)
                return unpack_zlib;
#endif
        return compression == COMPRESSED_WITH_ZSTD ? unpack_zstd : NULL;
}

static bool section_unpack(Sections *sections, Elf_Scn *section, GElf_Shdr *header, size_t size, Unpacker *unpack) {
        Cursor packed = cursor_at(cursor_slice(image_bytes(sections->image), header->sh_offset, header->sh_size),
                                  gelf_fsize(sections->image->elf, ELF_T_CHDR, 1, EV_CURRENT));
        Elf_Data *data = elf_getdata(section, NULL);
        void *buffer = memory_resize(NULL, size, 1);

        array_push(&sections->buffers, buffer);
        if (!data || !unpack(packed, buffer, size))
                return false;

        data->d_buf = buffer;
        data->d_size = size;
        data->d_type = ELF_T_BYTE;
        header->sh_flags &= ~(GElf_Xword) SHF_COMPRESSED;
        return gelf_update_shdr(section, header);
}

/* Takes what the section will need from the budget. */
static bool section_admit(Sections *sections, Elf_Scn *section, GElf_Shdr *header, uint64_t *budget) {
        GElf_Chdr compression = {};

        if (header->sh_flags & SHF_COMPRESSED) {
                if (!gelf_getchdr(section, &compression))
                        return false;
        } else if (text_after(image_section_name(sections->image, header), ".z")) /* "ZLIB", and a big-endian size */
                compression.ch_size =
                        __builtin_bswap64(cursor_peek(image_bytes(sections->image), header->sh_offset + 4, 8));

        if (compression.ch_size > *budget)
                return false;
        *budget -= compression.ch_size;

        Unpacker *unpack = unpacker_for(compression.ch_type);
        return !unpack || section_unpack(sections, section, header, compression.ch_size, unpack);
}

Sections *sections_new(const Image *image, unsigned purposes) {
        _cleanup_(sections_freep) Sections *sections = memory_new(Sections, 1);
        uint64_t budget = SECTIONS_INFLATED_MAX_BYTES;
        GElf_Shdr header;

        if ((purposes == SECTIONS_FRAMES && !sections_exist(image, "frame")) ||
            image_clone(image, &sections->image) < 0)
                return NULL;

        for (Elf_Scn *section = NULL; (section = elf_nextscn(sections->image->elf, section));) {
                const char *name = gelf_getshdr(section, &header) ? section_short_name(sections->image, &header) : NULL;

                if (!name)
                        continue;
                if (!section_serves(name, purposes)) {
                        header.sh_type = SHT_NOBITS;
                        gelf_update_shdr(section, &header);
                } else if (!section_admit(sections, section, &header, &budget))
                        return NULL;
        }

        sections->dwarf = dwarf_begin_elf(sections->image->elf, DWARF_C_READ, NULL);
        image_drop_pages(sections->image);
        return sections->dwarf ? TAKE_PTR(sections) : NULL;
}

void sections_free(Sections *sections) {
        if (!sections)
                return;
        dwarf_end(sections->dwarf);
        image_free(sections->image);
        ARRAY_FOREACH(buffer, &sections->buffers)
                free(*buffer);
        array_deinit(&sections->buffers);
        free(sections);
}

Cursor sections_bytes(const Sections *sections, const char *name) {
        const Elf_Data *data = elf_getdata(section_find(sections->image, name), NULL);

        return data ? cursor_make(data->d_buf, data->d_size) : CURSOR_FAILED;
}
