/* What a cgroup's path tells. libsystemd reads the same only from a live process, and most that are sampled are gone.
 */
#pragma once

#define CGROUP_NAME_MAX_BYTES 256

/* The systemd unit, or "". Under a user's manager it is that user's own unit. */
const char *cgroup_path_unit(const char *path, char buffer[CGROUP_NAME_MAX_BYTES]);
/* The innermost container's ID, or "". */
const char *cgroup_path_container(const char *path, char buffer[CGROUP_NAME_MAX_BYTES]);
