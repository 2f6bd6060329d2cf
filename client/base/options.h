/* One table of options drives parsing, --help and shell completion. */
#pragma once

#include <stddef.h>

#include "client/base/command.h"
#include "proto/base/error.h"

typedef struct Option {
        const char *name; /* without the dashes; NULL ends the table */
        char letter;
        const char *argument; /* its name in the help, such as "FILE", or "[MODE]" if optional; NULL if none */
        const char *help;     /* NULL hides it */
        int id;
        const char *choices; /* for completion: the argument's values, with spaces between */
} Option;

typedef struct OptionGroup {
        const char *title; /* NULL ends the list */
        const Option *options;
        /* A failure is shown as wrong usage, after the option's name. */
        int (*take)(void *userdata, int id, const char *argument, Error *error);
        void *userdata;
} OptionGroup;

typedef struct Usage {
        const char *synopsis;    /* "dump [OPTION]..." */
        const char *description; /* whole lines */
        const char *examples;    /* whole lines */
        size_t max_arguments;
        bool runs_command;   /* options end at the first argument, which starts a command line */
        const char *choices; /* for completion: the first argument's values, with spaces between */
} Usage;

/* Also takes --help and the Endpoint's options. Where two groups have the same name or letter, the earlier has it.
 * Returns the index in argv of the first argument; or -1 when the command is over, with `ret_status`: 0 after the help,
 * EXIT_USAGE after one line on stderr. A word such as "-2h" is an argument. */
int options_parse(const Usage *usage, const OptionGroup *groups, Endpoint *endpoint, int argc, char **argv,
                  int *ret_status);

/* For `take`: as parse_number() and parse_duration(), with the failure in words. */
int option_number(const char *argument, uint64_t min, uint64_t max, uint64_t *ret, Error *error);
int option_duration(const char *argument, uint64_t min_ns, uint64_t *ret_ns, Error *error);

/* Prints one line that points to the command's help, and returns EXIT_USAGE. */
__attribute__((format(printf, 2, 3))) int usage_error(const char *command, const char *format, ...);
