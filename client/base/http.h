/* HTTP requests to one server, through libcurl, which is loaded when the first is made. Certificates are always
 * checked, redirections are not followed, and no request is ever repeated. */
#pragma once

#include "client/base/options.h"
#include "proto/base/array.h"
#include "proto/base/macro.h"

#define HTTP_REPLY_MAX_BYTES (512 * MIB)

typedef struct HttpServer {
        const char *url; /* http[s]://[USER@]HOST[:PORT][/PATH] */
        const char
                *password_file; /* by default, the systemd credential "password". With no USER it is a bearer token */
        const char *ca_file;    /* by default, the system's authorities */
} HttpServer;

typedef struct HttpRequest {
        const char *path;              /* after that of the server's URL; may be NULL */
        const char *const *parameters; /* names and values in turn, up to NULL. They are escaped here */
        const char *const *headers;    /* "Name: value", up to NULL */
        const void *body;
        size_t size;
        const char *file;          /* if set, the body goes as a form's file of this name */
        const char *const *fields; /* the rest of that form, like `parameters` */
} HttpRequest;

typedef struct HttpReply {
        long status;
        uint64_t retry_after_ns;
        Bytes body; /* followed by a NUL */
} HttpReply;

typedef struct Http Http;

/* Stores a URL in a `const char *`. It refuses one that holds a password, which every user could read. */
OptionParser option_url;

int http_open(const HttpServer *server, uint64_t timeout_ns, Http **ret_http, Error *error);
void http_free(Http *http);
DEFINE_CLEANUP(Http *, http_free)

/* A status other than 2xx is -EREMOTEIO, with the start of the body in `error`. */
int http_post(Http *http, const HttpRequest *request, Error *error);
/* Of the last request; its status is 0 if none came. */
const HttpReply *http_reply(const Http *http);
