/* For a server that takes profiles of a limited size, and would count one twice: sends a slice in as many requests as
 * it takes, and after a failure goes on with the one that failed. */
#pragma once

#include "client/fleet/destination.h"

typedef struct RequestFormat {
        size_t max_samples, max_bytes;
        /* Returns the size that the server's limit counts. */
        size_t (*encode)(const Push *push, const Profile *part, Bytes *body);
        /* As Destination.send(). */
        int (*post)(Push *push, const Profile *part, const Bytes *body, Error *error);
} RequestFormat;

int requests_send(Push *push, const Profile *profile, const RequestFormat *format, Error *error);
void requests_release(Push *push);

/* As http_post(). `path` is added unless the server's URL ends in it already. */
int requests_post(Push *push, const char *path, const char *const *parameters, const char *type, const Bytes *body,
                  Error *error);
