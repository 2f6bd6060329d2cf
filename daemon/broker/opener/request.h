/* What the event loop asks of the opener's thread. Each request has one result, in order. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#define READER_ANY UINT32_MAX
#define REQUEST_KNOWN_MAX 8

typedef enum RequestType {
        REQUEST_MAPPED_FILE, /* followed by its path */
        REQUEST_VDSO,
        REQUEST_DEBUG_FILE, /* followed by candidates, each a CandidateKind, a path and a NUL */
        REQUEST_PERF_MAP,
        REQUEST_MAX,
} RequestType;

typedef enum CandidateKind {
        CANDIDATE_INSTALLED = 'I',    /* in a folder that the administrator has named */
        CANDIDATE_DOWNLOADED = 'D',   /* in the daemon's cache */
        CANDIDATE_NEARBY = 'N',       /* in the process's root, where users may have put it */
        CANDIDATE_IN_CONTAINER = 'C', /* likewise, but only if that root is not the daemon's */
} CandidateKind;

typedef struct FileIdentity {
        uint64_t device, inode, size, ctime_ns;
} FileIdentity;

/* A root folder, which outlives the process that had it. */
typedef struct RootId {
        uint64_t device, inode, mount;
} RootId;

/* A process, and a mapping in it. */
typedef struct Origin {
        uint64_t device, inode, start, end;
        uint64_t time_ns; /* Unix time: of the mapping; for a perf map, of the process's start */
        RootId root;      /* zeroes until it is known */
        pid_t pid, tid, ppid;
        pid_t inner_pid; /* in its own namespace; 0 until it is known */
        uid_t uid;
        uint16_t ended;    /* the IDs may mean another process by now */
        uint16_t replaced; /* the addresses may mean another mapping */
} Origin;

typedef struct OpenRequest {
        uint64_t token; /* for the descriptor, which goes straight to the child */
        Origin origin;
        uid_t owner; /* of the binary that a debug file is for */
        uint32_t n_known;
        FileIdentity known[REQUEST_KNOWN_MAX]; /* files that the child already has, or has refused */
} OpenRequest;

typedef enum ResultType {
        RESULT_DONE,  /* OpenResult, and for a debug file its candidate */
        RESULT_ALIVE, /* the thread's ID */
} ResultType;

typedef struct OpenResult {
        uint32_t failure; /* Reason */
        uint32_t sent;    /* a descriptor */
        uint64_t token;
        FileIdentity identity;
        uint64_t mtime_ns;
        uint64_t checked_ns; /* Unix time, from before the identity was taken */
        RootId root;
        uid_t owner;
        uid_t reader; /* READER_ANY, or the one user besides root who can read it */
        pid_t inner_pid;
        uint32_t unused;
} OpenResult;
