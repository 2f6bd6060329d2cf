/* A run of cpuprof-resolver that looks up one container's names. It sends a ContainerNames, if it finds any. */
#pragma once

/* Followed by the container's ID, and the ID of the user whose runtime started it: 0 for the machine's. */
#define CONTAINER_OPTION "--container"
#define CONTAINER_FD_REPLY 3
#define CONTAINER_ID_DIGITS 64
#define CONTAINER_NAME_MAX_BYTES 256

typedef enum ContainerField {
        CONTAINER_NAME,
        CONTAINER_POD,
        CONTAINER_NAMESPACE,
        CONTAINER_FIELDS,
} ContainerField;

typedef struct ContainerNames {
        char of[CONTAINER_FIELDS][CONTAINER_NAME_MAX_BYTES];
} ContainerNames;
