/* A saved profile. As no mutation keeps a checksum right, an input that is a bare profile is also saved, in two parts,
 * and must then read back as twice itself. */
#include "proto/wire/archive.h"
#include "proto/wire/profile-codec.h"
#include "proto/wire/wire.h"
#include "tests/fuzz/present.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static void save_and_read(const Profile *profile) {
        _cleanup_(profile_freep) Profile *sum = NULL;
        _cleanup_(array_cleanup) Bytes file = {};
        Error error;

        archive_begin(&file, "fuzz");
        archive_add(&file, profile);
        archive_add(&file, profile);
        archive_end(&file);
        if (archive_decode(file.items, file.n, "file", &sum, NULL, &error) < 0 ||
            profile_totals(sum, 0).value != 2 * profile_totals(profile, 0).value)
                abort();
        present_profile(sum);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
        _cleanup_(msgpack_unpacked_destroy) msgpack_unpacked value = {};
        _cleanup_(profile_freep) Profile *profile = NULL;
        Error error;

        if (archive_decode(bytes, size, "file", &profile, NULL, &error) == 0)
                present_profile(profile);
        else if (wire_decode(bytes, size, &value) == 0 && profile_decode(&value.data, &profile, &error) == 0)
                save_and_read(profile);
        return 0;
}
