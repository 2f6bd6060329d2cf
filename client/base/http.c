#include "client/base/http.h"

/* Its checks of types are macros, which hide the functions that LIBRARY_CALL() needs. */
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <fcntl.h>

#include "proto/base/clock.h"
#include "proto/base/file.h"
#include "proto/base/library.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#define LIBRARY "libcurl.so.4"
#define BOM "\xef\xbb\xbf"
#define PASSWORD_MAX_BYTES (8 * KIB)

#define CALL(function, ...) LIBRARY_CALL(http->library, function, __VA_ARGS__)
#define SET(option, value) CALL(curl_easy_setopt, http->curl, option, value)

struct Http {
        void *library;
        CURL *curl;
        char *url;
        HttpReply reply;
        char problem[CURL_ERROR_SIZE];
};

static const char *url_authority(const char *url) {
        return text_after(url, "http://") ?: text_after(url, "https://");
}

/* The length of what comes before the host's "@", or 0. */
static size_t url_login_length(const char *url) {
        const char *authority = url_authority(url), *at = memrchr(authority, '@', strcspn(authority, "/"));

        return at ? (size_t) (at - authority) : 0;
}

int option_url(void *field, const Option *option, const char *argument, Error *error) {
        if (!url_authority(argument) || strchr("/:", *url_authority(argument)))
                return error_usage(error, "give a URL such as http://HOST:PORT or https://USER@HOST:PORT");
        if (memchr(url_authority(argument), ':', url_login_length(argument)) || strpbrk(argument, "?#"))
                return error_usage(error, "a URL cannot have a password, which every user could read, or parameters; "
                                          "use --password-file");
        *(const char **) field = argument;
        return 0;
}

static int read_password(const HttpServer *server, char **ret_password, Error *error) {
        const char *credentials = getenv("CREDENTIALS_DIRECTORY");
        _cleanup_free_ char *credential = credentials ? string_format("%s/password", credentials) : NULL;
        const char *path = server->password_file ?: credential;
        int r = path ? file_read(AT_FDCWD, path, PASSWORD_MAX_BYTES, ret_password, NULL) : -ENOENT;

        if (r == -ENOENT && !server->password_file)
                return 0;
        if (r < 0)
                return error_set(error, r, "password", "cannot read the password in %s: %m", path);

        const char *line = text_after(*ret_password, BOM) ?: *ret_password;
        free(EXCHANGE(*ret_password, memory_copy(line, strcspn(line, "\r\n"))));
        return 0;
}

static size_t on_data(char *data, size_t one, size_t size, void *userdata) {
        Bytes *body = userdata;

        if (body->n + size > HTTP_REPLY_MAX_BYTES)
                return 0;
        array_append(body, data, size);
        return size;
}

int http_open(const HttpServer *server, uint64_t timeout_ns, Http **ret_http, Error *error) {
        _cleanup_(http_freep) Http *http = memory_new(Http, 1);
        _cleanup_free_ char *password = NULL;
        int r = read_password(server, &password, error);

        if (r < 0)
                return r;
        http->library = dlopen(LIBRARY, RTLD_NOW | RTLD_NODELETE);
        if (!http->library || !(http->curl = CALL(curl_easy_init, )))
                return error_set(error, ENOENT, "unsupported", "cannot load " LIBRARY ": install libcurl");

        http->url = memory_copy(server->url, strlen(server->url) - text_ends_with(server->url, "/"));
        SET(CURLOPT_USERAGENT, "cpuprof/" CPUPROF_VERSION);
        SET(CURLOPT_TIMEOUT_MS, (long) MIN(timeout_ns / NS_PER_MSEC, (uint64_t) INT32_MAX));
        SET(CURLOPT_ERRORBUFFER, http->problem);
        SET(CURLOPT_WRITEFUNCTION, on_data);
        SET(CURLOPT_WRITEDATA, &http->reply.body);
        /* On a connection that it has used before, libcurl sends a request again if the reply is lost. */
        SET(CURLOPT_FORBID_REUSE, 1L);
        if (server->ca_file)
                SET(CURLOPT_CAINFO, server->ca_file);
        if (password && *password && url_login_length(server->url) > 0) {
                _cleanup_free_ char *user = memory_copy(url_authority(server->url), url_login_length(server->url));

                SET(CURLOPT_USERNAME, user);
                SET(CURLOPT_PASSWORD, password);
        } else if (password && *password) {
                SET(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
                SET(CURLOPT_XOAUTH2_BEARER, password);
        }
        *ret_http = TAKE_PTR(http);
        return 0;
}

void http_free(Http *http) {
        if (!http)
                return;
        if (http->curl)
                CALL(curl_easy_cleanup, http->curl);
        array_deinit(&http->reply.body);
        free(http->url);
        free(http);
}

static char *request_url(Http *http, const HttpRequest *request) {
        char *url = string_format("%s%s", http->url, request->path ?: "");

        for (size_t i = 0; request->parameters && request->parameters[i]; i += 2) {
                char *value = CALL(curl_easy_escape, http->curl, request->parameters[i + 1], 0);

                free(EXCHANGE(url, string_format("%s%c%s=%s", url, i ? '&' : '?', request->parameters[i], value)));
                CALL(curl_free, value);
        }
        return url;
}

static CURLcode perform(Http *http, const HttpRequest *request) {
        _cleanup_free_ char *url = request_url(http, request);
        struct curl_slist *headers = CALL(curl_slist_append, NULL, "Expect:");
        curl_mime *form = NULL;

        for (size_t i = 0; request->headers && request->headers[i]; i++)
                headers = CALL(curl_slist_append, headers, request->headers[i]);
        SET(CURLOPT_URL, url);
        SET(CURLOPT_HTTPHEADER, headers);
        if (request->file) {
                curl_mimepart *part = CALL(curl_mime_addpart, form = CALL(curl_mime_init, http->curl));

                CALL(curl_mime_name, part, request->file);
                CALL(curl_mime_filename, part, request->file);
                CALL(curl_mime_data, part, request->body ?: "", request->size);
                for (size_t i = 0; request->fields && request->fields[i]; i += 2) {
                        CALL(curl_mime_name, part = CALL(curl_mime_addpart, form), request->fields[i]);
                        CALL(curl_mime_data, part, request->fields[i + 1], CURL_ZERO_TERMINATED);
                }
                SET(CURLOPT_MIMEPOST, form);
        } else {
                SET(CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t) request->size);
                SET(CURLOPT_POSTFIELDS, request->body ?: "");
        }

        CURLcode code = CALL(curl_easy_perform, http->curl);
        SET(CURLOPT_MIMEPOST, NULL);
        CALL(curl_mime_free, form);
        CALL(curl_slist_free_all, headers);
        return code;
}

int http_post(Http *http, const HttpRequest *request, Error *error) {
        HttpReply *reply = &http->reply;
        curl_off_t retry_after = 0;

        *reply = (HttpReply){ .body = { reply->body.items, 0, reply->body.allocated } };
        CURLcode code = perform(http, request);
        array_reserve(&reply->body, 1);
        reply->body.items[reply->body.n] = 0;

        if (code == CURLE_WRITE_ERROR)
                return error_set(error, E2BIG, "limit", "the answer of %s is longer than %zu MiB: select less",
                                 http->url, HTTP_REPLY_MAX_BYTES / MIB);
        if (code != CURLE_OK)
                return error_set(error, code == CURLE_OPERATION_TIMEDOUT ? ETIMEDOUT : ECONNABORTED, "http",
                                 "no answer from %s: %s%s", http->url,
                                 *http->problem ? http->problem : CALL(curl_easy_strerror, code),
                                 code == CURLE_OPERATION_TIMEDOUT ? "; --timeout allows more" : "");

        CALL(curl_easy_getinfo, http->curl, CURLINFO_RESPONSE_CODE, &reply->status);
        CALL(curl_easy_getinfo, http->curl, CURLINFO_RETRY_AFTER, &retry_after);
        reply->retry_after_ns = (uint64_t) CLAMP(retry_after, 0, 3600) * NS_PER_SEC;
        if (reply->status / 100 != 2)
                return error_set(error, EREMOTEIO, "http", "%s answers %ld: %.*s", http->url, reply->status,
                                 (int) MIN(strcspn(reply->body.items, "\n"), (size_t) 300), reply->body.items);
        return 0;
}

const HttpReply *http_reply(const Http *http) {
        return &http->reply;
}
