/* For trying inference on real code, whose true frames are known. */
#pragma once

#include "daemon/resolver/elf/image.h"
#include "proto/base/memory.h"
#include "tests/fuzz/memory-file.h"

/* A copy of a trusted 64-bit file, with no segment and no section by which unwind tables or .symtab could be found. */
static inline int file_without_tables(const Image *image) {
        _cleanup_free_ uint8_t *bytes = memory_copy(image->bytes, image->size);
        Elf64_Phdr *segments = (void *) (bytes + image->header.e_phoff);
        Elf64_Shdr *sections = (void *) (bytes + image->header.e_shoff);

        for (size_t i = 0; i < image->header.e_phnum; i++)
                if (segments[i].p_type == PT_GNU_EH_FRAME)
                        segments[i].p_type = PT_NULL;
        for (size_t i = 0; i < image->header.e_shnum; i++)
                if (strstr(image_section_name(image, &sections[i]), "_frame") || sections[i].sh_type == SHT_SYMTAB)
                        sections[i] = (Elf64_Shdr){};
        return memory_file(bytes, image->size);
}
