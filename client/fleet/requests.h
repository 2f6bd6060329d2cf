/* For a server that takes profiles of a limited size, and would count one twice: sends a slice in as many requests as it
 * takes, and after a failure goes on with the one that failed. */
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

/* `path`, or NULL if the user's URL ends in that already. */
const char *requests_path(const Push *push, const char *path);
