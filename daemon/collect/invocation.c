#include "daemon/collect/invocation.h"

#include <string.h>

#include "daemon/collect/runtimes/scripts.h"
#include "proto/base/array.h"
#include "proto/base/macro.h"
#include "proto/base/text.h"

#define USUAL_WORDS 64

/* The last part of a path, unless that is only the number of a descriptor, or "exe". */
static void copy_name(char name[static NAME_MAX + 1], const char *path) {
        size_t end = strlen(path), start;

        if (text_after(path, "/dev/fd/") || text_after(path, "/dev/stdin") || text_after(path, "/proc/"))
                return;
        while (end > 0 && path[end - 1] == '/')
                end--;
        for (start = end; start > 0 && path[start - 1] != '/';)
                start--;
        *(char *) mempcpy(name, path + start, MIN(end - start, (size_t) NAME_MAX)) = 0;
}

Invocation invocation_read(const char *file, const char *path, const char *arguments, size_t size) {
        _cleanup_(array_cleanup) ARRAY(const char *) words = {};
        Invocation invocation = {};

        array_reserve(&words, USUAL_WORDS);
        for (const char *end; size > 0 && (end = memchr(arguments, 0, size)); arguments = end + 1) {
                array_push(&words, arguments);
                size -= (size_t) (end + 1 - arguments);
        }
        copy_name(invocation.started, path);
        if (words.n == 0)
                return invocation;

        /* A login shell's name follows a dash. */
        const char *first = words.items[0] + (*words.items[0] == '-');
        bool names_path =
                strcmp(basename(first), basename(path)) == 0 && (!strchr(first, ' ') || text_ends_with(path, first));

        /* For a script that starts with "#!", the kernel puts the interpreter and at most one option before its path.
         */
        for (size_t i = 1; i <= 2 && i < words.n && !names_path && *first == '/'; i++)
                if (*path && strcmp(words.items[i], path) == 0) {
                        copy_name(invocation.started, first);
                        copy_name(invocation.script, path);
                        return invocation;
                }

        /* Most titles are followed by blanks up to the end of the arguments. */
        invocation.is_retitled = *path && !names_path && (words.n == 1 || !*words.items[1] || strchr(first, ' '));
        if (!invocation.is_retitled)
                copy_name(invocation.script, script_find(invocation.started, words.items + 1, words.n - 1)
                                                     ?: script_find(file, words.items + 1, words.n - 1) ?: "");
        return invocation;
}

const char *invocation_title(const char *cmdline, bool is_retitled, const char *first,
                             char buffer[static RECORD_TITLE_MAX_BYTES]) {
        size_t length = strnlen(first, RECORD_TITLE_MAX_BYTES - 1);
        const char *rest = text_after(cmdline, first);

        if (!*cmdline || (!is_retitled && rest && (!*rest || *rest == ' ' || length == RECORD_TITLE_MAX_BYTES - 1)))
                return "";
        while (length > 0 && first[length - 1] == ' ')
                length--;
        *(char *) mempcpy(buffer, first, length) = 0;
        return buffer;
}
