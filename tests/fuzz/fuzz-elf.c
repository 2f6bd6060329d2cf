/* The parts of an ELF file that are read here and not by libdw: segments, notes, symbols, relocations and links. */
#include "daemon/resolver/allocators/allocators.h"
#include "daemon/resolver/allocators/returns.h"
#include "daemon/resolver/elf/debug-file.h"
#include "daemon/resolver/elf/demangle.h"
#include "daemon/resolver/elf/plt.h"
#include "daemon/resolver/runtimes/runtime.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
        _cleanup_(image_freep) Image *image = image_copy(bytes, size);

        if (!image)
                return 0;

        allocators_find(image, &(AllocatorSites){});
        debug_file_link(image);
        debug_file_matches(image, image);
        supplement_matches(image, image);

        RuntimeFile runtime = runtimes_detect(image);
        if (runtime.row->free)
                runtime.row->free(runtime.state);

        _cleanup_(image_freep) Image *embedded = debug_file_unpack_embedded(image);
        Symbols *symbols = symbols_new((const Image *[SYMBOLS_IMAGES_MAX]){ image, embedded }, SYMBOLS_VDSO_FUNCTIONS);
        Cfi *cfi = cfi_new(image, NULL);
        for (uint64_t offset = 0, address; offset < size; offset += 1 + size / 64) {
                char name[NAME_MAX_BYTES];
                ElfSymbol symbol;
                GElf_Shdr section;
                Extent entry;

                if (!image_code_address(image, offset, &address))
                        continue;
                if (plt_section_at(image, address, &section))
                        plt_find(image, symbols, &section, address, &entry);
                if (symbols_find(symbols, address, &symbol)) {
                        _cleanup_(array_cleanup) Returns returns = {};

                        demangle(symbol.name, name);
                        returns_find(image, symbols, cfi, &symbol, &returns);
                }
        }
        cfi_free(cfi);
        symbols_free(symbols);
        return 0;
}
