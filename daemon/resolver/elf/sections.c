#include "daemon/resolver/elf/sections.h"

#include <dwarf.h>
#include <libdeflate.h>
#include <zstd.h>

#include "proto/base/memory.h"

#define PACKAGE_COLUMNS_MAX 16
#define SPLIT_UNITS_MAX 4096   /* in one .dwo file */
#define COMPRESSED_WITH_ZSTD 2 /* older <elf.h> lack it */

static const struct {
        char name[24];
        unsigned purposes;
        unsigned column; /* in a package's index */
} known[] = {
        { "" },
        { ".shstrtab" }, /* this very table serves as that section */
        { ".debug_frame", SECTIONS_FRAMES },
        { ".debug_info", SECTIONS_INLINES, DW_SECT_INFO },
        { ".debug_abbrev", SECTIONS_INLINES, DW_SECT_ABBREV },
        { ".debug_aranges", SECTIONS_INLINES },
        { ".debug_addr", SECTIONS_INLINES },
        { ".debug_ranges", SECTIONS_INLINES },
        { ".debug_rnglists", SECTIONS_INLINES, DW_SECT_RNGLISTS },
        { ".debug_str", SECTIONS_INLINES },
        { ".debug_str_offsets", SECTIONS_INLINES, DW_SECT_STR_OFFSETS },
        { ".debug_line_str", SECTIONS_INLINES },
        { ".debug_line", SECTIONS_LINES },
};

/* The file that libdw is given is these headers, the inflated sections, and then a mapping of the original. */
#define NAMES_OFFSET (sizeof(Elf64_Ehdr) + ELEMENTSOF(known) * sizeof(Elf64_Shdr))
#define INFLATED_OFFSET (NAMES_OFFSET + sizeof(known))

typedef struct Section {
        Cursor bytes;
        unsigned compression; /* 0 for none */
        uint64_t size;        /* once it is inflated */
} Section;

static Section section_find(const Image *image, const char *name) {
        char old_name[32];
        GElf_Shdr header;
        GElf_Chdr packing;

        snprintf(old_name, sizeof(old_name), ".z%s", name + 1);
        Elf_Scn *section = image_section(image, name, &header);
        Cursor bytes = image_section_bytes(image, section ? name : old_name);

        if (!section) /* "ZLIB", and a big-endian size */
                return (Section){ cursor_at(bytes, 12), ELFCOMPRESS_ZLIB, __builtin_bswap64(cursor_peek(bytes, 4, 8)) };
        if (!(header.sh_flags & SHF_COMPRESSED))
                return (Section){ bytes, .size = bytes.left };
        if (!gelf_getchdr(section, &packing))
                return (Section){ CURSOR_FAILED };
        return (Section){ cursor_at(bytes, gelf_fsize(image->elf, ELF_T_CHDR, 1, EV_CURRENT)), packing.ch_type,
                          packing.ch_size };
}

/* A package's index is a header, a hash table of units' IDs, their rows, the columns' kinds, and then a table of
 * offsets and one of sizes. */
static Cursor package_slice(Cursor index, uint64_t unit_id, unsigned kind, Cursor whole) {
        uint64_t n_columns = cursor_peek(index, 4, 4), n_rows = cursor_peek(index, 8, 4);
        uint64_t n_slots = MIN(cursor_peek(index, 12, 4), index.left), row = 0;
        Cursor ids = cursor_at(index, 16), rows = cursor_at(ids, 8 * n_slots), kinds = cursor_at(rows, 4 * n_slots);

        for (uint64_t slot = 0; slot < n_slots && row == 0; slot++)
                row = cursor_peek(ids, 8 * slot, 8) == unit_id ? cursor_peek(rows, 4 * slot, 4) : 0;
        for (uint64_t column = 0; row > 0 && n_columns <= PACKAGE_COLUMNS_MAX && column < n_columns; column++)
                if (cursor_peek(kinds, 4 * column, 4) == kind)
                        return cursor_slice(whole, cursor_peek(kinds, 4 * (row * n_columns + column), 4),
                                            cursor_peek(kinds, 4 * ((n_rows + row) * n_columns + column), 4));
        return CURSOR_FAILED;
}

static Section section_find_split(const Image *image, size_t i, uint64_t unit_id) {
        _cleanup_free_ char *name = string_format("%s.dwo", known[i].name);
        Cursor index = image_section_bytes(image, ".debug_cu_index");
        Section section = section_find(image, name);

        if (index.failed || (!known[i].column && !section.compression))
                return section;

        Cursor part =
                section.compression ? CURSOR_FAILED : package_slice(index, unit_id, known[i].column, section.bytes);
        return (Section){ part, .size = part.left };
}

bool sections_exist(const Image *image, const char *name) {
        return image && !section_find(image, name).bytes.failed;
}

/* libelf learnt zstd only in 0.189, and its zlib takes three times as long as libdeflate. */
static bool section_inflate(const Section *section, void *buffer) {
        Cursor packed = section->bytes;

        if (section->compression == COMPRESSED_WITH_ZSTD)
                return ZSTD_decompress(buffer, section->size, packed.bytes, packed.left) == section->size;

        struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
        bool done = state && section->compression == ELFCOMPRESS_ZLIB &&
                    libdeflate_zlib_decompress(state, packed.bytes, packed.left, buffer, section->size, NULL) ==
                            LIBDEFLATE_SUCCESS;
        libdeflate_free_decompressor(state);
        return done;
}

/* The class must be the original's, as libdw takes the size of an address from it. */
#define HEADERS_WRITE(Class, to, from, sections)                                                        \
        ({                                                                                              \
                Class##_Ehdr *file = memcpy(to, from, sizeof(*file));                                   \
                Class##_Shdr *table = (void *) (file + 1);                                              \
                file->e_phoff = file->e_phnum = 0, file->e_shoff = sizeof(*file), file->e_shstrndx = 1; \
                file->e_shnum = ELEMENTSOF(known), file->e_shentsize = sizeof(*table);                  \
                for (size_t n = 1; n < ELEMENTSOF(known); n++)                                          \
                        table[n] = (Class##_Shdr){ n * sizeof(*known), (sections)[n].sh_type,           \
                                                   .sh_offset = (sections)[n].sh_offset,                \
                                                   .sh_size = (sections)[n].sh_size };                  \
        })

static Sections *sections_assemble(const Image *image, const Section found[ELEMENTSOF(known)]) {
        _cleanup_(sections_freep) Sections *sections = memory_new(Sections, 1);
        GElf_Shdr headers[ELEMENTSOF(known)] = {
                [1] = { .sh_type = SHT_STRTAB, .sh_offset = NAMES_OFFSET, .sh_size = sizeof(known) },
        };
        uint64_t inflated_bytes = 0, next = INFLATED_OFFSET;
        bool any = false;

        for (size_t i = 2; i < ELEMENTSOF(known); i++) {
                any |= found[i].bytes.left > 0;
                if (found[i].bytes.left > 0 && found[i].compression)
                        inflated_bytes += MIN(found[i].size, SECTIONS_INFLATED_MAX_BYTES + 1);
        }
        if (!any || inflated_bytes > SECTIONS_INFLATED_MAX_BYTES ||
            image_with_prefix(image, INFLATED_OFFSET + inflated_bytes, &sections->image) < 0)
                return NULL;

        uint8_t *bytes = sections->image->bytes;
        for (size_t i = 2; i < ELEMENTSOF(known); i++) {
                headers[i].sh_type = found[i].bytes.left > 0 ? SHT_PROGBITS : SHT_NOBITS;
                if (found[i].bytes.left == 0)
                        continue;
                if (found[i].compression && !section_inflate(&found[i], bytes + next))
                        return NULL;
                headers[i].sh_size = found[i].size;
                headers[i].sh_offset = found[i].compression ? EXCHANGE(next, next + found[i].size)
                                                            : sections->image->prefix_bytes +
                                                                      (size_t) (found[i].bytes.bytes - image->bytes);
        }
        memcpy(bytes + NAMES_OFFSET, known, sizeof(known));
        if (image_word_size(image) == 8)
                HEADERS_WRITE(Elf64, bytes, image->bytes, headers);
        else
                HEADERS_WRITE(Elf32, bytes, image->bytes, headers);
        image_drop_pages(image);

        if (image_parse(sections->image) == 0)
                sections->dwarf = dwarf_begin_elf(sections->image->elf, DWARF_C_READ, NULL);
        return sections->dwarf ? TAKE_PTR(sections) : NULL;
}

Sections *sections_new(const Image *image, unsigned purposes) {
        Section found[ELEMENTSOF(known)] = {};

        for (size_t i = 0; i < ELEMENTSOF(known); i++)
                if (known[i].purposes & purposes)
                        found[i] = section_find(image, known[i].name);
        return sections_assemble(image, found);
}

Sections *sections_new_split(const Image *image, uint64_t unit_id) {
        Section found[ELEMENTSOF(known)] = {};
        Dwarf_CU *unit = NULL;
        uint64_t id;

        for (size_t i = 0; i < ELEMENTSOF(known); i++)
                if (known[i].purposes & SECTIONS_INLINES)
                        found[i] = section_find_split(image, i, unit_id);

        _cleanup_(sections_freep) Sections *sections = sections_assemble(image, found);
        for (size_t n = 0; sections && n < SPLIT_UNITS_MAX &&
                           dwarf_get_units(sections->dwarf, unit, &unit, NULL, NULL, NULL, NULL) == 0;
             n++)
                if (dwarf_cu_info(unit, NULL, NULL, &sections->split_root, NULL, &id, NULL, NULL) == 0 && id == unit_id)
                        return TAKE_PTR(sections);
        return NULL;
}

void sections_reopen(Sections *sections) {
        Dwarf *fresh = sections ? dwarf_begin_elf(sections->image->elf, DWARF_C_READ, NULL) : NULL;

        if (fresh)
                dwarf_end(EXCHANGE(sections->dwarf, fresh));
}

void sections_free(Sections *sections) {
        if (!sections)
                return;
        dwarf_end(sections->dwarf);
        image_free(sections->image);
        free(sections);
}
