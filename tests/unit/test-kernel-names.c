/* Kernel addresses and cgroup paths become names. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/keep/cgroup-path.h"
#include "daemon/keep/kernel-names.h"

#define DOCKER_ID "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

typedef struct Kernel {
        const char *module_function;
        unsigned n_lookups;
        char text[64];
} Kernel;

/* Functions of 0x100 bytes from 0x1000 on, and nothing after them. */
static const char *look_up(void *userdata, uint64_t address) {
        Kernel *kernel = userdata;
        const char *functions[] = { "first", "__pi_second", "asm_interrupt", kernel->module_function };
        uint64_t index = (address - 0x1000) / 0x100;

        kernel->n_lookups++;
        if (index < ELEMENTSOF(functions))
                snprintf(kernel->text, sizeof(kernel->text), "%s+0x%x/0x100%s", functions[index],
                         (unsigned) address % 0x100, index == 3 ? " [ext4]" : "");
        else
                snprintf(kernel->text, sizeof(kernel->text), "0x%llx", (unsigned long long) address);
        return kernel->text;
}

/* Checks the outer frame of two. */
static void assert_named(KernelNames *names, uint64_t inner, uint64_t outer, const char *name, const char *module) {
        _cleanup_(profile_freep) Profile *profile = profile_new(DETAIL_ALL);
        KernelFrame frames[2];

        kernel_names_resolve(names, (__u64[]){ inner, outer }, 2, frames);

        FrameId frame = kernel_frame_export(&names->symbols, frames[1], profile);
        const Symbol *symbol = profile_frame_symbol(profile, frame);
        assert_string_equal(profile_string(profile, symbol->name), name);
        assert_string_equal(profile_string(profile, profile_module(profile, symbol->module)->name), module);
        assert_in_range(profile_frame(profile, frame)->offset + symbol->address + symbol->offset, 0, 0xff);
}

static void test_callers_and_interrupted_code(void **state) {
        Kernel kernel = { "" };
        KernelNames names = { look_up, &kernel };

        assert_named(&names, 0x1010, 0x1100, "first", "[kernel]");
        assert_int_equal(kernel.n_lookups, 1);
        assert_named(&names, 0x1210, 0x1100, "second", "[kernel]");
        assert_named(&names, 0x1010, 0x9000, "[unknown]", "[kernel]");
        kernel_names_deinit(&names);
}

static void test_code_that_comes_and_goes(void **state) {
        Kernel kernel = { "old" };
        KernelNames names = { look_up, &kernel };

        assert_named(&names, 0x1010, 0x1310, "old", "[ext4]");
        kernel.module_function = "new";
        kernel_names_announce(&names, 0x9000, 0x40, "bpf_prog_1_one");
        kernel_names_forget(&names, false);
        assert_named(&names, 0x1010, 0x1310, "new", "[ext4]");
        assert_named(&names, 0x1010, 0x9010, "bpf_prog_1_one", "[bpf]");
        kernel_names_announce(&names, 0x9000, 0x40, NULL);
        assert_named(&names, 0x1010, 0x9010, "[unknown]", "[kernel]");
        kernel_names_deinit(&names);
}

static void test_cgroup_paths(void **state) {
        static const char *const cases[][3] = {
                { "/", "", "" },
                { "/init.scope", "init.scope", "" },
                { "/system.slice/system-getty.slice/getty@tty1.service", "getty@tty1.service", "" },
                { "/system.slice/_cpu.service/inner.service", "cpu.service", "" },
                { "/user.slice/user-1000.slice/session-3.scope", "session-3.scope", "" },
                { "/user.slice/user-1000.slice/user@1000.service/init.scope", "user@1000.service", "" },
                { "/user.slice/user-1000.slice/user@1000.service/app.slice/mail.service", "mail.service", "" },
                { "/system.slice/docker-" DOCKER_ID ".scope", "docker-" DOCKER_ID ".scope", DOCKER_ID },
                { "/kubepods/burstable/pod1/" DOCKER_ID, "", DOCKER_ID },
                { "/docker/" DOCKER_ID "0", "", "" },
                { "/lxc.payload.web/init.scope", "", "web" },
        };
        char buffer[CGROUP_NAME_MAX_BYTES];

        for (size_t i = 0; i < ELEMENTSOF(cases); i++) {
                assert_string_equal(cgroup_path_unit(cases[i][0], buffer), cases[i][1]);
                assert_string_equal(cgroup_path_container(cases[i][0], buffer), cases[i][2]);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_callers_and_interrupted_code),
                cmocka_unit_test(test_code_that_comes_and_goes),
                cmocka_unit_test(test_cgroup_paths),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
