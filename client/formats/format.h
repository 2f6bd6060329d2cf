/* The formats that `dump` writes. Each is a file here and a row in the table in format.c. */
#pragma once

#include "client/analysis/warnings.h"

typedef struct Dump {
        const Profile *profile;
        EventId event; /* for formats that show only one; 0 if the profile has none */
        const Source *source;
        const Warnings *warnings;
} Dump;

typedef struct Format {
        const char *name; /* also its option; NULL ends the table */
        const char *help;
        const char *extensions; /* with spaces between: ".html .htm" */
        /* Write errors are left in `file`. */
        int (*write)(const Dump *dump, FILE *file, Error *error);
        unsigned detail;          /* what it cannot do without */
        unsigned optional_detail; /* what it uses where the source has it */
        uint64_t step_ns;         /* as in a Query */
        bool is_binary;           /* it is not written to a terminal */
        bool has_all_events;
} Format;

/* The first is the default. */
extern const Format formats[];

/* By the longest extension that fits; NULL if none does. */
const Format *format_for_path(const char *path);

/* All zeroes is no choice yet. */
typedef struct FormatChoice {
        const Format *format;
        ARRAY(Option) options;
} FormatChoice;

/* An option for each format. `json_help` is for a command whose JSON is its own; else NULL. */
OptionGroup format_options(FormatChoice *choice, const char *json_help);
void format_choice_deinit(FormatChoice *choice);

int format_write_json(const Dump *dump, FILE *file, Error *error);
int format_write_events(const Dump *dump, FILE *file, Error *error);
int format_write_folded(const Dump *dump, FILE *file, Error *error);
int format_write_html(const Dump *dump, FILE *file, Error *error);
int format_write_pprof(const Dump *dump, FILE *file, Error *error);
int format_write_speedscope(const Dump *dump, FILE *file, Error *error);
int format_write_saved(const Dump *dump, FILE *file, Error *error);
