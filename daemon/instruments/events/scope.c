#include "daemon/instruments/events/scope.h"

#include <fcntl.h>

#include "proto/base/file.h"
#include "proto/base/memory.h"

void scope_deinit(Scope *scope) {
        ARRAY_FOREACH(thread, &scope->threads)
                closep(&thread->proc_fd);
        array_deinit(&scope->threads);
        array_deinit(&scope->cpus);
}

bool scope_holds(const Scope *scope, const ScopeThread *thread) {
        return access_allows(&scope->access, procfs_owner(thread->proc_fd)) &&
               faccessat(thread->proc_fd, "status", F_OK, 0) == 0;
}

/* Returns -ESRCH, -EPERM or -E2BIG. */
static int add_thread(Scope *scope, uint32_t tid) {
        _cleanup_close_ int fd = procfs_open(tid);
        ScopeThread thread = { tid, fd };

        if (fd < 0)
                return errno == ENOENT ? -ESRCH : -E2BIG;
        if (!scope_holds(scope, &thread))
                return -EPERM;
        ARRAY_FOREACH(known, &scope->threads)
                if (known->tid == tid)
                        return 0;
        if (scope->threads.n >= SCOPE_THREADS_MAX)
                return -E2BIG;
        array_push(&scope->threads, thread);
        TAKE_FD(fd);
        return 0;
}

/* Succeeds if any thread is the caller's: one that is exiting no longer is. */
static int add_process(Scope *scope, uint32_t pid) {
        _cleanup_(array_cleanup) PidList tids = {};
        int result = -ESRCH;

        procfs_list_threads(pid, &tids);
        ARRAY_FOREACH(tid, &tids) {
                int r = add_thread(scope, *tid);

                if (r == -E2BIG)
                        return r;
                if (result < 0 && r != -ESRCH)
                        result = r;
        }
        return result;
}

static int explain(int r, const char *what, uint32_t id, Error *error) {
        if (r == -ESRCH)
                return error_set(error, r, "not-found", "there is no %s %u; it may have exited", what, id);
        if (r == -EPERM)
                return error_set(error, r, "denied",
                                 "permission denied: %s %u is not yours, or has privileges that you lack; use sudo",
                                 what, id);
        if (r < 0)
                return error_set(error, r, "limit",
                                 "at most %d threads can be measured; name fewer, or use sudo and -a",
                                 SCOPE_THREADS_MAX);
        return 0;
}

int scope_add_process(Scope *scope, uint32_t pid, Error *error) {
        return explain(add_process(scope, pid), "process", pid, error);
}

int scope_add_thread(Scope *scope, uint32_t tid, Error *error) {
        return explain(add_thread(scope, tid), "thread", tid, error);
}

/* "NSpid:" lists a process's numbers, from the outermost namespace in. */
static bool is_child(uint32_t pid, uint32_t inner_pid, uint32_t parent) {
        _cleanup_close_ int fd = procfs_open(pid);
        _cleanup_free_ char *status = NULL, *of_parent = string_format("\nPPid:\t%u\n", parent);
        _cleanup_free_ char *last_number = string_format("\t%u\nNSpgid:", inner_pid);

        if (file_read(fd, "status", MIB, &status, NULL) < 0 || !strstr(status, of_parent))
                return false;
        return strstr(status, "\nNSpid:") ? strstr(status, last_number) != NULL : pid == inner_pid;
}

int scope_add_command(Scope *scope, uint32_t pid, uint32_t parent, Error *error) {
        _cleanup_(array_cleanup) PidList pids = {};

        if (is_child(pid, pid, parent))
                array_push(&pids, pid);
        else
                procfs_list(&pids);
        ARRAY_FOREACH(candidate, &pids)
                if (is_child(*candidate, pid, parent)) {
                        scope->held_pid = *candidate;
                        return scope_add_process(scope, *candidate, error);
                }
        return error_set(error, ESRCH, "not-found",
                         "process %u is not a child of the client, or is outside the daemon's PID namespace", pid);
}

int scope_add_own(Scope *scope, Error *error) {
        _cleanup_(array_cleanup) PidList pids = {};

        procfs_list(&pids);
        ARRAY_FOREACH(pid, &pids) {
                _cleanup_close_ int fd = procfs_open(*pid);

                if (fd >= 0 && access_allows(&scope->access, procfs_owner(fd)) && add_process(scope, *pid) == -E2BIG)
                        return explain(-E2BIG, "process", *pid, error);
        }
        return 0;
}
