/* The user's dictionary: read, and then added to. */
#include <stdint.h>

#include "client/dictionary/dictionary-parse.h"
#include "proto/base/macro.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
        ParsedEntry entry = { "added_function", "", CATEGORY_MEMORY };
        ParsedDictionary added = { { &entry, 1 } };
        _cleanup_(array_cleanup) Bytes text = {};
        Error error;

        if (dictionary_append((const char *) bytes, size, &added, &text, &error) == 0 && text.n <= size)
                abort();
        return 0;
}
