#include "client/base/output.h"

#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "proto/base/log.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

/* Unlike SIG_IGN, a handler is not passed on to the programs that the client runs. */
static void ignore_signal(int number) {
}

/* With O_TMPFILE the file has no name until it is whole, so even a kill leaves nothing behind. */
static int open_temporary(Output *output) {
        _cleanup_free_ char *copy = string_copy(output->path);
        const char *folder = dirname(copy);
        unsigned long long tag = 0;
        int fd = -1;

        if (getrandom(&tag, sizeof(tag), 0) < 0)
                return -1;
        output->temporary = string_format("%s/.cpuprof-%016llx", folder, tag);
        if (access("/proc/self/fd", F_OK) == 0)
                fd = open(folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
        if (fd < 0) {
                fd = open(output->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
                output->is_linked = fd >= 0;
        }
        return fd;
}

static int open_file(Output *output, const char *path) {
        struct stat old;
        bool exists = stat(path, &old) == 0;

        /* /dev/stdout leads to a file that the shell has opened, and that may be appended to. */
        if (exists && (!S_ISREG(old.st_mode) || text_after(path, "/dev/std") || text_after(path, "/dev/fd/"))) {
                output->path = string_copy(path);
                return open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
        }

        output->path = realpath(path, NULL) ?: string_copy(path);
        if (exists ? access(path, W_OK) < 0 : errno != ENOENT || !*path)
                return -1;

        int fd = open_temporary(output);
        if (fd >= 0 && exists && fchmod(fd, old.st_mode & 0777) == 0 && geteuid() == 0)
                (void) !fchown(fd, old.st_uid, old.st_gid);
        return fd;
}

int output_open(Output *output, const char *path, Error *error) {
        *output = (Output){};
        signal(SIGPIPE, ignore_signal);
        signal(SIGXFSZ, ignore_signal);
        if (!path || strcmp(path, "-") == 0) {
                output->file = stdout;
                return 0;
        }

        _cleanup_close_ int fd = open_file(output, path);
        output->file = fd < 0 ? NULL : fdopen(fd, "w");
        if (!output->file)
                return error_set(error, errno, "unwritable", "cannot write %s: %m", path);
        TAKE_FD(fd);
        return 0;
}

static int link_and_rename(Output *output) {
        _cleanup_free_ char *handle = string_format("/proc/self/fd/%d", fileno(output->file));

        if (!output->is_linked && linkat(AT_FDCWD, handle, AT_FDCWD, output->temporary, AT_SYMLINK_FOLLOW) < 0)
                return -errno;
        output->is_linked = true;
        if (rename(output->temporary, output->path) < 0)
                return -errno;
        output->is_linked = false;
        free(TAKE_PTR(output->temporary));
        return 0;
}

/* Signals wait, so that Ctrl-C cannot leave the file under its temporary name. */
static int replace_file(Output *output) {
        sigset_t all, before;
        int r;

        if (fdatasync(fileno(output->file)) < 0 && errno != EINVAL)
                return -errno;
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, &before);
        r = link_and_rename(output);
        sigprocmask(SIG_SETMASK, &before, NULL);
        return r;
}

int output_commit(Output *output, Error *error) {
        int r = 0;

        if (fflush(output->file) != 0 || ferror(output->file))
                r = -errno ?: -EIO;
        else if (output->temporary)
                r = replace_file(output);

        output->reader_gone = r == -EPIPE;
        if (r < 0 && r != -EPIPE)
                return error_set(error, r, "unwritable", "cannot write %s: %m", output->path ?: "the output");
        return 0;
}

void output_deinit(Output *output) {
        if (output->file && output->path)
                fclose(output->file);
        if (output->is_linked)
                unlink(output->temporary);
        free(output->path);
        free(output->temporary);
        *output = (Output){};
}

void output_mention_extension(const char *path, const char *format, const char *usual) {
        const char *name = path ? strrchr(path, '/') ?: path : "", *dot = strrchr(name, '.');

        if (!dot || dot == name + (*name == '/') || !dot[1])
                return;

        _cleanup_free_ char *word = string_format("%s ", dot);
        if (!strcasestr(usual, word))
                log_warning("the extension %s picks no format here, so %s gets %s; --help lists the formats", dot, path,
                            format);
}

void print_line(FILE *file, const char *format, ...) {
        _cleanup_free_ char *line = string_format_arguments(format);

        text_print(line, file);
        fputc('\n', file);
}
