#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "proto/base/kernel.h"
#include "proto/base/macro.h"

static void kernels_are_judged_by_their_real_point_release(void **state) {
        static const struct {
                const char *release, *build, *signature, *code;
        } kernels[] = {
                { "5.14.21", "#1 SMP", NULL, "" },
                { "5.15.0", "#1 SMP", NULL, "" },
                { "5.18.300", "#1 SMP", NULL, "" },
                { "5.19.0", "#1 SMP", NULL, "unsafe-kernel" },
                { "6.0-rc1", "#1 SMP", NULL, "unsafe-kernel" },
                { "6.1.35", "#1 SMP", NULL, "unsafe-kernel" },
                { "6.1.36", "#1 SMP", NULL, "" },
                { "6.1.300", "#1 SMP", NULL, "" },
                { "6.2.16-300.fc38.x86_64", "#1 SMP", NULL, "unsafe-kernel" },
                { "6.3.9-arch1-1", "#1 SMP", NULL, "unsafe-kernel" },
                { "6.3.10", "#1 SMP", NULL, "" },
                { "6.4.0", "#1 SMP", NULL, "" },
                { "6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)", NULL, "unsafe-kernel" },
                { "6.1.0-10-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.38-1 (2023-07-14)", NULL, "" },
                { "6.1.0-1036-oem", "#36-Ubuntu SMP", "Ubuntu 6.1.0-1036.36-oem 6.1.77", "" },
                { "6.2.0-39-generic", "#40-Ubuntu SMP", "Ubuntu 6.2.0-39.40-generic 6.2.16", "unsafe-kernel" },
                { "6.1.20", "#1 SMP built on Debian 12.40", NULL, "unsafe-kernel" },
                { "", "", "", "" },
        };

        for (size_t i = 0; i < ELEMENTSOF(kernels); i++) {
                Error error = {};
                int r = kernel_check_version(
                        kernel_version_parse(kernels[i].release, kernels[i].build, kernels[i].signature), &error);

                assert_string_equal(error.code, kernels[i].code);
                assert_int_equal(r, *kernels[i].code ? -EOPNOTSUPP : 0);
        }
}

int main(void) {
        const struct CMUnitTest tests[] = { cmocka_unit_test(kernels_are_judged_by_their_real_point_release) };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
