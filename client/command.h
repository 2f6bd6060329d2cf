/* The commands of cpuprof. Each is a file in commands/ and a row in the table in main.c. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { EXIT_USAGE = 2, EXIT_REGRESSION = 3 };

/* Where the daemon is. These options are taken before the command's name and after it. */
typedef struct Endpoint {
        const char *socket;
        bool socket_is_default; /* neither --socket nor $CPUPROF_SOCKET named it */
        const char *host;       /* [USER@]HOST to reach it through ssh, or NULL */
        uint64_t timeout_ns;
} Endpoint;

typedef struct Command {
        const char *name;
        const char *summary;
        /* argv[0] is the command's name. Returns the exit status. */
        int (*run)(Endpoint *endpoint, int argc, char **argv);
} Command;
