/* What `cpuprof doctor` looks at. A check only reads: it names the command that would fix a problem. */
#pragma once

#include "client/base/command.h"
#include "proto/wire/message.h"

typedef enum Verdict {
        VERDICT_OK,
        VERDICT_NOTE,    /* it works, with a limit worth knowing */
        VERDICT_PROBLEM, /* it fails, or gives less than it should */
} Verdict;

typedef struct Finding {
        Verdict verdict;
        char *message; /* NULL if the check does not apply */
        char *fix;     /* a shell command, or NULL */
} Finding;

/* What one call to the daemon has shown. */
typedef struct Evidence {
        const Endpoint *endpoint;
        const msgpack_object *status; /* NULL if none answered; then: */
        int failure;
        Error error;
} Evidence;

typedef struct Check {
        const char *name; /* NULL ends the table */
        Finding (*run)(const Evidence *evidence);
} Check;

/* These read this machine's /proc and /sys, so they say nothing about a --host. */
extern const Check machine_checks[];
extern const Check daemon_checks[];

/* `fix` is copied. */
__attribute__((format(printf, 3, 4))) Finding finding(Verdict verdict, const char *fix, const char *format, ...);
void finding_deinit(Finding *finding);
