/* Qualified names, folded functions, the names in a unit, and the file lists of line tables. */
#include "daemon/resolver/elf/folded.h"
#include "daemon/resolver/elf/line-header.h"
#include "daemon/resolver/elf/namesakes.h"
#include "daemon/resolver/elf/unit-scan.h"

#define SYMBOLS_TRIED 64

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
        _cleanup_(image_freep) Image *image = image_copy(bytes, size);

        if (!image)
                return 0;

        Symbols *symbols = symbols_new((const Image *[SYMBOLS_IMAGES_MAX]){ image }, SYMBOLS_FUNCTIONS);
        Namesakes *namesakes = namesakes_new(symbols, NULL);
        ElfSymbol symbol;

        for (size_t i = 0; i < symbols_count(symbols) && i < SYMBOLS_TRIED; i++) {
                free(folded_list(symbols, symbols_address(symbols, i), image_may_fold(image), NULL).items);
                if (symbols_get(symbols, i, &symbol) &&
                    strlen(namesakes_qualify_symbol(namesakes, &symbol) ?: "") >= NAME_MAX_BYTES)
                        abort();
        }
        namesakes_free(namesakes);
        symbols_free(symbols);

        _cleanup_(array_cleanup) FunctionNames names = {};
        UnitBytes units = unit_bytes_find(image);
        unit_scan(&units, 0, &names);
        for (uint64_t index = 0; index < 4; index++)
                free(line_header_path(image, 0, index, index % 2 ? "/folder" : NULL));
        return 0;
}
