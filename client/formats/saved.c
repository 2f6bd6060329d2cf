#include "client/formats/format.h"
#include "proto/wire/archive.h"

int format_write_saved(const Dump *dump, FILE *file, Error *error) {
        _cleanup_(array_cleanup) Bytes bytes = {};

        archive_begin(&bytes, NULL);
        archive_add(&bytes, dump->profile);
        if (dump->memory)
                archive_add(&bytes, dump->memory);
        archive_end(&bytes);
        fwrite(bytes.items, 1, bytes.n, file);
        return 0;
}
