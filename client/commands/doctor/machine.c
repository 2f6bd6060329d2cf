/* The checks of the kernel and its settings. */
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <linux/capability.h>

#include "client/commands/doctor/checks.h"
#include "proto/base/file.h"
#include "proto/base/kernel.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"
#include "proto/base/parse.h"
#include "proto/base/text.h"

#define DEFAULT_FREQUENCY_HZ 99
#define KERNEL_FRAMES_WANTED 127
#define PROC_STATUS_MAX_BYTES (64 * KIB)

static const char *command_to_install_kernel(void) {
        _cleanup_free_ char *system = NULL;

        file_read(AT_FDCWD, "/etc/os-release", 64 * KIB, &system, NULL);
        if (system && strcasestr(system, "ubuntu"))
                return "sudo apt-get install linux-generic && sudo reboot";
        if (system && strcasestr(system, "debian"))
                return "sudo apt-get install linux-image-$(dpkg --print-architecture) && sudo reboot";
        if (system && strcasestr(system, "fedora"))
                return "sudo dnf upgrade kernel && sudo reboot";
        return "sudo reboot  # after installing your distribution's current kernel";
}

static Finding check_kernel(const Evidence *evidence) {
        KernelVersion version = kernel_version_running();
        Error error;

        if (kernel_check_version(version, &error) < 0)
                return finding(VERDICT_PROBLEM, command_to_install_kernel(), "%s", error.message);
        return finding(VERDICT_OK, NULL, "Linux %u.%u.%u", version.major, version.minor, version.patch);
}

static Finding check_btf(const Evidence *evidence) {
        Error error;

        if (access("/sys/kernel", F_OK) < 0)
                return finding(VERDICT_PROBLEM, "sudo mount -t sysfs sysfs /sys", "/sys is not mounted");
        if (kernel_check_features(KERNEL_BTF_PATH, &error) < 0)
                return finding(VERDICT_PROBLEM, command_to_install_kernel(), "%s", error.message);
        return finding(VERDICT_OK, NULL, KERNEL_BTF_PATH " lists all the BPF features that are needed");
}

/* False if the process is gone or hidden, or is not called `name`, as when its PID is from another namespace. */
static bool read_capabilities(uint64_t pid, const char *name, uint64_t *ret_effective) {
        _cleanup_free_ char *path = string_format("/proc/%" PRIu64 "/status", pid), *status = NULL;
        _cleanup_free_ char *first_line = string_format("Name:\t%s", name);

        if (file_read(AT_FDCWD, path, PROC_STATUS_MAX_BYTES, &status, NULL) < 0 || !text_after(status, first_line))
                return false;

        const char *line = strstr(status, "\nCapEff:");
        if (line)
                *ret_effective = strtoull(line + strlen("\nCapEff:"), NULL, 16);
        return line;
}

static bool has(uint64_t capabilities, unsigned capability) {
        return capabilities >> capability & 1;
}

static Finding check_daemon_privileges(const msgpack_object *status) {
        uint64_t held;

        if (read_capabilities(value_uint(value_get(status, "pid"), 0), "cpuprofd\n", &held) &&
            !(has(held, CAP_SYS_PTRACE) && (has(held, CAP_DAC_READ_SEARCH) || has(held, CAP_DAC_OVERRIDE))))
                return finding(VERDICT_PROBLEM, "sudo systemctl revert cpuprofd && sudo systemctl restart cpuprofd",
                               "the daemon lacks %s, so it cannot name the functions of every user's programs",
                               has(held, CAP_SYS_PTRACE) ? "CAP_DAC_READ_SEARCH" : "CAP_SYS_PTRACE");
        return finding(VERDICT_OK, NULL, "the daemon holds them, and you need none");
}

static Finding check_privileges(const Evidence *evidence) {
        _cleanup_free_ char *lockdown = NULL;
        uint64_t held = 0;

        if (file_read_line("/sys/kernel/security/lockdown", &lockdown) >= 0 && strstr(lockdown, "[confidentiality]"))
                return finding(VERDICT_PROBLEM,
                               "sudo reboot  # after putting lockdown=integrity on the kernel's command line",
                               "the kernel is locked down for confidentiality, which forbids BPF to read its memory");
        if (evidence->status)
                return check_daemon_privileges(evidence->status);

        read_capabilities((uint64_t) getpid(), "", &held);
        if (has(held, CAP_SYS_ADMIN))
                return finding(VERDICT_OK, NULL, "you have CAP_SYS_ADMIN, so you can start the daemon");
        if (geteuid() == 0)
                return finding(VERDICT_PROBLEM, "sudo systemctl enable --now cpuprofd  # on the container's host",
                               "you are root without CAP_SYS_ADMIN, as in a container, so the daemon cannot load BPF");
        return finding(VERDICT_NOTE, NULL, "starting the daemon needs root; using it does not");
}

static uint64_t read_sysctl(const char *name) {
        _cleanup_free_ char *path = string_format("/proc/sys/kernel/%s", name), *text = NULL;
        uint64_t value;

        return file_read_line(path, &text) >= 0 && parse_number(text, 0, UINT32_MAX, &value) >= 0 ? value : UINT64_MAX;
}

static Finding check_sysctls(const Evidence *evidence) {
        uint64_t frequency = value_uint(value_get(evidence->status, "frequency"), DEFAULT_FREQUENCY_HZ);
        uint64_t max_rate = read_sysctl("perf_event_max_sample_rate"), max_stack = read_sysctl("perf_event_max_stack");
        _cleanup_free_ char *paranoid = NULL;

        if (file_read_line("/proc/sys/kernel/perf_event_paranoid", &paranoid) < 0)
                return finding(VERDICT_PROBLEM, command_to_install_kernel(),
                               "there is no kernel.perf_event_paranoid: the kernel was built without perf events");
        /* The timer runs up to a seventh faster than the sampling rate. */
        if (max_rate < frequency + frequency / 7) {
                _cleanup_free_ char *fix = string_format("sudo sysctl kernel.perf_event_max_sample_rate=%" PRIu64,
                                                         MAX(2 * frequency, UINT64_C(10000)));

                return finding(VERDICT_PROBLEM, fix,
                               "kernel.perf_event_max_sample_rate is %" PRIu64 ", %s the daemon's %" PRIu64 " Hz",
                               max_rate, max_rate < frequency ? "below" : "too close to", frequency);
        }
        /* The kernel refuses the change while a program that takes stacks is loaded. */
        if (max_stack < KERNEL_FRAMES_WANTED)
                return finding(VERDICT_PROBLEM,
                               "sudo systemctl stop cpuprofd.socket && sudo sysctl kernel.perf_event_max_stack=127 && "
                               "sudo systemctl start cpuprofd",
                               "kernel.perf_event_max_stack cuts kernel stacks at %" PRIu64 " frames", max_stack);
        return finding(VERDICT_OK, NULL, "perf_event_paranoid is %s, and need not change; up to %" PRIu64 " Hz",
                       paranoid, max_rate);
}

static Finding check_counters(const Evidence *evidence) {
        glob_t found;
        int r = glob("/sys/bus/event_source/devices/{cpu*,arm*,apple*}/events/{cpu-cycles,cpu_cycles,cycles}",
                     GLOB_BRACE, NULL, &found);

        globfree(&found);
        if (r == 0)
                return finding(VERDICT_OK, NULL, "the CPU has hardware counters; 'cpuprof list' shows them");
        return finding(VERDICT_NOTE, NULL,
                       "no hardware counters, as in most virtual machines; profiles use cpu-clock, and need none");
}

const Check machine_checks[] = {
        { "kernel", check_kernel },   { "btf", check_btf },           { "privileges", check_privileges },
        { "sysctls", check_sysctls }, { "counters", check_counters }, {},
};
