/* The commands of cpuprof. Each is a file in commands/ and a row in the table in main.c. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/base/array.h"
#include "proto/base/error.h"

enum {
        EXIT_USAGE = 2,
        EXIT_REGRESSION = 3
};

#define HOSTS_MAX 256

/* The arguments of a repeated option. */
typedef ARRAY(const char *) Words;

/* Where the daemon is. These options are taken before the command's name and after it. */
typedef struct Endpoint {
        const char *socket;
        bool socket_is_default; /* neither --socket nor $CPUPROF_SOCKET named it */
        const char *host;       /* [USER@]HOST to reach it through ssh, or NULL */
        Words hosts;            /* every --host, of which `host` is the first */
        bool socket_was_given;
        uint64_t timeout_ns;
        bool completing; /* options_parse() only lists what the last word could become */
} Endpoint;

/* argv[0] is the command's name. Returns the exit status. */
typedef int CommandMain(Endpoint *endpoint, char **argv);

typedef struct Command {
        const char *name;
        const char *summary; /* NULL hides it */
        CommandMain *run;
} Command;

/* Shows the error, and returns the exit status that fits it. */
int command_fail(const Error *error);
/* Ends the program. Output that could not be written turns success into failure. */
__attribute__((noreturn)) void command_exit(int status);

#define error_usage(error, ...) error_set(error, EINVAL, "usage", __VA_ARGS__)

CommandMain command_annotate, command_bridge, command_dict, command_diff, command_doctor, command_dump, command_heap,
        command_list, command_memory, command_push, command_record, command_report, command_script, command_stat,
        command_status, command_top, command_waits, command_why;
