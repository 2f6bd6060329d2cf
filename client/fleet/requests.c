#include "client/fleet/requests.h"

#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

typedef struct Progress {
        uint64_t start_ns, end_ns; /* of the profile */
        size_t n_samples, n_requests;
} Progress;

int requests_send(Push *push, const Profile *profile, const RequestFormat *format, Error *error) {
        Progress *sent = push->state = push->state ?: memory_new(Progress, 1);
        size_t max_samples = format->max_samples;

        if (sent->start_ns != profile->start_ns || sent->end_ns != profile->end_ns)
                *sent = (Progress){ profile->start_ns, profile->end_ns };

        while (sent->n_samples < profile->samples.n) {
                _cleanup_(array_cleanup) Bytes body = {};
                Profile part = *profile; /* shares the rows */

                part.samples.items += sent->n_samples;
                part.samples.n = MIN(part.samples.n - sent->n_samples, max_samples);
                /* A server may take two profiles with the same labels and time for copies of one. */
                part.start_ns = MIN(part.start_ns + sent->n_requests * NS_PER_MSEC, part.end_ns);
                if (format->encode(push, &part, &body) > format->max_bytes && part.samples.n > 1) {
                        max_samples = part.samples.n / 2;
                        continue;
                }

                int r = format->post(push, &part, &body, error);
                if (r < 0)
                        return r;
                sent->n_samples += part.samples.n;
                sent->n_requests++;
        }
        return 0;
}

void requests_release(Push *push) {
        free(TAKE_PTR(push->state));
}

int requests_post(Push *push, const char *path, const char *const *parameters, const char *type, const Bytes *body,
                  Error *error) {
        _cleanup_free_ char *with_slash = string_format("%s/", path);
        _cleanup_free_ char *content = string_format("Content-Type: %s", type);
        _cleanup_free_ char *tenant = push->tenant ? string_format("X-Scope-OrgID: %s", push->tenant) : NULL;
        bool has_path = text_ends_with(push->server.url, path) || text_ends_with(push->server.url, with_slash);
        const HttpRequest request = {
                .path = has_path ? NULL : path,
                .parameters = parameters,
                .headers = (const char *[]){ content, tenant, NULL },
                .body = body->items,
                .size = body->n,
        };

        return http_post(push->http, &request, error);
}
