#include "daemon/instruments/waits/object.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "proto/base/macro.h"

#define ELLIPSIS "..."

/* The record has the names innermost first, so the path is built from its end. */
static void name_path(Object *object, const struct record_object *record, size_t names_bytes) {
        char path[sizeof(ELLIPSIS) + sizeof(record->names)], *end = path + sizeof(path) - 1, *start = end;

        for (size_t at = 0, n; at < names_bytes; at += n + 1) {
                n = strnlen(record->names + at, names_bytes - at - 1);
                start = memcpy(start - n, record->names + at, n);
                *--start = '/';
        }
        *end = 0;

        size_t room = sizeof(object->name) - sizeof(ELLIPSIS);
        bool is_cut = record->flags & OBJECT_TRUNCATED || (size_t) (end - start) > room;
        start = (size_t) (end - start) > room ? end - room : start + (record->flags & OBJECT_PATHLESS && *start);
        snprintf(object->name, sizeof(object->name), "%s%.*s", is_cut ? ELLIPSIS : "", (int) room,
                 *start ? start : "/");
}

static void name_inet(Object *object, const struct record_object *record) {
        const char *protocol = record->protocol == IPPROTO_TCP ? "tcp" : record->protocol == IPPROTO_UDP ? "udp" : "ip";
        bool is_v6 = record->family == AF_INET6;
        char address[INET6_ADDRSTRLEN];

        if (!record->remote_port)
                snprintf(object->name, sizeof(object->name), "%s port %u", protocol, record->local_port);
        else
                snprintf(object->name, sizeof(object->name), "%s %s%s%s:%u", protocol, is_v6 ? "[" : "",
                         inet_ntop(record->family, record->remote_address, address, sizeof(address)), is_v6 ? "]" : "",
                         ntohs(record->remote_port));
}

Object object_from_record(const struct record_object *record) {
        size_t names_bytes = MIN((size_t) record->names_bytes, sizeof(record->names));
        bool is_pathless = record->flags & OBJECT_PATHLESS;
        Object object = { .brings_work = record->flags & OBJECT_SERVES || S_ISCHR(record->mode) };

        if (record->family == AF_INET || record->family == AF_INET6)
                name_inet(&object, record);
        else if (record->family == AF_UNIX && names_bytes > 0) {
                bool is_abstract = !record->names[0];

                snprintf(object.name, sizeof(object.name), "unix %s%.*s", is_abstract ? "@" : "",
                         (int) MIN(names_bytes - is_abstract, sizeof(object.name) - sizeof("unix @")),
                         record->names + is_abstract);
        } else if (S_ISSOCK(record->mode) || (S_ISFIFO(record->mode) && is_pathless))
                snprintf(object.name, sizeof(object.name), "%s:[%llu]", S_ISSOCK(record->mode) ? "socket" : "pipe",
                         record->inode);
        else
                name_path(&object, record, names_bytes);

        /* Such as "[eventfd]" and "inotify"; and netlink's notices. */
        object.brings_work |= (is_pathless && !S_ISFIFO(record->mode)) || record->family == AF_NETLINK;
        return object;
}
