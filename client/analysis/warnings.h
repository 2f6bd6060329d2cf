/* What a result lacks, in words, with what to do about it. */
#pragma once

#include "client/base/json-writer.h"
#include "client/base/output.h"
#include "client/source/source.h"

typedef enum Severity {
        SEVERITY_NAMES,   /* frames have no name, or stacks no root */
        SEVERITY_NOTE,    /* the daemon has something to say */
        SEVERITY_MISSING, /* samples are missing: no-match, gap, lost, partial. --strict fails on these */
        SEVERITY_NONE,    /* above all, as a least severity */
} Severity;

typedef struct Notice {
        Severity severity;
        char *code, *message, *fix;
        /* With SEVERITY_NAMES: */
        ModuleId module; /* where the frames are, or where the stacks stop */
        bool is_cut;
        uint64_t samples;
        double percent;
} Notice;

/* The gravest first; then by share of the samples. */
typedef ARRAY(Notice) Warnings;

/* `query` is the one that selected the profile; it may be NULL. */
Warnings warnings_collect(const Profile *profile, const Query *query);
void warnings_deinit(Warnings *warnings);

typedef bool SampleTest(const Profile *profile, const Sample *sample, void *userdata);

/* For an answer that is about some of the samples: what is said of names then holds for those alone, and if
 * it will be folded, for the frames that bear on it. */
void warnings_narrow(Warnings *warnings, Profile *profile, bool is_folded, SampleTest *bears, void *userdata);
/* Likewise, for those that pass through a function that fits either glob. One may be NULL; with neither, for all. */
void warnings_narrow_to_functions(Warnings *warnings, Profile *profile, bool is_folded, const char *glob,
                                  const char *other_glob);
/* Whether a warning of the daemon's bears on a query. What is hidden does not, once all that was asked for is found. */
bool warning_bears_on(const Profile *rows, const Warning *warning, const Query *query);

/* The list, as a value. */
void warnings_write_json(const Warnings *warnings, JsonWriter *json);
/* On stderr, those of at least this severity. Of SEVERITY_NAMES it shows only the few that touch many samples. */
void warnings_print(const Warnings *warnings, Severity least);
/* The command's exit status. */
int warnings_status(const Warnings *warnings, bool strict);

/* Ends a command: commits its output, prints the warnings unless the reader has gone, and returns the exit status.
 * Those that make it fail are always printed. */
int warnings_commit(const Warnings *warnings, Severity least, bool strict, Output *output);
