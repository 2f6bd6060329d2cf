#include "proto/base/kernel.h"

#include <fcntl.h>
#include <stdbool.h>
#include <string.h>
#include <sys/utsname.h>

#include "proto/base/file.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

/* The BTF is searched in pieces, which overlap by more than any name. Whole, it would add 7 MiB to the daemon's peak.
 */
#define BTF_OVERLAP_BYTES 64

/* The point release has room for 16 bits, as some series have passed 255. */
#define ORDINAL(major, minor, patch) ((unsigned long) (major) << 32 | (unsigned long) (minor) << 16 | (patch))

/* Hardened usercopy took a lock there that the interrupted code may already hold. Each range ends before `fixed`. */
static const struct {
        unsigned long first, fixed;
} freezing[] = {
        { ORDINAL(5, 19, 0), ORDINAL(6, 1, 36) },
        { ORDINAL(6, 2, 0), ORDINAL(6, 3, 10) },
};

/* The newest things that the BPF programs use, as the kernel's BTF names them. Linux 5.15 has them all. */
static const struct {
        const char *symbol, *name;
} features[] = {
        { "BPF_FUNC_get_attach_cookie", "bpf_get_attach_cookie" },
        { "BPF_FUNC_get_current_task_btf", "bpf_get_current_task_btf" },
        { "BPF_FUNC_snprintf", "bpf_snprintf" },
        { "BPF_FUNC_task_pt_regs", "bpf_task_pt_regs" },
        { "BPF_MAP_TYPE_RINGBUF", "BPF ring buffers" },
        { "BPF_LINK_TYPE_PERF_EVENT", "BPF links to perf events" },
};

static KernelVersion version_at(const char *text) {
        unsigned parts[3] = {};

        for (size_t i = 0; text && i < ELEMENTSOF(parts); i++) {
                char *end;

                parts[i] = (unsigned) MIN(strtoul(text, &end, 10), 0xffffUL);
                text = *end == '.' ? end + 1 : NULL;
        }
        return (KernelVersion){ parts[0], parts[1], parts[2] };
}

KernelVersion kernel_version_parse(const char *release, const char *build, const char *signature) {
        const char *debian = strstr(build, "Debian "), *ubuntu = signature ? strrchr(signature, ' ') : NULL;
        KernelVersion stated = version_at(release);
        KernelVersion real = version_at(debian ? debian + strlen("Debian ") : ubuntu);

        return real.major == stated.major && real.minor == stated.minor && real.patch > stated.patch ? real : stated;
}

KernelVersion kernel_version_running(void) {
        _cleanup_free_ char *signature = NULL;
        struct utsname names = {};

        uname(&names);
        file_read_line("/proc/version_signature", &signature);
        return kernel_version_parse(names.release, names.version, signature);
}

int kernel_check_version(KernelVersion version, Error *error) {
        unsigned long ordinal = ORDINAL(version.major, version.minor, version.patch);

        for (size_t i = 0; i < ELEMENTSOF(freezing); i++)
                if (ordinal >= freezing[i].first && ordinal < freezing[i].fixed)
                        return error_set(error, EOPNOTSUPP, "unsafe-kernel",
                                         "Linux %u.%u.%u can freeze when a profiler reads a stack; 6.1.36, 6.3.10 and "
                                         "6.4 have the fix",
                                         version.major, version.minor, version.patch);
        return 0;
}

int kernel_check_features(const char *btf_path, Error *error) {
        _cleanup_close_ int fd = open(btf_path, O_RDONLY | O_CLOEXEC);
        _cleanup_free_ char *missing = NULL;
        bool found[ELEMENTSOF(features)] = {};
        char piece[4 * KIB];
        ssize_t n = -1;

        if (fd < 0 && errno == ENOENT)
                return error_set(error, errno, "unsupported",
                                 "there is no %s: the kernel was built without CONFIG_DEBUG_INFO_BTF", btf_path);
        for (off_t at = 0; fd >= 0 && (n = pread(fd, piece, sizeof(piece), at)) > 0;
             at += sizeof(piece) - BTF_OVERLAP_BYTES)
                for (size_t i = 0; i < ELEMENTSOF(features); i++)
                        found[i] = found[i] ||
                                   memmem(piece, (size_t) n, features[i].symbol, strlen(features[i].symbol) + 1);
        if (n < 0)
                return error_set(error, errno, "unsupported", "cannot read %s: %m", btf_path);
        for (size_t i = 0; i < ELEMENTSOF(features); i++)
                if (!found[i])
                        free(EXCHANGE(missing,
                                      string_format("%s%s%s", missing ?: "", missing ? ", " : "", features[i].name)));
        if (missing)
                return error_set(error, EOPNOTSUPP, "old-kernel", "the kernel lacks %s, which Linux 5.15 has", missing);
        return 0;
}
