/* The commands of cpuprof. Each is a file in commands/ and a row in the table in main.c. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/base/error.h"

enum {
        EXIT_USAGE = 2,
        EXIT_REGRESSION = 3
};

/* Where the daemon is. These options are taken before the command's name and after it. */
typedef struct Endpoint {
        const char *socket;
        bool socket_is_default; /* neither --socket nor $CPUPROF_SOCKET named it */
        const char *host;       /* [USER@]HOST to reach it through ssh, or NULL */
        uint64_t timeout_ns;
        bool completing; /* options_parse() only lists what the last word could become */
} Endpoint;

typedef struct Command {
        const char *name;
        const char *summary; /* NULL hides it */
        /* argv[0] is the command's name. Returns the exit status. */
        int (*run)(Endpoint *endpoint, int argc, char **argv);
} Command;

/* Shows the error, and returns the exit status that fits it. */
int command_fail(const Error *error);

int command_annotate(Endpoint *endpoint, int argc, char **argv);
int command_bridge(Endpoint *endpoint, int argc, char **argv);
int command_dict(Endpoint *endpoint, int argc, char **argv);
int command_diff(Endpoint *endpoint, int argc, char **argv);
int command_doctor(Endpoint *endpoint, int argc, char **argv);
int command_dump(Endpoint *endpoint, int argc, char **argv);
int command_list(Endpoint *endpoint, int argc, char **argv);
int command_locks(Endpoint *endpoint, int argc, char **argv);
int command_offcpu(Endpoint *endpoint, int argc, char **argv);
int command_record(Endpoint *endpoint, int argc, char **argv);
int command_report(Endpoint *endpoint, int argc, char **argv);
int command_script(Endpoint *endpoint, int argc, char **argv);
int command_stat(Endpoint *endpoint, int argc, char **argv);
int command_status(Endpoint *endpoint, int argc, char **argv);
int command_top(Endpoint *endpoint, int argc, char **argv);
