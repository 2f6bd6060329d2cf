#include "client/analysis/annotate/instructions.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <signal.h>
#include <sys/wait.h>

#include "proto/base/library.h"
#include "proto/base/memory.h"

#define TIMEOUT_SECONDS 5
#define NOBODY 65534

static bool find_unit(void *library, int fd, uint64_t address, Dwarf_Die *ret) {
        Dwarf *dwarf = fd < 0 ? NULL : LIBRARY_CALL(library, dwarf_begin, fd, DWARF_C_READ);

        for (Dwarf_CU *unit = NULL;
             dwarf && LIBRARY_CALL(library, dwarf_get_units, dwarf, unit, &unit, NULL, NULL, ret, NULL) == 0;)
                if (LIBRARY_CALL(library, dwarf_haspc, ret, address) > 0)
                        return true;
        return false;
}

/* One line for each instruction: "NUMBER PATH". */
static void print_lines(void *library, Dwarf_Die *unit, const Instructions *instructions, FILE *file) {
        Dwarf_Attribute attribute;
        bool has_folder = LIBRARY_CALL(library, dwarf_attr, unit, DW_AT_comp_dir, &attribute);
        const char *folder = has_folder ? LIBRARY_CALL(library, dwarf_formstring, &attribute) : NULL;

        ARRAY_FOREACH(instruction, instructions) {
                Dwarf_Line *line = LIBRARY_CALL(library, dwarf_getsrc_die, unit, instruction->address);
                const char *path = (line ? LIBRARY_CALL(library, dwarf_linesrc, line, NULL, NULL) : NULL) ?: "";
                bool joins = *path != '/' && folder && *folder == '/';
                int number = 0;

                if (line)
                        LIBRARY_CALL(library, dwarf_lineno, line, &number);
                fprintf(file, "%d %s%s%.*s\n", number, joins ? folder : "", joins ? "/" : "", (int) strcspn(path, "\n"),
                        path);
        }
}

static int open_debug_file(const char *build_id) {
        if (strlen(build_id) < 3 || strchr(build_id, '/'))
                return -1;

        _cleanup_free_ char *path = string_format("/usr/lib/debug/.build-id/%.2s/%s.debug", build_id, build_id + 2);
        return open_regular(path);
}

__attribute__((noreturn)) static void run_child(const Instructions *instructions, const Binary *binary, int output_fd) {
        void *library = dlopen("libdw.so.1", RTLD_NOW);
        uint64_t address = instructions->items[0].address;
        FILE *file = fdopen(output_fd, "w");
        Dwarf_Die unit;

        /* The viewer's handlers would reset its terminal. */
        for (int number = 1; number < SIGRTMIN; number++)
                signal(number, SIG_DFL);
        alarm(TIMEOUT_SECONDS);
        if (!library || !file ||
            (geteuid() == 0 && (setgroups(0, NULL) < 0 || setgid(NOBODY) < 0 || setuid(NOBODY) < 0)))
                _exit(EXIT_FAILURE);
        if (find_unit(library, binary->fd, address, &unit) ||
            find_unit(library, open_debug_file(binary->build_id), address, &unit))
                print_lines(library, &unit, instructions, file);
        _exit(fflush(file) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void read_lines(Instructions *instructions, Pool *strings, int fd) {
        _cleanup_fclose_ FILE *file = fdopen(fd, "r");
        char text[2 * PATH_MAX], *path;

        ARRAY_FOREACH(instruction, instructions) {
                if (!file || !fgets(text, sizeof(text), file) || !(path = strchr(text, '\n')))
                        return;
                *path = 0;
                instruction->line = (uint32_t) strtoul(text, &path, 10);
                instruction->file = instruction->line && *path ? pool_add_text(strings, path + 1) : 0;
        }
}

void instructions_add_lines(Instructions *instructions, Pool *strings, const Binary *binary) {
        int fds[2];

        if (pipe2(fds, O_CLOEXEC) < 0)
                return;

        pid_t pid = fork();
        if (pid == 0)
                run_child(instructions, binary, fds[1]);
        close(fds[1]);
        read_lines(instructions, strings, fds[0]);
        if (pid > 0) {
                kill(pid, SIGKILL);
                waitpid(pid, NULL, 0);
        }
}
