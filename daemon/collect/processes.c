#include "daemon/collect/processes.h"

#include <signal.h>
#include <sys/sysmacros.h>

#include "daemon/collect/invocation.h"
#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

/* Samples follow an exit for as long as the kernel takes to free the process. A later one is named by its thread. */
#define LINGER_NS (2 * NS_PER_SEC)
/* /proc gives start times in ticks. */
#define START_TOLERANCE_NS (20 * NS_PER_MSEC)
#define READ_BATCH 64

typedef struct KnownCgroup {
        char *path;
        uint64_t announced_ns;
} KnownCgroup;

static Store *store_of(const Processes *processes) {
        return &processes->timelines->store;
}

static StoredProcess process_stored(const Processes *processes, const LiveProcess *process) {
        return stored_process(store_of(processes)->items, process ? process->stored : 0);
}

void processes_init(Processes *processes) {
        processes->by_pid = TABLE_INIT(uint32_t, LiveProcess);
        processes->cgroups = TABLE_INIT(uint64_t, KnownCgroup);
        processes->epoch = 1;
        proc_reader_init(&processes->reader);
        containers_init(&processes->containers, processes->reader.event, store_of(processes));
}

/* The sampler drops a hint at exit too, but the resolver may have sent it only after that. */
static void process_end(Processes *processes, LiveProcess *process, uint64_t time_ns) {
        if (process->space && !process->ended_ns)
                space_end(process->space);
        if (EXCHANGE(process->has_hint, false)) {
                sampler_hint(processes->timers->sampler, (pid_t) process_stored(processes, process).pid, NULL);
                processes->n_hints--;
        }
        process->ended_ns = time_ns;
}

static void process_release(Processes *processes, LiveProcess *process) {
        process_end(processes, process, 0);
        space_free(process->space);
        store_unref_item(store_of(processes), ITEM_PROCESS, process->stored);
}

void processes_deinit(Processes *processes) {
        TABLE_FOREACH(LiveProcess, process, &processes->by_pid)
                process_release(processes, process);
        TABLE_FOREACH(KnownCgroup, cgroup, &processes->cgroups)
                free(cgroup->path);
        table_deinit(&processes->by_pid);
        table_deinit(&processes->cgroups);
        array_deinit(&processes->listed);
        proc_reader_deinit(&processes->reader);
        containers_deinit(&processes->containers);
}

void processes_hint(Processes *processes, uint32_t pid, const struct process_hint *hint) {
        LiveProcess *process = table_get(&processes->by_pid, &pid);

        if (!process)
                return;
        if (sampler_hint(processes->timers->sampler, (pid_t) pid, hint) >= 0)
                processes->n_hints += !EXCHANGE(process->has_hint, true);
        else if (processes->n_hints_refused++ == 0)
                log_warning(
                        "the sampler's table of processes with a runtime is full, so new ones may lack their frames");
}

/* Gives the PID a new program like `model`, and new mappings like those of `parent`. The result, like every pointer
 * into the table, holds until the next process is added. */
static LiveProcess *process_begin(Processes *processes, StoredProcess model, uint64_t start_ns, const Space *parent) {
        model.start_ns = model.start_ns ?: start_ns + processes->timelines->unix_offset_ns;
        model.end_ns = 0;

        ProcessRef stored = store_add_process(store_of(processes), model);
        LiveProcess *process = table_put(&processes->by_pid, &model.pid);
        process_release(processes, process);
        *process = (LiveProcess){ .stored = stored, .start_ns = start_ns, .epoch = processes->epoch };
        if (!model.kernel_thread)
                process->space = space_new(store_of(processes)->resolver, (pid_t) model.pid, parent);
        return process;
}

/* Changes the path, which the process then points into. */
static void set_executable(StoredProcess *process, char *path) {
        if (text_ends_with(path, " (deleted)"))
                path[strlen(path) - strlen(" (deleted)")] = 0;
        process->executable = path;
        process->name = basename(path);
}

static void process_adopt(Processes *processes, uint32_t pid, const ProcfsProcess *found) {
        const LiveProcess *old = table_get(&processes->by_pid, &pid),
                          *parent = table_get(&processes->by_pid, &found->ppid);
        StoredProcess model = { .pid = pid,
                                .ppid = found->ppid,
                                .parent = parent ? parent->stored : 0,
                                .kernel_thread = found->kernel_thread,
                                .executable = "" };
        Invocation invocation;
        MapEvent mapping;

        if (old && found->start_ns <= old->start_ns + START_TOLERANCE_NS)
                model = process_stored(processes, old);
        if (!*model.executable || (*found->executable && !text_after(found->executable, model.executable))) {
                model.name = found->comm;
                model.cmdline = found->cmdline;
                if (*found->executable)
                        set_executable(&model, found->executable);
                invocation = invocation_read(model.name, found->exec_path, found->arguments, found->arguments_bytes);
                model.started = invocation.started;
                model.script = invocation.script;
                model.is_retitled = invocation.is_retitled;
        }
        model.uid = found->uid;
        model.owner = found->owner;
        if (strcmp(EXCHANGE(model.cgroup, found->cgroup) ?: "", found->cgroup) != 0)
                containers_name(&processes->containers, &model);

        const LiveProcess *process = process_begin(processes, model, found->start_ns, NULL);
        for (MapsCursor cursor = { found->maps }; process->space && procfs_next_mapping(&cursor, &mapping);) {
                mapping.tid = found->tid;
                mapping.ppid = (pid_t) found->ppid;
                space_map(process->space, &mapping);
        }
}

/* Returns false if it, or an ancestor, is yet to be read. `depth` counts the descendants that are being added. */
static bool process_update(Processes *processes, uint32_t pid, unsigned depth) {
        LiveProcess *process = table_get(&processes->by_pid, &pid);

        if (!pid || (process && (process->epoch == processes->epoch || process->ended_ns)))
                return true;

        const ProcfsProcess *found =
                depth < PROFILE_ANCESTORS_MAX ? proc_reader_get(&processes->reader, pid) : &(ProcfsProcess){};
        if (!found || (found->comm && !process_update(processes, found->ppid, depth + 1)))
                return false;

        /* /proc shows the present. After an exec that is still in the queue, that is no guide to the past. And mappings
         * that may be out of date could give wrong names. */
        if (found->comm && !timers_foresee_change(processes->timers, pid))
                process_adopt(processes, pid, found);
        else if ((process = table_get(&processes->by_pid, &pid)))
                process_begin(processes, process_stored(processes, process), process->start_ns, NULL)->is_unread = true;
        return true;
}

static bool processes_update(Processes *processes, const uint32_t *pids, size_t n) {
        bool is_done = false;

        while (!is_done) {
                is_done = true;
                for (size_t i = 0; i < n; i++)
                        is_done &= process_update(processes, pids[i], 0);
                if (!is_done && proc_reader_start(&processes->reader))
                        return false;
        }
        proc_reader_forget(&processes->reader);
        return true;
}

/* The task's process, unless its PID has been used again unnoticed. */
static LiveProcess *process_get(Processes *processes, uint32_t pid, uint64_t start_ns) {
        LiveProcess *process = table_get(&processes->by_pid, &pid);

        if (!process || start_ns <= process->start_ns + START_TOLERANCE_NS)
                return process;
        process_release(processes, process);
        table_remove(&processes->by_pid, &pid);
        return NULL;
}

bool processes_fetch(Processes *processes, uint32_t pid, uint64_t start_ns) {
        process_get(processes, pid, start_ns);
        return processes_update(processes, &pid, 1);
}

bool processes_fetch_listed(Processes *processes) {
        size_t n = MIN(processes->listed.n, (size_t) READ_BATCH);

        if (n > 0 && !processes_update(processes, processes->listed.items, n))
                return false;
        array_remove(&processes->listed, 0, n);
        return true;
}

void processes_invalidate(Processes *processes) {
        processes->epoch++;
        proc_reader_forget(&processes->reader);
        processes->check_living = true;
}

void processes_sweep(Processes *processes, uint64_t now_ns) {
        TABLE_FOREACH(LiveProcess, process, &processes->by_pid) {
                const pid_t *pid = table_key(&processes->by_pid, process);

                /* Its exit may have been among the records that were missed. */
                if (!process->ended_ns && processes->check_living && kill(*pid, 0) < 0 && errno == ESRCH)
                        process_end(processes, process, now_ns);
                if (process->is_unread)
                        process->epoch = 0;
        }
        processes->check_living = false;
        TABLE_REMOVE_EACH(LiveProcess, process, &processes->by_pid,
                          process->ended_ns && process->ended_ns + LINGER_NS <= now_ns)
                process_release(processes, process);
        TABLE_REMOVE_EACH(KnownCgroup, cgroup, &processes->cgroups,
                          cgroup->announced_ns + 2 * CGROUP_ANNOUNCE_NS <= now_ns)
                free(cgroup->path);
        containers_sweep(&processes->containers, now_ns - MIN(now_ns, 2 * CGROUP_ANNOUNCE_NS));
}

void processes_fork(Processes *processes, const PerfFork *fork, uint64_t time_ns) {
        const LiveProcess *parent = table_get(&processes->by_pid, &fork->ppid);
        StoredProcess model = process_stored(processes, parent);
        bool is_known = model.kernel_thread || (*model.executable && !parent->is_unread);

        model.pid = fork->pid;
        model.ppid = fork->ppid;
        model.start_ns = 0;
        model.parent = parent ? parent->stored : 0;
        process_begin(processes, model, time_ns, parent ? parent->space : NULL)->epoch =
                is_known ? processes->epoch : 0;
}

/* A new program, of which only the name is known yet. */
static LiveProcess *process_exec(Processes *processes, uint32_t pid, const char *name, uint64_t time_ns) {
        const LiveProcess *old = table_get(&processes->by_pid, &pid);
        StoredProcess model = process_stored(processes, old = old && !old->ended_ns ? old : NULL);

        model.pid = pid;
        model.name = name;
        model.executable = model.cmdline = model.started = model.script = NULL;
        model.kernel_thread = model.is_retitled = false;
        return process_begin(processes, model, old ? old->start_ns : time_ns, NULL);
}

void processes_begin_exec(Processes *processes, const PerfComm *comm, uint64_t time_ns) {
        if (comm->pid)
                process_exec(processes, comm->pid, comm->comm, time_ns)->in_exec = true;
}

void processes_map(Processes *processes, const PerfMmap *mapping, uint64_t time_ns) {
        const LiveProcess *process = table_get(&processes->by_pid, &mapping->pid);
        StoredProcess stored = process_stored(processes, process);

        if (!process || !process->space)
                return;
        /* The kernel maps the program before its interpreter. */
        if (process->in_exec && !*stored.executable && mapping->inode) {
                _cleanup_free_ char *path = string_copy(mapping->path);

                set_executable(&stored, path);
                store_rename_process(store_of(processes), process->stored, stored);
        }
        space_map(process->space, &(MapEvent){
                                          .start = mapping->start,
                                          .size_bytes = mapping->size_bytes,
                                          .offset = mapping->offset,
                                          .device = makedev(mapping->major, mapping->minor),
                                          .inode = mapping->inode,
                                          .path = mapping->path,
                                          .tid = (pid_t) mapping->tid,
                                          .ppid = (pid_t) stored.ppid,
                                          .time_ns = time_ns,
                                  });
}

/* Returns a reference to the process with the task's user and cgroup. What was stored of it before stays as it was. */
static ProcessRef process_of_task(Processes *processes, StoredProcess model, ProcessRef same,
                                  const struct record_task *task) {
        const KnownCgroup *cgroup = table_get(&processes->cgroups, &task->cgroup);
        bool traceable = task->flags & TASK_TRACEABLE && !(task->flags & TASK_FOREIGN) &&
                         (!(task->flags & TASK_IN_FLUX) || model.owner == task->uid);
        StoredProcess now = model;

        now.uid = task->uid;
        now.owner = traceable ? task->uid : 0;
        now.cgroup = cgroup ? cgroup->path : "";

        bool has_moved = !same || strcmp(now.cgroup, model.cgroup) != 0;
        if (has_moved)
                containers_name(&processes->containers, &now);
        if (has_moved || now.uid != model.uid || now.owner != model.owner)
                return store_add_process(store_of(processes), now);
        pool_ref(&store_of(processes)->items[ITEM_PROCESS], same);
        return same;
}

static void process_follow_task(Processes *processes, LiveProcess *process, StoredProcess stored,
                                const struct record_task *task) {
        ProcessRef now = process_of_task(processes, stored, process->stored, task);

        store_unref_item(store_of(processes), ITEM_PROCESS, EXCHANGE(process->stored, now));
}

void processes_end_exec(Processes *processes, const struct record_exec *exec) {
        _cleanup_free_ char *cmdline = cmdline_join(exec->cmdline, exec->cmdline_bytes, exec->truncated);
        LiveProcess *process = process_get(processes, exec->task.pid, exec->task.start_ns);

        /* Its side-band records were missed. */
        if (!process || !EXCHANGE(process->in_exec, false)) {
                process = process_exec(processes, exec->task.pid, exec->task.comm, exec->task.start_ns);
                process->epoch = 0;
                processes->check_living = true;
        }

        StoredProcess stored = process_stored(processes, process);
        Invocation invocation =
                invocation_read(stored.name, exec->path_bytes ? exec->cmdline + exec->cmdline_bytes : "", exec->cmdline,
                                exec->cmdline_bytes);
        stored.cmdline = cmdline;
        stored.started = invocation.started;
        stored.script = invocation.script;
        process_follow_task(processes, process, store_rename_process(store_of(processes), process->stored, stored),
                            &exec->task);
}

void processes_exit(Processes *processes, const struct record_exit *exit) {
        LiveProcess *process = table_get(&processes->by_pid, &exit->pid);

        if (!process)
                return;
        process_end(processes, process, exit->header.time_ns);
        /* It runs no more user code. Freed now, this memory serves the next process while it is still in the cache. */
        space_free(TAKE_PTR(process->space));

        StoredProcess stored = process_stored(processes, process);
        stored.end_ns = exit->header.time_ns + processes->timelines->unix_offset_ns;
        store_rename_process(store_of(processes), process->stored, stored);
}

void processes_name_cgroup(Processes *processes, const struct record_cgroup *record) {
        KnownCgroup *cgroup = table_put(&processes->cgroups, &record->id);
        _cleanup_(array_cleanup) Bytes path = {};

        if (record->truncated)
                array_append(&path, "/...", strlen("/..."));
        for (size_t end = record->names_bytes, start; end > 0; end = start) {
                for (start = end - 1; start > 0 && record->names[start - 1];)
                        start--;
                array_push(&path, '/');
                array_append(&path, record->names + start, end - 1 - start);
        }
        array_push(&path, 0);
        free(EXCHANGE(cgroup->path, string_copy(*path.items ? path.items : "/")));
        cgroup->announced_ns = record->header.time_ns;
        containers_note(&processes->containers, cgroup->path, record->header.time_ns);
}

/* An interrupt on an idle CPU, or a task outside the daemon's PID namespace. */
static ThreadRef thread_without_process(Processes *processes, const struct record_task *task) {
        bool is_foreign = task->flags & TASK_FOREIGN;
        StoredProcess model = { .name = is_foreign ? "[outside]" : "[kernel]", .kernel_thread = !is_foreign };
        ProcessRef process = process_of_task(processes, model, 0, task);
        ThreadRef thread = store_add_thread(store_of(processes), process, task->tid, model.name);

        store_unref_item(store_of(processes), ITEM_PROCESS, process);
        return thread;
}

ThreadRef processes_identify(Processes *processes, const struct record_task *task, const char *first,
                             Space **ret_space) {
        LiveProcess *process = table_get(&processes->by_pid, &task->pid);

        *ret_space = NULL;
        if (!task->pid)
                return thread_without_process(processes, task);

        /* One that /proc no longer has is known only by what the task says. */
        if (!process) {
                process = process_begin(
                        processes,
                        (StoredProcess){ .pid = task->pid, .kernel_thread = !!(task->flags & TASK_KERNEL_THREAD) },
                        task->start_ns, NULL);
                process->is_unread = processes->check_living = true;
        }

        /* A kernel thread takes its name after the fork. */
        StoredProcess stored = process_stored(processes, process);
        if ((!*stored.name || stored.kernel_thread) && strcmp(stored.name, task->comm) != 0) {
                stored.name = task->comm;
                stored = store_rename_process(store_of(processes), process->stored, stored);
        }

        char buffer[RECORD_TITLE_MAX_BYTES];
        const char *title = invocation_title(stored.cmdline, stored.is_retitled, first, buffer);
        process_follow_task(processes, process, stored, task);
        process->n_samples++;
        *ret_space = process->space;
        return store_add_titled_thread(store_of(processes), process->stored, task->tid, task->comm, title);
}
