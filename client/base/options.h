/* One table of options drives parsing, --help and shell completion. */
#pragma once

#include "client/base/command.h"

#include "proto/base/parse.h"
#include <stddef.h>

typedef struct Option Option;

/* Stores an option's argument in `field`. A failure is shown as wrong usage, after the option's name. */
typedef int OptionParser(void *field, const Option *option, const char *argument, Error *error);

struct Option {
        const char *name; /* without the dashes; NULL ends the table */
        char letter;
        const char *argument; /* its name in the help, such as "FILE", or "[MODE]" if optional; NULL if none */
        const char *help;     /* NULL hides it */
        OptionParser *parse;  /* NULL for one of perf's that asks for what is always so here */
        size_t offset;        /* of its field in the group's `values` */
        uint64_t min, max;
        unsigned value;      /* tells apart the options that share a parser */
        const char *choices; /* the argument's values, with spaces between */
        bool repeats;        /* its arguments add up; otherwise a second one replaces the first, with a warning */
};

typedef struct OptionGroup {
        const char *title; /* NULL ends the list */
        const Option *options;
        void *values;
} OptionGroup;

/* PIDs, TIDs or CPUs. */
typedef CpuList IdList;

OptionParser option_flag, option_text, option_number, option_duration, option_choice, option_ids, option_cpus,
        option_words;

/* These fill in an Option from `parse` on, and do not compile if the field has another type. */
#define OPTION_FIELD(parse, field_type, type, field) \
        parse, _Generic(((type *) 0)->field, field_type : offsetof(type, field))
#define OPTION_FLAG(type, field) OPTION_FIELD(option_flag, bool, type, field)
#define OPTION_TEXT(type, field) OPTION_FIELD(option_text, const char *, type, field)
#define OPTION_WORDS(type, field) OPTION_FIELD(option_words, Words, type, field), .repeats = true
#define OPTION_NUMBER(type, field, min, max) OPTION_FIELD(option_number, uint64_t, type, field), min, max
#define OPTION_DURATION(type, field, min_ns) OPTION_FIELD(option_duration, uint64_t, type, field), min_ns
/* The field gets the position of the argument among the choices. */
#define OPTION_CHOICE(type, field, words) OPTION_FIELD(option_choice, unsigned, type, field), .choices = words

typedef struct Usage {
        const char *synopsis;    /* "dump [OPTION]..." */
        const char *description; /* whole lines */
        const char *examples;    /* whole lines */
        size_t max_arguments;
        bool runs_command;   /* options end at the first argument, which starts a command line of any length */
        const char *choices; /* for completion: the first argument's values, with spaces between */
} Usage;

/* Also takes --help and the Endpoint's options. Where two groups have the same name or letter, the earlier has it.
 * Returns the arguments, up to NULL; a word such as "-2h" is one. Ends the program after the help, a completion or
 * wrong usage. `argv` starts with the command's name. */
char **options_parse(const Usage *usage, const OptionGroup *groups, Endpoint *endpoint, char **argv);

/* Prints one line that points to the command's help, and returns EXIT_USAGE. */
__attribute__((format(printf, 2, 3))) int usage_error(const char *command, const char *format, ...);
