#include "client/fleet/cursor.h"

#include <inttypes.h>
#include <sys/stat.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "client/base/output.h"
#include "proto/base/file.h"
#include "proto/base/memory.h"

static char *state_dir(const Push *push) {
        const char *given = push->state_dir ?: getenv("STATE_DIRECTORY"), *xdg = getenv("XDG_STATE_HOME");

        if (given)
                return string_copy(given);
        return xdg && *xdg ? string_format("%s/cpuprof", xdg)
                           : string_format("%s/.local/state/cpuprof", getenv("HOME") ?: "");
}

static char *cursor_path(const Push *push, const Endpoint *endpoint) {
        _cleanup_free_ char *key = string_format("%s %s %s", push->server.url, endpoint->host ?: "", endpoint->socket);
        _cleanup_free_ char *folder = state_dir(push);

        return string_format("%s/push-%016" PRIx64, folder, (uint64_t) XXH64(key, strlen(key), 0));
}

int cursor_save(const Push *push, const Endpoint *endpoint, uint64_t end_ns, Error *error) {
        _cleanup_free_ char *path = cursor_path(push, endpoint);
        _cleanup_(output_deinit) Output output = {};

        for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
                *slash = 0;
                mkdir(path, 0700);
        }

        int r = output_open(&output, path, error);
        if (r < 0)
                return r;
        fprintf(output.file, "%" PRIu64 "\n", end_ns);
        return output_commit(&output, error);
}

int cursor_load(const Push *push, const Endpoint *endpoint, uint64_t *ret_end_ns, Error *error) {
        _cleanup_free_ char *path = cursor_path(push, endpoint), *line = NULL;
        int r = file_read_line(path, &line);

        *ret_end_ns = 0;
        /* Nothing is sent that could not be noted. */
        if (r == -ENOENT)
                return cursor_save(push, endpoint, 0, error);
        if (r < 0 || (r = parse_number(line, 0, UINT64_MAX, ret_end_ns)) < 0)
                return error_set(error, r, "state", "cannot read %s: %m; remove it to start again", path);
        return 0;
}
