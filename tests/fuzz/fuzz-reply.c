/* A daemon's reply, on its way to the user's screen. */
#include "proto/wire/profile-codec.h"
#include "proto/wire/wire.h"
#include "tests/fuzz/present.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
        _cleanup_(msgpack_unpacked_destroy) msgpack_unpacked reply = {};
        _cleanup_(profile_freep) Profile *profile = NULL;
        _cleanup_fclose_ FILE *file = fopen("/dev/null", "we");
        Error error;

        if (wire_decode(bytes, size, &reply) < 0)
                return 0;
        json_msgpack(&(JsonWriter){ file }, &reply.data);
        if (profile_decode(value_get(&reply.data, "result"), &profile, &error) == 0)
                present_profile(profile);
        return 0;
}
