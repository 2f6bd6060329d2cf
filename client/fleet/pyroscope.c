/* `push --pyroscope`: pprof to /ingest, within the server's default limits. */
#include <ctype.h>
#include <endian.h>
#include <inttypes.h>

#include "client/fleet/requests.h"
#include "client/formats/format.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/model/profile-copy.h"

#define PROFILE_MAX_SAMPLES 16000
/* Unpacked. A profile may have 4 MiB, but one beyond the rate limiter's burst of 2 would be put off for ever. */
#define PROFILE_MAX_BYTES (1536 * KIB)

/* The server makes a series of each combination of a sample's labels, so those that keep changing are left out. */
static void drop_identity(RowKind kind, void *row, const Profile *from, void *userdata) {
        Process *process = row;

        if (kind == ROW_THREAD)
                *(Thread *) row = (Thread){ .process = ((Thread *) row)->process };
        if (kind == ROW_PROCESS)
                *process = (Process){ .name = process->name,
                                      .started = process->started,
                                      .script = process->script,
                                      .unit = process->unit,
                                      .container = process->container_name ? 0 : process->container,
                                      .container_name = process->container_name,
                                      .pod = process->pod,
                                      .pod_namespace = process->pod_namespace };
}

static size_t encode(const Push *push, const Profile *part, Bytes *body) {
        FILE *file = open_memstream(&body->items, &body->n);
        uint32_t unpacked_size;

        if (!file ||
            format_write_pprof(&(Dump){ part, 1, .warnings = &(Warnings){}, .qualified = true }, file, &(Error){}) <
                    0 ||
            fclose(file) != 0)
                memory_exhausted();
        /* gzip ends with it. */
        memcpy(&unpacked_size, body->items + body->n - sizeof(unpacked_size), sizeof(unpacked_size));
        return le32toh(unpacked_size);
}

/* The syntax has no escapes, so what it cannot hold becomes "_". */
static void append_label(Bytes *name, const char *label) {
        const char *equals = strchr(label, '=');

        array_push(name, name->n > strlen("cpuprof") ? ',' : '{');
        for (const char *c = label; *c; c++)
                array_push(name,
                           (c < equals ? isalnum((unsigned char) *c) || *c == '.' : !strchr(",{}", *c)) ? *c : '_');
}

/* "cpuprof{host=db1,region=eu}". Of two labels with one key, the server takes the later. */
static char *series_name(const Push *push, const Profile *profile) {
        _cleanup_free_ char *host = string_format("host=%s", profile_string(profile, profile->host));
        Bytes name = {};

        array_append(&name, "cpuprof", strlen("cpuprof"));
        append_label(&name, host);
        ARRAY_FOREACH(label, &push->labels)
                append_label(&name, *label);
        array_append(&name, "}", 2);
        return name.items;
}

/* The server also answers 422 when it cannot store a good profile, and only its words tell the two apart. */
static bool is_refusal(const HttpReply *reply) {
        if (reply->status == 422)
                return !strstr(reply->body.items, "pushing IngestInput") ||
                       strstr(reply->body.items, "invalid_argument");
        return reply->status == 400 || reply->status == 413;
}

static int post(Push *push, const Profile *part, const Bytes *body, Error *error) {
        _cleanup_free_ char *name = series_name(push, part);
        _cleanup_free_ char *from = string_format("%" PRIu64, part->start_ns / NS_PER_SEC);
        _cleanup_free_ char *until = string_format("%" PRIu64, (part->end_ns + NS_PER_SEC - 1) / NS_PER_SEC);
        _cleanup_free_ char *rate = string_format("%" PRIu64, profile_event(part, 1)->frequency);
        const char *parameters[] = { "name",  name,         "from", from,      "until",   until, "format",
                                     "pprof", "sampleRate", rate,   "spyName", "cpuprof", NULL };
        int r = requests_post(push, "/ingest", parameters, "application/octet-stream", body, error);

        return is_refusal(http_reply(push->http)) ? -EBADMSG : r;
}

static int send_slice(Push *push, const Slice *slice, Error *error) {
        _cleanup_(profile_freep) Profile *profile = profile_new(0);
        _cleanup_(profile_copy_deinit) ProfileCopy copy;

        profile_copy_init(&copy, profile, slice->profile);
        copy.edit = drop_identity;
        profile_copy_outline(&copy);
        profile_copy_samples(&copy, slice->profile->samples.items, slice->profile->samples.n);
        return requests_send(push, profile, &(RequestFormat){ PROFILE_MAX_SAMPLES, PROFILE_MAX_BYTES, encode, post },
                             error);
}

const Destination pyroscope_destination = { .send = send_slice, .release = requests_release };
