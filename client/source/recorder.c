#include "client/source/recorder.h"

#include "proto/base/memory.h"
#include "proto/model/profile-select.h"
#include "proto/wire/archive.h"
#include "proto/wire/profile-codec.h"

/* The updates that are still on their way must fit too. */
#define FULL_BYTES (ARCHIVE_MAX_BYTES - ARCHIVE_MAX_BYTES / 8)

int recorder_open(Recorder *recorder, const char *path, const char *command, Error *error) {
        *recorder = (Recorder){ command, .sum = profile_new(0) };
        return output_open(&recorder->output, path, error);
}

void recorder_deinit(Recorder *recorder) {
        output_deinit(&recorder->output);
        profile_free(TAKE_PTR(recorder->sum));
}

/* With a second link, there is no moment at which the path has no file. Some file systems have no links. */
static int keep_previous(const char *path, Error *error) {
        _cleanup_free_ char *old = string_format("%s.old", path);

        if (access(path, F_OK) < 0)
                return 0;
        unlink(old);
        if (link(path, old) < 0 && rename(path, old) < 0)
                return error_set(error, errno, "unwritable", "cannot keep the previous recording as %s: %m", old);
        return 0;
}

static int recorder_write(Recorder *recorder, const Bytes *bytes, Error *error) {
        Output *output = &recorder->output;
        int r = 0;

        fwrite(bytes->items, 1, bytes->n, output->file);
        if (output->temporary && fflush(output->file) == 0)
                r = keep_previous(output->path, error);
        r = r ?: output_commit(output, error);
        if (r == 0 && output->reader_gone)
                r = error_set(error, EPIPE, "unwritable", "cannot write the recording: %m");
        recorder->has_begun |= r == 0;
        recorder->size_bytes += bytes->n;
        return r;
}

static size_t unpacked_size(const msgpack_object *body) {
        _cleanup_(packer_deinit) Packer packer = {};

        pack_value(&packer, body);
        return packer.bytes.n;
}

int recorder_add(Recorder *recorder, const msgpack_object *body, Error *error) {
        _cleanup_(profile_freep) Profile *profile = NULL;
        _cleanup_(array_cleanup) Bytes bytes = {};
        int r = profile_decode(body, &profile, error);

        if (r < 0)
                return r;
        if (!recorder->has_begun)
                archive_begin(&bytes, recorder->command);
        archive_add(&bytes, profile);
        r = recorder_write(recorder, &bytes, error);
        if (r < 0)
                return r;

        /* With the same start time, equal samples of different updates are merged. */
        profile->start_ns = recorder->sum->start_ns ?: profile->start_ns;
        profile_add(recorder->sum, profile, &(Query){});
        recorder->unpacked_bytes += unpacked_size(body);
        recorder->is_full = recorder->unpacked_bytes > FULL_BYTES;
        return 0;
}

int recorder_finish(Recorder *recorder, Error *error) {
        _cleanup_(array_cleanup) Bytes bytes = {};

        archive_end(&bytes);
        return recorder_write(recorder, &bytes, error);
}
