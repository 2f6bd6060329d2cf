/* The messages between the daemon and its child, cpuprof-resolver. The child handles commands in order, and answers
 * those that have an answer with a packet of the same type. The daemon checks every answer. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "bpf/record.h"

/* Followed by URLs, a cache folder and a build ID, this makes it download one debug file instead. */
#define FETCH_OPTION "--fetch"

/* The descriptors that the child starts with. */
enum {
        CHILD_FD_COMMANDS = 3,
        CHILD_FD_FILES,  /* descriptors, straight from the opener */
        CHILD_FD_SHARED, /* a ChildStatus, and at SHARED_RING_OFFSET the ring of stacks */
        CHILD_FD_MEMORY, /* see memory.h */
        CHILD_FD_END,
};

#define SHARED_RING_OFFSET ((size_t) 64 * 1024)
#define SHARED_RING_BYTES ((size_t) 32 * 1024 * 1024)

#define STACK_FRAMES_MAX 4096
#define STACK_TEXT_MAX_BYTES ((size_t) 256 * 1024)
#define NAME_MAX_BYTES 1024
#define NAME_FRAMES_MAX 32
#define BUILD_ID_MAX_BYTES 64
#define PLACEHOLDER_BYTES 16

typedef uint32_t FileId;

/* What the child is working on, so that a crash or a stall can be attributed to a file. */
typedef struct ChildStatus {
        _Atomic uint64_t n_handled;
        _Atomic FileId file;
        _Atomic uint32_t in_dwarf;
} ChildStatus;

typedef enum CommandType {
        COMMAND_ATTACH,         /* AttachCommand → Description, unless it is ROLE_BINARY or ROLE_UNWANTED */
        COMMAND_DESCRIBE,       /* FileId → Description */
        COMMAND_FORGET_FILE,    /* FileId */
        COMMAND_LAYOUT,         /* a uint64_t that identifies it, and Region[]; with none, it is forgotten */
        COMMAND_UNWIND,         /* StackCommand → StackAnswer, StackFrame[], strings */
        COMMAND_LOCATE,         /* StackCommand → StackAnswer, StackFrame[] */
        COMMAND_NAME,           /* NameCommand → NameAnswer, and its frames */
        COMMAND_FORGET_PROCESS, /* a uint64_t, as in StackCommand */
        COMMAND_CLAIM_MEMORY,   /* MemoryClaim: the one that the child gives, ahead of the answer to a COMMAND_UNWIND */
        COMMAND_MAX,
} CommandType;

typedef enum Role {
        ROLE_BINARY,
        ROLE_DEBUG,      /* its separate debug file */
        ROLE_SUPPLEMENT, /* the DWARF that dwz moved to a file of its own */
        ROLE_SPLIT,      /* the .dwo or .dwp file that is wanted; without a descriptor, it is not to be had */
        ROLE_PERF_MAP,
        ROLE_UNWANTED, /* the descriptors up to the token are only to be closed */
} Role;

typedef struct AttachCommand {
        uint64_t token; /* of the descriptor; 0 to read more of the same perf map */
        uint64_t size, mtime_ns;
        FileId file;
        uint32_t role;
        uint32_t copy; /* it may well be rewritten soon */
        uint32_t is_vdso;
} AttachCommand;

typedef struct BuildId {
        uint32_t size;
        uint8_t bytes[BUILD_ID_MAX_BYTES];
} BuildId;

/* Where a file says that another is to be found. */
typedef struct Link {
        BuildId build_id;
        char name[512];
} Link;

typedef struct Description {
        FileId file;
        uint32_t failure; /* Reason */
        uint32_t has_dwarf, has_lines;
        uint32_t accepted; /* what was attached is the file that was linked to; or a perf map has changed */
        Link debug, supplement;
        Link split; /* the next that is wanted */
} Description;

/* Regions come in order, and do not overlap. */
typedef struct Region {
        uint64_t start, end, offset;
        FileId file;      /* 0 if it is anonymous, or cannot be read */
        uint32_t failure; /* the Reason in the latter case */
} Region;

typedef struct StackCommand {
        uint64_t layout;
        uint64_t position; /* in the ring; or a variable's address */
        uint64_t size;
        uint64_t process; /* from one exec to the next; never used again */
        uint64_t time_ns; /* CLOCK_BOOTTIME */
        uint32_t owner;   /* the user who may see the sample, besides root; or 0 */
        uint32_t unused;
} StackCommand;

typedef enum FrameKind {
        FRAME_NATIVE,    /* the value is an address in a region */
        FRAME_GENERATED, /* likewise, in code that no ELF file holds */
        FRAME_VARIABLE,  /* an address as linked, in the region's file */
        FRAME_UNMAPPED,
        FRAME_INTERPRETED, /* it comes with its name, or with the reason why it has none */
} FrameKind;

typedef struct StackFrame {
        union {
                uint64_t value;
                struct {
                        uint32_t name, file; /* offsets in the answer's strings */
                };
        };
        union {
                uint32_t region; /* an index */
                uint32_t line;
        };
        uint8_t kind;
        uint8_t inlined : 1;      /* FRAME_INTERPRETED: into the next */
        uint8_t inferred : 1;     /* from instructions or a search of the stack, as its callee has no unwind tables */
        uint8_t needs_caller : 1; /* FRAME_NATIVE: several functions share the code, and the next frame may tell which
                                     ran */
        uint16_t unnamed;         /* Reason */
        uint32_t qualified;       /* as `name`, with its class; 0 if that is the same */
        uint32_t start_line;
} StackFrame;

typedef struct StackAnswer {
        struct process_hint hint; /* all zeroes if there is nothing to tell */
        uint32_t cut;             /* Reason */
        uint16_t n_frames;
        uint16_t has_runtime;                /* the child keeps state for the process, until COMMAND_FORGET_PROCESS */
        char placeholder[PLACEHOLDER_BYTES]; /* "[RUNTIME]", for a name or a file that an interpreted frame lacks */
} StackAnswer;

/* Each level costs more than the one before, and includes it. */
typedef enum NameLevel {
        LEVEL_NONE,
        LEVEL_SYMBOL,
        LEVEL_INLINES,
        LEVEL_LINES,
        LEVEL_MAX,
} NameLevel;

typedef struct NameCommand {
        uint64_t value; /* FRAME_NATIVE: an offset in the file; else an address */
        uint64_t caller_offset;
        FileId file, caller_file; /* the latter is 0 unless its DWARF is to be asked what it called */
        uint8_t kind, level;
        uint8_t use_debug, use_dwarf;
} NameCommand;

/* The function that holds a place. */
typedef struct Extent {
        uint64_t offset, address, size;
} Extent;

typedef enum Again {
        AGAIN_NOT,
        AGAIN_SOON,            /* an index is half built, and other work goes first */
        AGAIN_WITH_SPLIT_FILE, /* the file's Description, or its caller's, tells which */
} Again;

/* Each frame follows as a uint32_t line and start line, a name, a qualified name or "" if that is the same, and a file.
 */
typedef struct NameAnswer {
        union {
                Extent extent;
                char placeholder[PLACEHOLDER_BYTES]; /* FRAME_INTERPRETED: as in StackAnswer */
        };
        uint32_t unnamed;  /* Reason */
        uint16_t n_frames; /* innermost first */
        uint8_t again;     /* Again */
        uint8_t inlined;   /* FRAME_INTERPRETED: as in StackFrame */
} NameAnswer;
