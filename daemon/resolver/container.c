#include "daemon/resolver/container.h"

#include <fcntl.h>
#include <glob.h>
#include <json.h>
#include <pwd.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "daemon/resolver/sandbox.h"
#include "proto/base/array.h"
#include "proto/base/file.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"
#include "proto/base/parse.h"

#define FILES_MAX 8
#define FILE_MAX_BYTES (2 * MIB)

DEFINE_CLEANUP(json_object *, json_object_put)

typedef ARRAY(char *) Texts;

/* A file is ROOT/FOLDER/ID/FILE, or ROOT/FOLDER if it lists all containers. */
typedef struct Location {
        const char *root, *user_root; /* globs; "~" is the user's home, and "$" their folder in /run/user */
        const char *folder, *file;
} Location;

/* Those that know of pods come first. */
static const Location locations[] = {
        { "{/var/lib/docker{,/[0-9]*.[0-9]*},/var/snap/docker/common/var-lib-docker}", "~/.local/share/docker",
          "containers", "config.v2.json" },
        { "{/run,/run/k3s,/var/snap/microk8s/common/run}/containerd", NULL, "io.containerd.runtime.v2.task/*",
          "config.json" },
        { "{/run,/var/lib}/containers/storage", NULL, "*-containers", "userdata/config.json" },
        { "{/var/lib,/run}/containers/storage", "~/.local/share/containers/storage",
          "*-containers/{,volatile-}containers.json" },
        { NULL, "$/containers", "*-containers/volatile-containers.json" },
};

/* Of Docker's labels and of an OCI configuration's annotations. */
static const struct {
        const char *key;
        ContainerField field;
} labels[] = {
        { "io.kubernetes.container.name", CONTAINER_NAME },
        { "io.kubernetes.pod.name", CONTAINER_POD },
        { "io.kubernetes.pod.namespace", CONTAINER_NAMESPACE },
        { "io.kubernetes.cri.container-name", CONTAINER_NAME },
        { "io.kubernetes.cri.sandbox-name", CONTAINER_POD },
        { "io.kubernetes.cri.sandbox-namespace", CONTAINER_NAMESPACE },
        { "nerdctl/name", CONTAINER_NAME },
};

static json_object *member(json_object *object, const char *key) {
        return json_object_object_get(object, key);
}

static const char *text_of(json_object *value) {
        return json_object_is_type(value, json_type_string) ? json_object_get_string(value) : "";
}

static size_t length_of(json_object *value) {
        return json_object_is_type(value, json_type_array) ? json_object_array_length(value) : 0;
}

static void names_offer(ContainerNames *names, ContainerField field, const char *text) {
        if (!*names->of[field] && strlen(text) < sizeof(names->of[field]))
                strcpy(names->of[field], text);
}

void container_names_parse(ContainerNames *names, const char *id, const char *text) {
        _cleanup_(json_object_putp) json_object *root = json_tokener_parse(text);
        json_object *labelled = member(root, "annotations") ?: member(member(root, "Config"), "Labels");
        const char *name = text_of(member(root, "Name"));

        for (size_t i = 0; i < ELEMENTSOF(labels); i++)
                names_offer(names, labels[i].field, text_of(member(labelled, labels[i].key)));
        names_offer(names, CONTAINER_NAME, name + (*name == '/'));
        for (size_t i = 0; i < length_of(root); i++) {
                json_object *entry = json_object_array_get_idx(root, i), *list = member(entry, "names");

                if (strcmp(text_of(member(entry, "id")), id) == 0 && length_of(list) > 0)
                        names_offer(names, CONTAINER_NAME, text_of(json_object_array_get_idx(list, 0)));
        }
}

/* Only a regular file is opened, and only its owner's: a link must not bring a user the names of others. */
static void read_file(Texts *texts, const char *path, uid_t owner) {
        _cleanup_close_ int fd = open(path, O_PATH | O_CLOEXEC);
        _cleanup_free_ char *opened = string_format("/proc/self/fd/%d", fd);
        struct stat status;
        char *text;

        if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == owner &&
            file_read(AT_FDCWD, opened, FILE_MAX_BYTES, &text, NULL) == 0)
                array_push(texts, text);
}

static void read_location(Texts *texts, const Location *location, const char *id, uid_t uid) {
        const char *root = uid ? location->user_root : location->root;
        const struct passwd *user = root && *root == '~' ? getpwuid(uid) : NULL;
        _cleanup_(globfree) glob_t found = {};

        if (!root || (*root == '~' && !user))
                return;

        _cleanup_free_ char *base = user  ? string_format("%s%s", user->pw_dir, root + 1)
                                    : uid ? string_format("/run/user/%u%s", uid, root + 1)
                                          : string_copy(root);
        _cleanup_free_ char *pattern =
                location->file ? string_format("%s/%s/%s/%s", base, location->folder, id, location->file)
                               : string_format("%s/%s", base, location->folder);
        glob(pattern, GLOB_BRACE, NULL, &found);
        for (size_t i = 0; i < found.gl_pathc && texts->n < FILES_MAX; i++)
                read_file(texts, found.gl_pathv[i], uid);
}

int container_main(const char *id, const char *user) {
        _cleanup_(array_cleanup) Texts texts = {};
        ContainerNames names = {};
        uint64_t uid;
        Error error;

        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (strspn(id, "0123456789abcdef") != strlen(id) || parse_number(user, 0, UINT32_MAX, &uid) < 0)
                return EINVAL;
        for (size_t i = 0; i < ELEMENTSOF(locations); i++)
                read_location(&texts, &locations[i], id, (uid_t) uid);
        if (texts.n == 0)
                return ENOENT;

        /* json-c seeds its hash tables at their first use, from a source that the sandbox may close. */
        json_object_put(json_tokener_parse("{\"seed\": 0}"));
        if (sandbox_enter(CONTAINER_FD_REPLY, &error) < 0)
                return EPERM;
        ARRAY_FOREACH(text, &texts) {
                container_names_parse(&names, id, *text);
                free(*text);
        }
        return send(CONTAINER_FD_REPLY, &names, sizeof(names), 0) < 0 ? errno : 0;
}
