#include "daemon/keep/cgroup-path.h"

#include <string.h>

#include "daemon/channel/container.h"
#include "proto/base/macro.h"
#include "proto/base/text.h"

static bool is_unit(const char *name) {
        static const char *const suffixes[] = { ".service", ".scope", ".socket", ".mount", ".swap" };

        for (size_t i = 0; i < ELEMENTSOF(suffixes); i++)
                if (text_ends_with(name, suffixes[i]))
                        return true;
        return false;
}

const char *cgroup_path_unit(const char *path, char buffer[CGROUP_NAME_MAX_BYTES]) {
        *buffer = 0;
        while (*(path += strspn(path, "/"))) {
                int length = (int) strcspn(path, "/");
                char name[CGROUP_NAME_MAX_BYTES];

                /* systemd puts an underscore before a name that could clash with the kernel's files. */
                snprintf(name, sizeof(name), "%.*s", length - (*path == '_'), path + (*path == '_'));
                path += length;
                if (text_ends_with(name, ".slice"))
                        continue;
                if (!is_unit(name) || (*buffer && strcmp(name, "init.scope") == 0))
                        break;
                strcpy(buffer, name);
                if (!text_after(name, "user@"))
                        break;
        }
        return buffer;
}

const char *cgroup_path_container(const char *path, char buffer[CGROUP_NAME_MAX_BYTES]) {
        *buffer = 0;
        while (*path) {
                size_t digits = strspn(path, "0123456789abcdef");
                const char *lxc = text_after(path, "/lxc.payload.");

                if (digits == CONTAINER_ID_DIGITS)
                        snprintf(buffer, CGROUP_NAME_MAX_BYTES, "%.*s", CONTAINER_ID_DIGITS, path);
                else if (lxc)
                        snprintf(buffer, CGROUP_NAME_MAX_BYTES, "%.*s", (int) strcspn(lxc, "/"), lxc);
                path += digits ?: 1;
        }
        return buffer;
}
