/* The files that places are in. One serves all the processes that map the same bytes by the same path. */
#pragma once

#include "daemon/base/alarm.h"
#include "daemon/broker/opener/request.h"
#include "daemon/channel/channel.h"
#include "daemon/channel/messages.h"

#include "daemon/broker/resolver.h"

#define CRASH_EXPIRY_NS (600 * NS_PER_SEC)

typedef enum FileKind {
        FILE_BINARY,
        FILE_VDSO,
        FILE_PERF_MAP, /* stands for all the generated code of one process */
        FILE_MISSING,  /* stands for one that could not be opened */
} FileKind;

/* What the child has of a file. */
typedef enum Stage {
        STAGE_CLOSED,
        STAGE_OPEN,
        STAGE_NEEDS_DEBUG, /* it is described, and its debug file is to be looked for; a perf map is to be read again */
        STAGE_NEEDS_SUPPLEMENT,
        STAGE_NEEDS_SPLIT, /* until the child wants no more */
        STAGE_READY,
} Stage;

/* A debug file or a supplement. */
typedef struct DebugFile {
        bool attached;
        uid_t reader;
        FileIdentity identity;   /* of the last that was found */
        FileIdentity named_from; /* of the last that was accepted */
        char *path;
        ARRAY(FileIdentity) refused;
} DebugFile;

typedef struct FileKey {
        FileIdentity identity;
        uint32_t path;    /* in Files.paths */
        uint32_t missing; /* Reason */
} FileKey;

/* place.c's part of a file. */
typedef struct FileNames {
        PlaceId first[LEVEL_MAX]; /* the lists of its places, by how far they are named */
        size_t n_places;
        size_t n_asked;      /* of those, the ones that the child is being asked for */
        unsigned generation; /* goes up when better names may be had */
        bool has_unnamed, has_grown;
} FileNames;

/* What is left unread because the child crashed or stalled over it. */
typedef struct FileFaults {
        uint64_t crashed_ns; /* the last time */
        bool skips_dwarf, skips_debug;
} FileFaults;

typedef struct File {
        Resolver *resolver;
        FileId id;
        FileKind kind;
        FileKey key;
        unsigned n_references;
        unsigned n_mappings; /* of those, the ones that processes hold */
        uint64_t close_ns;   /* when it is to be closed, if they hold none; else 0 */
        Origin origin;       /* the last that is known */
        uid_t owner;
        uint64_t mtime_ns, checked_ns;

        Stage stage;
        bool opening, calling; /* it waits for the opener, or for the child */
        bool copied;           /* the child holds its bytes, not its descriptor */
        bool superseded;       /* a perf map's process ID has gone to another */
        Reason failure;        /* why it is not to be read */
        Reason absence;        /* why it could not be opened this time */
        Description *description;

        DebugFile debug, supplement;
        DebugFile split; /* stands for all its .dwo and .dwp files */
        FileNames names;
        FileFaults faults;
} File;

typedef struct Files {
        Table by_id;    /* FileId → File * */
        Table by_key;   /* FileKey → File * */
        Table by_inode; /* a FileKey of a mapping's device, inode and path → the FileId last found for it */
        Table opening;  /* those of its keys that the opener is busy with */
        Pool paths;
        FileId last_id;
        size_t copied_bytes;
        Alarm alarm; /* for closing those that no process maps */
        uint64_t alarm_ns, root_device;
        size_t n_idle;
        /* Goes up when files may have closed or failed, so that layouts are sent again. */
        uint64_t epoch;
        uint64_t n_retries; /* of those that stalled */
} Files;

void files_init(Resolver *resolver);
void files_deinit(Resolver *resolver);
File *files_find(const Resolver *resolver, FileId id);

/* These return a reference. */
File *file_get(Resolver *resolver, FileKind kind, const FileKey *key);
File *file_get_missing(Resolver *resolver, uint32_t path, Reason reason);
File *file_ref(File *file);
void file_unref(File *file);
DEFINE_CLEANUP(File *, file_unref)

/* For a reference that a process holds. */
void file_map(File *file);
void file_unmap(File *file);

const char *file_path(const File *file);
/* Whether it is root's, on the root file system. */
bool file_is_installed(const File *file);
/* Whether it was written so lately that it may well be written again, as a developer's programs are. */
bool file_is_fresh(const File *file);

/* Hands the child the descriptor of a result. */
void file_attach(File *file, const OpenResult *result);
/* A request for one of its names is over, and may have been all that kept it open. */
void file_note_answer(File *file);
/* Closes those that no process has mapped for a while. */
void files_close_idle(Resolver *resolver);

void files_blame(Resolver *resolver, FileId culprit, bool in_dwarf, bool stalled);
void files_forget_child(Resolver *resolver);
void files_retry_stalled(Resolver *resolver);
