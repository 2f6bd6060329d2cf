/* The formats that `dump` writes. Each is a file here and a row in the table in format.c. */
#pragma once

#include "client/analysis/warnings.h"

typedef struct Dump {
        const Profile *profile;
        EventId event; /* for formats that show only one; 0 if the profile has none */
        const Source *source;
        const Warnings *warnings;
        bool qualified;        /* for the formats that have room for only one of a function's names */
        bool unfold;           /* the page opens with nothing folded */
        bool with_rest;        /* and with the waits of threads that have no work */
        const Profile *memory; /* for a saved profile to hold beside the other; or NULL */
        const Profile *kills;  /* for metrics and the page; NULL if they are not known */
        size_t n_functions;    /* for metrics */
} Dump;

/* Write errors are left in `file`. */
typedef int FormatWriter(const Dump *dump, FILE *file, Error *error);

typedef struct Format {
        const char *name; /* also its option; NULL ends the table */
        const char *help;
        const char *extensions; /* with spaces between: ".html .htm" */
        FormatWriter *write;
        unsigned detail;          /* what it cannot do without */
        unsigned optional_detail; /* what it uses where the source has it */
        uint64_t step_ns;         /* as in a Query */
        unsigned max_steps;       /* as in a Source */
        bool is_binary;           /* it is not written to a terminal */
        bool has_all_events;
} Format;

#define FORMATS_MAX 16

/* The first is the default. */
extern const Format formats[];

/* By the longest extension that fits; NULL if none does. */
const Format *format_for_path(const char *path);

/* Which warnings go to stderr. JSON holds them itself, and only text, which is NULL, is read for its names at once. */
Severity format_least_severity(const Format *format);

/* All zeroes is no choice yet. */
typedef struct FormatChoice {
        const Format *format;
        bool qualified;
        bool is_of_bytes; /* the command sets this, to be without the formats that cannot hold bytes */
        Option options[FORMATS_MAX + 1];
} FormatChoice;

/* An option for each format, and --qualified. `json_help` is for a command whose JSON is its own; else NULL. */
OptionGroup format_options(FormatChoice *choice, const char *json_help);
/* Without an option, the extension of `path` chooses, or else `fallback`, which may be NULL. Makes the source ask for
 * what the format needs. Fails, as wrong usage, if a terminal would get a binary format. */
int format_choose(FormatChoice *choice, const char *path, const Format *fallback, Source *source, Error *error);

FormatWriter format_write_json, format_write_events, format_write_folded, format_write_html, format_write_pprof,
        format_write_speedscope, format_write_firefox, format_write_svg, format_write_csv, format_write_metrics,
        format_write_saved;

/* With false, it is the whole file: old figures must not pass for new ones. */
void metrics_print_up(bool is_up, FILE *file);
