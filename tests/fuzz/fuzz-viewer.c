/* A daemon's reply, on its way through the viewer. */
#include "client/top/keys.h"
#include "client/top/screen.h"
#include "proto/base/memory.h"
#include "proto/wire/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Every view in each of its shapes, narrowed too, on a screen and as text. */
static void present_viewer(const Profile *profile) {
        _cleanup_(dictionary_freep) Dictionary *dictionary = memory_new(Dictionary, 1);
        _cleanup_(viewer_deinit) Viewer viewer = {};
        _cleanup_(canvas_deinit) Canvas canvas = {};

        viewer_init(&viewer, dictionary, &(Endpoint){}, &(Source){ .input = "file" }, 1);

        _cleanup_(profile_update_deinit) ProfileUpdate whole = row_store_copy(&viewer.store, profile);
        slice_buffer_begin(&viewer.feed.streams[STREAM_MAIN].buffer, &viewer.store, &whole, 0);
        for (const char *key = "1gT2cf345TTbt[4\n"; *key; key++) {
                keys_press(&viewer, *key);
                screen_compose(&viewer, 60, *key == 'T' ? 0 : 16, &canvas);
        }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
        _cleanup_(msgpack_unpacked_destroy) msgpack_unpacked reply = {};
        _cleanup_(profile_freep) Profile *profile = NULL;
        Error error;

        if (wire_decode(bytes, size, &reply) == 0 &&
            profile_decode(value_get(&reply.data, "result"), &profile, &error) == 0)
                present_viewer(profile);
        return 0;
}
