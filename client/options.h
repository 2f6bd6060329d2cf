/* One table of options drives parsing, --help and shell completion. */
#pragma once

#include "client/command.h"
#include "proto/base/error.h"

typedef struct Option {
        const char *name; /* without the dashes; NULL ends the table */
        char letter;
        const char *argument; /* its name in the help, such as "FILE"; NULL if it takes none */
        const char *help;     /* NULL hides it */
        int id;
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
        bool runs_command; /* options end at the first argument, which starts a command line */
} Usage;

/* Also takes --help and the Endpoint's options. Where two groups have the same name or letter, the earlier has it.
 * Returns the index in argv of the first argument; or -1 when the command is over, with `ret_status`: 0 after the help,
 * EXIT_USAGE after one line on stderr. */
int options_parse(const Usage *usage, const OptionGroup *groups, Endpoint *endpoint, int argc, char **argv,
                  int *ret_status);

/* Prints one line that points to the command's help, and returns EXIT_USAGE. */
__attribute__((format(printf, 2, 3))) int usage_error(const char *command, const char *format, ...);
