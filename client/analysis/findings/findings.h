/* The answer to "why is it slow?": a table of checks, each of which reads the evidence and adds what stands out. */
#pragma once

#include "client/dictionary/dictionary.h"
#include "proto/model/query.h"

/* Profiles of one host, with only what the caller may see. All but the first may be NULL. */
typedef struct Evidence {
        const Profile *selected; /* in steps */
        const Profile *machine;  /* likewise, before any selection; it may be `selected` itself */
        const Profile *past;     /* the selection at an earlier time */
        const Profile *memory;   /* the selection's memory, in one span */
        const Profile *growth;   /* its rises, in steps */
        const Profile *waits;    /* a trace of the selection, or of stalled programs, just now */

        const Query *query;
        const Dictionary *dictionary;
        const char *source_options; /* for the commands that show more, such as " -i FILE"; or NULL */
        bool is_now;                /* the range ends at present */
        bool is_live;               /* it is a daemon's, which can trace */
} Evidence;

/* The texts belong to the Findings. Those that do not apply are NULL. */
typedef struct Finding {
        const char *code;
        double gravity; /* from 0 to 100 */
        const char *summary, *next;
        const char *process, *unit, *function;
        const char *host; /* among several */
        uint32_t pid;
        uint64_t start_ns, end_ns;
        bool is_restated; /* a graver one says the same in its words */
} Finding;

typedef struct Findings {
        ARRAY(Finding) list; /* the gravest first */
        ARRAY(const char *) checked, unseen;
        const char *context; /* a sentence on the load, for when nothing stands out */
        ARRAY(char *) texts;
} Findings;

Findings findings_collect(const Evidence *evidence);
/* Adds to `query` the programs whose CPU use has fallen, which are worth a trace. `past` may be NULL. */
void findings_select_stalled(const Profile *machine, const Profile *past, Query *query);
/* Moves the findings of one of several hosts into `all`. */
void findings_add_host(Findings *all, Findings *findings, const char *host);
void findings_deinit(Findings *findings);
