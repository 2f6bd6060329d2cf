/* Processes as /proc shows them: for those that were there first, and after side-band records were lost. */
#pragma once

#include "daemon/broker/resolver.h"
#include "proto/base/parse.h"

typedef struct ProcfsProcess {
        uint32_t ppid;
        uint64_t start_ns; /* CLOCK_BOOTTIME, rounded down to a tick */
        bool kernel_thread;
        uint32_t uid, owner;
        pid_t tid; /* a thread that is alive, as the main one may not be */
        char *comm, *executable, *cmdline, *cgroup, *maps;
        char *exec_path; /* that was given to exec */
        char *arguments; /* each ends in NUL, unless it is cut */
        size_t arguments_bytes;
} ProcfsProcess;

typedef CpuList PidList;

/* Fails if /proc is missing, or is that of another PID namespace. */
int procfs_check(Error *error);
void procfs_list(PidList *pids);
void procfs_list_threads(uint32_t pid, PidList *tids);
/* The folder of a process or a thread; or -1, with errno. */
int procfs_open(uint32_t pid);
/* As Process.owner; 0 once it has gone. */
uint32_t procfs_owner(int dir_fd);

/* The version 1 cgroup hierarchy that tells units apart, or 0 where version 2 is in use. */
uint32_t procfs_cgroup_hierarchy(void);

/* No text of the result is NULL. It needs procfs_process_deinit() whether this fails or not. */
int procfs_read(uint32_t pid, uint32_t cgroup_hierarchy, ProcfsProcess *ret);
void procfs_process_deinit(ProcfsProcess *process);

typedef struct MapsLine {
        MapEvent event;
        bool executable;
        bool is_private;
} MapsLine;

/* Takes the next line of `maps`. Past the last, it is all zeroes. */
MapsLine procfs_take_mapping(char **rest);

/* Starts with the text in `rest`, which is changed as it is read. */
typedef struct MapsCursor {
        char *rest;
        MapsLine current, next;
} MapsCursor;

/* Takes the next executable mapping. */
bool procfs_next_mapping(MapsCursor *cursor, MapEvent *ret);

/* Arguments that each end in NUL, as one allocated line. */
char *cmdline_join(const char *arguments, size_t size, bool truncated);
