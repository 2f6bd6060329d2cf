/* A client's bytes, through the framing in pieces, to a query that is run on a profile as an ordinary user's. */
#include <fcntl.h>

#include "daemon/keep/access.h"
#include "proto/model/profile-select.h"
#include "proto/wire/query-codec.h"
#include "proto/wire/wire.h"

#define PIECE_BYTES ((size_t) 61)

static Profile *small_profile(void) {
        Profile *profile = profile_new(DETAIL_ALL);
        StringId name = profile_add_string(profile, "/a.slice/b[1].service");
        Symbol symbol = { .name = name, .module = profile_add_row(profile, ROW_MODULE, &(Module){ .name = name }) };
        FrameId frame = profile_add_row(profile, ROW_FRAME, &(Frame){ profile_add_row(profile, ROW_SYMBOL, &symbol) });
        Process process = { .name = name, .cgroup = name, .unit = name };

        profile->end_ns = 4;
        for (uint32_t i = 0; i < 4; i++) {
                process.pid = i + 1;
                process.owner = i % 2;
                process.parent = profile_add_row(profile, ROW_PROCESS, &process);
                profile_add_span(profile, &(Span){ i, i + 1, 1 });
                profile_add_sample(profile, &(Sample){
                                                    .time_ns = i,
                                                    .thread = profile_add_row(profile, ROW_THREAD,
                                                                              &(Thread){ process.parent, i, name }),
                                                    .user_stack = profile_add_stack(profile, &frame, 1),
                                                    .count = 1,
                                            });
        }
        return profile;
}

static void answer(const msgpack_object *request) {
        _cleanup_(query_deinit) Query query = {};
        Error error;

        if (!value_get(request, "params") || query_decode(value_get(request, "params"), &query, &error) < 0)
                return;

        _cleanup_(profile_freep) Profile *own = access_restrict(&(Access){ .owner = 1 }, small_profile());
        _cleanup_(profile_freep) Profile *profile = profile_select(own, &query);
        for (ProcessId id = 1; id < profile_end(profile, ROW_PROCESS); id++)
                if (profile_process(profile, id)->owner != 1)
                        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
        const msgpack_object *request;
        WireReader reader;
        int fds[2], r = 0;

        if (pipe2(fds, O_CLOEXEC) < 0)
                abort();
        wire_reader_init(&reader, WIRE_REQUEST_MAX_BYTES);
        for (size_t done = 0; done < size && r >= 0; done += PIECE_BYTES) {
                ssize_t n = write(fds[1], bytes + done, MIN(size - done, PIECE_BYTES));

                if (wire_reader_fill(&reader, fds[0]) != n)
                        abort();
                while ((r = wire_reader_next(&reader, &request)) > 0)
                        answer(request);
        }
        wire_reader_deinit(&reader);
        close(fds[0]);
        close(fds[1]);
        return 0;
}
