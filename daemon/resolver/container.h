/* A container's names, from the files that Docker, Podman, containerd and CRI-O keep. They are read first, and parsed
 * in the sandbox. */
#pragma once

#include "daemon/channel/container.h"

/* Fills in the names that are still "", from the text of one file. */
void container_names_parse(ContainerNames *names, const char *id, const char *text);

/* Returns an exit status. */
int container_main(const char *id, const char *user);
