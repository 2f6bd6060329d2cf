/* Whether a kernel can run the sampler. The daemon refuses to start on what `cpuprof doctor` reports. */
#pragma once

#include "proto/base/error.h"

#define KERNEL_BTF_PATH "/sys/kernel/btf/vmlinux"

typedef struct KernelVersion {
        unsigned major, minor, patch;
} KernelVersion;

/* From `uname -r`, `uname -v` and /proc/version_signature, which may be NULL. Debian and Ubuntu always have 0 for the
 * point release in the first, and give the real one in the second and the third. */
KernelVersion kernel_version_parse(const char *release, const char *build, const char *signature);
KernelVersion kernel_version_running(void);

/* The messages of both give the cause, and no remedy. This one fails for a kernel that can freeze. */
int kernel_check_version(KernelVersion version, Error *error);
/* Looks in the kernel's BTF, which needs no privileges. The version would not tell: distributions backport features. */
int kernel_check_features(const char *btf_path, Error *error);
