/* `push --otlp`: OTLP over HTTP, in its binary encoding. */
#include "client/formats/otlp.h"

#include <inttypes.h>

#include "client/fleet/requests.h"
#include "proto/base/log.h"

/* What gRPC takes by default, as a collector may pass a request on whole. */
#define REQUEST_MAX_BYTES (4 * MIB)

static size_t encode(const Push *push, const Profile *part, Bytes *body) {
        otlp_encode(part, &push->labels, body);
        return body->n;
}

/* The protocol allows a second try only after the last four. The others say that the address or the password is wrong,
 * and nothing about the profile, which can wait in history until that is put right. */
static bool may_send_again(long status) {
        return status < 400 || status == 401 || status == 403 || status == 404 || status == 429 || status == 502 ||
               status == 503 || status == 504;
}

static int post(Push *push, const Profile *part, const Bytes *body, Error *error) {
        int r = requests_post(push, "/" OTLP_SCHEMA "/profiles", NULL, "application/x-protobuf", body, error);
        const HttpReply *reply = http_reply(push->http);
        int64_t n_rejected;

        if (r < 0)
                return may_send_again(reply->status) ? r : -EBADMSG;

        _cleanup_free_ char *complaint = otlp_read_response(&reply->body, &n_rejected);
        if (n_rejected > 0)
                return error_set(error, EBADMSG, "http", "%s has rejected %" PRId64 " of its profiles: %s",
                                 push->server.url, n_rejected, complaint);
        if (complaint)
                log_warning("%s says: %.300s", push->server.url, complaint);
        return 0;
}

static int send_slice(Push *push, const Slice *slice, Error *error) {
        return requests_send(push, slice->profile, &(RequestFormat){ SIZE_MAX, REQUEST_MAX_BYTES, encode, post },
                             error);
}

const Destination otlp_destination = { .send = send_slice, .release = requests_release };
