/* libbpf searches all of the kernel's types, over 100,000, once for each structure that a program reads; and those of
 * every module, for one that this kernel lacks. That is a third of the daemon's start. So it is given only those that
 * count. */
#pragma once

#include <bpf/btf.h>

/* Writes the kernel's types that have the name of one in `wanted`, with their members', as a file for btf_custom_path.
 */
int kernel_types_write(int fd, const struct btf *wanted);
