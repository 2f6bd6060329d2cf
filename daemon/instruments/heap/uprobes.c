#include "daemon/instruments/heap/uprobes.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "daemon/base/job.h"
#include "proto/base/file.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"

/* BPF_TRACE_UPROBE_MULTI and its part of bpf_attr, which headers lack before Linux 6.6. */
#define ATTACH_UPROBE_MULTI 48

typedef struct MultiLink {
        uint32_t program_fd, target_fd, attach_type, flags;
        uint64_t path, offsets, counter_offsets, cookies;
        uint32_t n, probe_flags, pid, unused;
} MultiLink;

static int link_multi(int program_fd, const char *path, pid_t pid, const uint64_t *offsets, const uint64_t *cookies,
                      size_t n) {
        MultiLink link = {
                .program_fd = (uint32_t) program_fd,
                .attach_type = ATTACH_UPROBE_MULTI,
                .path = (uintptr_t) path,
                .offsets = (uintptr_t) offsets,
                .cookies = (uintptr_t) cookies,
                .n = (uint32_t) n,
                .pid = (uint32_t) pid,
        };
        int fd = (int) syscall(SYS_bpf, BPF_LINK_CREATE, &link, sizeof(link));

        return fd < 0 ? -errno : fd;
}

/* A kernel that has such links finds fault with a folder. The first ones probed only a process's main thread, and the
 * fix for that also refuses a negative PID. */
bool uprobes_prepare(struct bpf_program *program) {
        const struct bpf_insn nothing[] = { { BPF_ALU64 | BPF_MOV | BPF_K }, { BPF_JMP | BPF_EXIT } };
        LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = ATTACH_UPROBE_MULTI);
        _cleanup_close_ int fd =
                bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "GPL", nothing, ELEMENTSOF(nothing), &options);
        const uint64_t zero = 0;

        return link_multi(fd, "/", 0, &zero, &zero, 1) == -EBADF &&
               link_multi(fd, "/", -1, &zero, &zero, 1) == -EINVAL &&
               bpf_program__set_expected_attach_type(program, ATTACH_UPROBE_MULTI) == 0;
}

/* The event is not inherited: the kernel would look for the path in the memory of the process that forks, and fail the
 * fork. */
static int link_event(int program_fd, const char *path, pid_t pid, uint64_t offset, uint64_t cookie) {
        LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
        _cleanup_free_ char *type = NULL;
        int r = file_read_line("/sys/bus/event_source/devices/uprobe/type", &type);

        if (r < 0)
                return r;

        struct perf_event_attr attr = {
                .type = (uint32_t) strtoul(type, NULL, 10),
                .size = sizeof(attr),
                .uprobe_path = (uintptr_t) path,
                .probe_offset = offset,
        };
        _cleanup_close_ int fd =
                (int) syscall(SYS_perf_event_open, &attr, pid ?: -1, pid ? -1 : 0, -1, PERF_FLAG_FD_CLOEXEC);
        return fd < 0 ? -errno : bpf_link_create(program_fd, fd, BPF_PERF_EVENT, &options);
}

int uprobes_place(Uprobes *uprobes, UprobeProgram program, int file_fd, pid_t pid, const uint64_t *offsets,
                  const uint64_t *cookies, size_t n) {
        _cleanup_free_ char *path = string_format("/proc/self/fd/%d", file_fd);

        for (size_t i = 0; i < n; i += program.is_multi ? n : 1) {
                int fd = program.is_multi ? link_multi(program.fd, path, pid, offsets, cookies, n)
                                          : link_event(program.fd, path, pid, offsets[i], cookies[i]);

                if (fd < 0)
                        return fd;
                array_push(uprobes, fd);
        }
        return 0;
}

void uprobes_remove(Uprobes *uprobes) {
        ARRAY_FOREACH(fd, uprobes)
                close(*fd);
        array_deinit(uprobes);
}

static void *remove_and_free(void *uprobes) {
        uprobes_remove(uprobes);
        free(uprobes);
        return NULL;
}

void uprobes_remove_later(Uprobes *uprobes) {
        if (uprobes->items)
                job_detach(remove_and_free, memory_copy(uprobes, sizeof(*uprobes)));
        *uprobes = (Uprobes){};
}
