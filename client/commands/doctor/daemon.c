/* The checks of the connection to the daemon, and of what it says about itself. */
#include <grp.h>
#include <inttypes.h>
#include <pwd.h>
#include <sys/stat.h>

#include "client/base/shell.h"
#include "client/commands/doctor/checks.h"
#include "client/source/status.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"
#include "proto/wire/wire.h"

#define COMMAND_RESTART "sudo systemctl restart cpuprofd"
#define COMMAND_LOG "sudo journalctl -u cpuprofd -n 20"

/* In `format`, %s stands for `word`, quoted for the shell. */
#define COMMAND_WITH(format, word)                                \
        ({                                                        \
                _cleanup_free_ char *quoted_ = shell_quote(word); \
                string_format(format, quoted_);                   \
        })

static char *command_to_start_daemon(const Endpoint *endpoint) {
        if (strcmp(endpoint->socket, WIRE_DEFAULT_SOCKET) != 0)
                return COMMAND_WITH("sudo cpuprofd --socket %s", endpoint->socket);
        if (access("/run/systemd/system", F_OK) == 0)
                return string_copy("sudo systemctl enable --now cpuprofd");
        return string_copy("sudo cpuprofd");
}

/* The socket itself, or the first folder on the way to it that this user cannot enter. */
static char *command_to_open_way(const char *socket) {
        _cleanup_free_ char *path = string_copy(socket);

        for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
                *slash = '\0';
                if (access(path, X_OK) < 0)
                        return COMMAND_WITH("sudo chmod a+x %s", path);
                *slash = '/';
        }
        return COMMAND_WITH("sudo chmod a+rw %s", path);
}

static Finding check_socket(const Evidence *evidence) {
        const Endpoint *endpoint = evidence->endpoint;
        _cleanup_free_ char *fix = NULL;
        struct stat file;

        if (evidence->status)
                return finding(VERDICT_OK, NULL, "a daemon answers at %s", endpoint->socket);
        if (endpoint->host) {
                fix = COMMAND_WITH("ssh %s cpuprof doctor", endpoint->host);
                return finding(VERDICT_PROBLEM, fix, "%s", evidence->error.message);
        }
        if (evidence->failure == -EACCES) {
                fix = command_to_open_way(endpoint->socket);
                return finding(VERDICT_PROBLEM, fix, "you may not connect to %s", endpoint->socket);
        }
        if (stat(endpoint->socket, &file) == 0 && !S_ISSOCK(file.st_mode))
                return finding(VERDICT_PROBLEM, "cpuprof --socket " WIRE_DEFAULT_SOCKET " doctor", "%s is not a socket",
                               endpoint->socket);
        if (evidence->failure == -ENOENT || evidence->failure == -ECONNREFUSED) {
                fix = command_to_start_daemon(endpoint);
                return finding(VERDICT_PROBLEM, fix, "no daemon is running at %s", endpoint->socket);
        }
        return finding(VERDICT_PROBLEM, COMMAND_RESTART " || " COMMAND_LOG, "%s", evidence->error.message);
}

static bool group_lists(const struct group *group, const char *user) {
        for (char **member = group->gr_mem; *member; member++)
                if (strcmp(*member, user) == 0)
                        return true;
        return false;
}

static Finding check_group(const Evidence *evidence) {
        _cleanup_free_ char *name = value_string(value_get(evidence->status, "group")) ?: string_copy("cpuprof");
        _cleanup_free_ char *fix = NULL;
        const struct passwd *user = getpwuid(getuid());
        const struct group *group = getgrnam(name);
        bool is_local = !evidence->endpoint->host;

        if (status_sees_all(evidence->status, geteuid() == 0 && is_local))
                return finding(VERDICT_OK, NULL, "you see every process, as do the members of the group %s%s", name,
                               is_local && !group ? ", which does not exist yet" : "");
        if (is_local && !group) {
                fix = COMMAND_WITH("sudo groupadd --system --users \"$USER\" %s", name);
                return finding(VERDICT_NOTE, fix, "you see your own processes; there is no group %s to see all", name);
        }
        if (is_local && group_member(group->gr_gid) && !evidence->status)
                return finding(VERDICT_OK, NULL, "you are in the group %s, which sees every process", name);
        if (is_local && user && group_lists(group, user->pw_name)) {
                fix = COMMAND_WITH("newgrp %s", name);
                return finding(VERDICT_PROBLEM, fix, "you were added to the group %s after you logged in", name);
        }
        fix = COMMAND_WITH("sudo usermod -aG %s \"$USER\"", name);
        return finding(VERDICT_NOTE, fix, "you see your own processes; the group %s sees all", name);
}

static Finding check_versions(const Evidence *evidence) {
        _cleanup_free_ char *version = value_string(value_get(evidence->status, "version")) ?: string_copy("?");
        bool same_protocol = value_uint(value_get(evidence->status, "protocol"), 0) == WIRE_PROTOCOL_VERSION;
        bool is_older = strverscmp(version, CPUPROF_VERSION) < 0 && !evidence->endpoint->host;

        if (!evidence->status)
                return finding(VERDICT_NOTE, NULL, "the client is " CPUPROF_VERSION "; no daemon tells its version");
        if (same_protocol && strcmp(version, CPUPROF_VERSION) == 0)
                return finding(VERDICT_OK, NULL, "client and daemon are both " CPUPROF_VERSION);
        return finding(same_protocol && evidence->endpoint->host ? VERDICT_NOTE : VERDICT_PROBLEM,
                       is_older ? COMMAND_RESTART : "sudo apt-get install ./cpuprof_*.deb  # the same one for both",
                       "the client is " CPUPROF_VERSION " and the daemon %s%s", version,
                       same_protocol ? "" : ", with another protocol");
}

static Finding check_samples(const Evidence *evidence) {
        uint64_t n_lost = status_lost(evidence->status, LOSS_MAX);

        if (!value_get(evidence->status, "window"))
                return (Finding){};
        if (n_lost > 0)
                return finding(VERDICT_NOTE, NULL, "%" PRIu64 " lost in the window; 'cpuprof status' gives the causes",
                               n_lost);
        return finding(VERDICT_OK, NULL, "none lost in the window");
}

static Finding check_history(const Evidence *evidence) {
        const msgpack_object *history = value_get(evidence->status, "history");
        _cleanup_free_ char *problem = value_string(value_get(history, "problem"));

        if (!history)
                return (Finding){};
        if (problem && *problem)
                return finding(VERDICT_PROBLEM, COMMAND_LOG, "%s", problem);
        return finding(VERDICT_OK, NULL, value_bool(value_get(history, "enabled"), true) ? "on" : "off");
}

const Check daemon_checks[] = {
        { "socket", check_socket },   { "group", check_group },     { "versions", check_versions },
        { "samples", check_samples }, { "history", check_history }, {},
};
