#include "client/analysis/annotate/binary.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "proto/base/clock.h"
#include "proto/base/memory.h"

/* Linkers put the build ID's note straight after the headers. */
#define HEAD_BYTES (16 * KIB)

int open_regular(const char *path) {
        struct stat status;

        if (stat(path, &status) < 0)
                return -errno;
        if (!S_ISREG(status.st_mode))
                return -EINVAL;

        int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        return fd < 0 ? -errno : fd;
}

static bool holds_build_id(const char *head, size_t size, const char *hex) {
        char id[64];
        size_t n = 0;

        for (; hex[0] && hex[1] && n < sizeof(id); hex += 2)
                id[n++] = (char) strtoul((char[]){ hex[0], hex[1], 0 }, NULL, 16);
        return n > 0 && memmem(head, size, id, n);
}

static bool is_unchanged(int fd, const Module *module) {
        struct stat status;

        return fstat(fd, &status) == 0 && (uint64_t) status.st_size == module->size &&
               timespec_ns(status.st_mtim) == module->mtime_ns;
}

/* Returns -ESTALE for another file. */
static int binary_try(Binary *binary, const char *path, const Module *module) {
        _cleanup_close_ int fd = open_regular(path);
        char head[HEAD_BYTES];

        if (fd < 0)
                return fd;

        ssize_t n = read(fd, head, sizeof(head));
        if (n < (ssize_t) sizeof(Elf32_Ehdr) || memcmp(head, ELFMAG, SELFMAG) != 0 ||
            !(holds_build_id(head, (size_t) n, binary->build_id) || is_unchanged(fd, module)))
                return -ESTALE;
        memcpy(&binary->machine, head + offsetof(Elf32_Ehdr, e_machine), sizeof(binary->machine));
        binary->fd = TAKE_FD(fd);
        return 0;
}

int binary_open(Binary *binary, const Profile *profile, const Module *module, uint32_t pid, Error *error) {
        const char *path = profile_string(profile, module->path);
        _cleanup_free_ char *in_its_root = string_format("/proc/%u/root%s", pid, path);
        _cleanup_free_ char *its_program = string_format("/proc/%u/exe", pid);

        *binary = (Binary){ .fd = -1, .build_id = profile_string(profile, module->build_id) };
        if (module->kind == MODULE_KERNEL)
                return error_set(error, EPERM, "unreadable", "the running kernel's code cannot be read from a file");
        if (module->kind == MODULE_INTERPRETED)
                return error_set(error, ENOENT, "unreadable", "an interpreted function has no machine code");
        if (module->kind == MODULE_JIT || *path != '/')
                return error_set(error, ENOENT, "unreadable", "this code was only in memory, and in no file");

        int r = binary_try(binary, path, module);
        if (r == 0 || binary_try(binary, in_its_root, module) == 0 || binary_try(binary, its_program, module) == 0)
                return 0;
        if (r == -ESTALE)
                return error_set(error, r, "unreadable", "%s has changed since it was sampled", path);
        return error_set(error, r, "unreadable", "cannot read %s: %m", path);
}

void binary_deinit(Binary *binary) {
        closep(&binary->fd);
}

int binary_read(const Binary *binary, uint64_t offset, uint64_t size_bytes, Bytes *code, Error *error) {
        if (size_bytes > BINARY_FUNCTION_MAX_BYTES)
                return error_set(error, EFBIG, "limit", "the function is longer than %zu MiB",
                                 BINARY_FUNCTION_MAX_BYTES / MIB);
        array_reserve(code, size_bytes);

        ssize_t n = pread(binary->fd, code->items, size_bytes, (off_t) offset);
        if (n <= 0)
                return error_set(error, EIO, "unreadable", "the function lies outside its file");
        code->n = (size_t) n;
        return 0;
}
