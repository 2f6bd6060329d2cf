/* The started name, script and title, from a process's arguments. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "daemon/collect/invocation.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

/* Each argument ends in "|". */
static Invocation read_line(const char *file, const char *path, const char *line) {
        _cleanup_free_ char *arguments = string_copy(line);

        for (char *rest = arguments; strsep(&rest, "|");)
                continue;
        return invocation_read(file, path, arguments, strlen(line));
}

static void test_scripts(void **state) {
        static const char *const cases[][2] = {
                { "python3|-u|/srv/app.py|--port|1|", "app.py" },
                { "python3.13t|-X|dev|-Wignore|-um|http.server|", "http.server" },
                { "python3|-mpip|", "pip" },
                { "python3|--|app/|", "app" },
                { "python3|-Ic|secret|a.py|", "" },
                { "python3|-csecret|a.py|", "" },
                { "python3|-|a.py|", "" },
                { "python3|/dev/fd/63|", "" },
                { "python3|cut-sho", "" },
                { "python3-config|a.py|", "" },
                { "perl|-Ilib|-I|lib|-Mstrict|-w|a.pl|", "a.pl" },
                { "perl|-i.bak|-l012pe|secret|a.txt|", "" },
                { "perl|-de|secret|", "" },
                { "perl|-E|secret|", "" },
                { "ruby3.1|-r|json|--yjit|-W:no-deprecated|bin/rails|", "rails" },
                { "ruby|-rjson|-ne|secret|", "" },
                { "php8.2|-d|password=secret|-f|a.php|", "a.php" },
                { "php|-r|secret|", "" },
                { "node|--require|hook.js|--max-old-space-size=99|--expose-gc|server.mjs|", "server.mjs" },
                { "node|--eval=secret|a.js|", "" },
                { "node|-pe|secret|", "" },
                { "node|--unheard-of|secret|a.js|", "" },
                { "java|-Xmx1g|-Dkey=secret|-ea|-jar|/opt/shop.jar|", "shop.jar" },
                { "java|-server|-cp|a.jar|--add-opens|a/b=c|org.shop.Main|x|", "org.shop.Main" },
                { "java|-p|mods|-m|shop/org.shop.Main|", "org.shop.Main" },
                { "java|@options|secret|", "" },
                { "bash|-eo|pipefail|+x|backup.sh|", "backup.sh" },
                { "sh|-ec|secret|name|", "" },
                { "bash|-s|secret|", "" },
                { "sha1sum|file|", "" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                _cleanup_free_ char *name = memory_copy(cases[i][0], strcspn(cases[i][0], "|"));
                Invocation found = read_line("file", name, cases[i][0]);

                assert_string_equal(found.started, name);
                assert_string_equal(found.script, cases[i][1]);
                assert_false(found.is_retitled);
        }
}

static void test_started_names(void **state) {
        static const struct {
                const char *file, *path, *line, *started, *script;
                bool is_retitled;
        } cases[] = {
                { "redis-check-rdb", "/usr/bin/redis-server", "/usr/bin/redis-server *:6379||", "redis-server", "",
                  true },
                { "nginx", "/usr/sbin/nginx", "nginx: master process /usr/sbin/nginx|", "nginx", "", true },
                { "node", "/usr/bin/node", "my-title||||", "node", "", true },
                { "mawk", "./sum", "/usr/bin/awk|-f|./sum|x|", "awk", "sum" },
                { "cat", "/usr/bin/cat", "/bin/cat|/usr/bin/cat|", "cat", "" },
                { "bash", "/bin/bash", "-bash|", "bash", "" },
                { "a b", "/opt/a b", "/opt/a b|", "a b", "" },
                { "runc", "/proc/self/exe", "runc|init|", "", "" },
                { "python3.11", "/venv/bin/app", "/venv/bin/app|a.py|", "app", "a.py" },
        };

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                Invocation found = read_line(cases[i].file, cases[i].path, cases[i].line);

                assert_string_equal(found.started, cases[i].started);
                assert_string_equal(found.script, cases[i].script);
                assert_int_equal(found.is_retitled, cases[i].is_retitled);
        }
}

static void test_titles(void **state) {
        char title[RECORD_TITLE_MAX_BYTES];

        assert_string_equal(invocation_title("./db -D data", false, "./db", title), "");
        assert_string_equal(invocation_title("./db -D data", false, "db: idle   ", title), "db: idle");
        assert_string_equal(invocation_title("db: idle", true, "db: idle", title), "db: idle");
        assert_string_equal(invocation_title("", false, "not known to differ", title), "");
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_scripts),
                cmocka_unit_test(test_started_names),
                cmocka_unit_test(test_titles),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
