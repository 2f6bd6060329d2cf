/* Where a command's data goes: stdout, or a file that is replaced in one step. A reader of the file finds the old
 * content or the new, never a part, and a failure leaves the old. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "proto/base/error.h"

/* All zeroes is a closed one. */
typedef struct Output {
        FILE *file;
        char *path;       /* NULL for stdout */
        char *temporary;  /* the name that it has before it replaces `path`; NULL if it is written in place */
        bool is_linked;   /* whether `temporary` exists */
        bool reader_gone; /* after the commit: it was a pipe that is now closed, as by `head` */
} Output;

/* NULL and "-" are stdout. A device or a pipe is written in place, and a symbolic link is followed. */
int output_open(Output *output, const char *path, Error *error);
/* Reports any failure of the writes so far, or else puts the file in place. It stays open, and can be added to. */
int output_commit(Output *output, Error *error);
/* Closes it. What was not committed is dropped. */
void output_deinit(Output *output);

#define TEXT_EXTENSIONS ".txt .text .log .out "

/* Says on stderr that the file gets `format`, if its name has an extension that is not one of `usual`, each of which
 * ends with a space. `path` may be NULL. */
void output_mention_extension(const char *path, const char *format, const char *usual);

/* Prints one line, with what could steer a terminal escaped, so the arguments may be untrusted. */
__attribute__((format(printf, 2, 3))) void print_line(FILE *file, const char *format, ...);
