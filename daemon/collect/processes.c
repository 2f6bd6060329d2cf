#include "daemon/collect/processes.h"

#include <signal.h>
#include <sys/sysmacros.h>

#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

/* Samples follow an exit for as long as the kernel takes to free the process. A later one is named by its thread. */
#define LINGER_NS (2 * NS_PER_SEC)
/* /proc gives start times in ticks. */
#define START_TOLERANCE_NS (20 * NS_PER_MSEC)
#define READ_BATCH 32

typedef struct KnownCgroup {
        TextRef path;
        uint64_t announced_ns;
} KnownCgroup;

typedef struct Sweep {
        Processes *processes;
        uint64_t now_ns;
} Sweep;

static Image *special_image(Store *store, const char *name, bool kernel_thread) {
        Image *image = image_new(store, &(Image){ .kernel_thread = kernel_thread });

        image_set_text(store, &image->name, name);
        return image;
}

void processes_init(Processes *processes, Store *store, Timers *timers, const uint64_t *unix_offset_ns) {
        *processes = (Processes){
                .store = store,
                .timers = timers,
                .unix_offset_ns = unix_offset_ns,
                .cgroup_hierarchy = procfs_cgroup_hierarchy(),
                .by_pid = TABLE_INIT(uint32_t, LiveProcess),
                .cgroups = TABLE_INIT(uint64_t, KnownCgroup),
                .interrupts = special_image(store, "[kernel]", true),
                .outside = special_image(store, "[outside]", false),
                .epoch = 1,
        };
}

static void process_release(Processes *processes, const LiveProcess *process) {
        if (process->space) {
                if (!process->ended_ns)
                        space_end(process->space);
                space_free(process->space);
        }
        image_unref(processes->store, process->image);
}

void processes_deinit(Processes *processes) {
        TABLE_FOREACH(LiveProcess, process, &processes->by_pid)
                process_release(processes, process);
        TABLE_FOREACH(KnownCgroup, cgroup, &processes->cgroups)
                pool_unref(&processes->store->texts, cgroup->path);
        table_deinit(&processes->by_pid);
        table_deinit(&processes->cgroups);
        array_deinit(&processes->unread);
        image_unref(processes->store, TAKE_PTR(processes->interrupts));
        image_unref(processes->store, TAKE_PTR(processes->outside));
}

/* Gives the PID a new image like `model`, and new mappings like those of `parent`. The result, like every pointer into
 * the table, holds until the next process is added. */
static LiveProcess *process_begin(Processes *processes, const Image *model, uint64_t start_ns, const Space *parent) {
        Image *image = image_new(processes->store, model);
        LiveProcess *process = table_put(&processes->by_pid, &image->pid);

        process_release(processes, process);
        *process = (LiveProcess){ .image = image, .start_ns = start_ns, .epoch = processes->epoch };
        if (!image->kernel_thread)
                process->space = space_new(processes->store->resolver, (pid_t) image->pid, parent);
        image->start_ns = image->start_ns ?: start_ns + *processes->unix_offset_ns;
        return process;
}

static void image_set_executable(Store *store, Image *image, const char *path) {
        size_t length = strlen(path) - (text_ends_with(path, " (deleted)") ? strlen(" (deleted)") : 0);
        _cleanup_free_ char *bare = memory_copy(path, length);

        image_set_text(store, &image->executable, bare);
        image_set_text(store, &image->name, basename(bare));
}

static LiveProcess *process_adopt(Processes *processes, uint32_t pid, const ProcfsProcess *found, Image *parent) {
        const LiveProcess *old = table_get(&processes->by_pid, &pid);
        Image model = { .pid = pid, .ppid = found->ppid, .parent = parent, .kernel_thread = found->kernel_thread };
        Store *store = processes->store;
        MapEvent mapping;

        if (old && found->start_ns <= old->start_ns + START_TOLERANCE_NS)
                model = *old->image;

        LiveProcess *process = process_begin(processes, &model, found->start_ns, NULL);
        Image *image = process->image;
        if (!image->executable ||
            (*found->executable && !text_after(found->executable, store_text(store, image->executable)))) {
                image_set_text(store, &image->name, found->comm);
                image_set_text(store, &image->cmdline, found->cmdline);
                if (*found->executable)
                        image_set_executable(store, image, found->executable);
        }

        TextRef cgroup = store_add_text(store, found->cgroup);
        image_set_standing(store, image, (Standing){ found->uid, found->owner, cgroup });
        pool_unref(&store->texts, cgroup);

        for (MapsCursor cursor = { found->maps }; process->space && procfs_next_mapping(&cursor, &mapping);) {
                mapping.tid = found->tid;
                mapping.ppid = (pid_t) found->ppid;
                space_map(process->space, &mapping);
        }
        return process;
}

/* The process, read from /proc if need be; or NULL. `depth` counts the descendants that are being read. */
static LiveProcess *process_find(Processes *processes, uint32_t pid, unsigned depth) {
        _cleanup_(procfs_process_deinit) ProcfsProcess found = {};
        LiveProcess *process = table_get(&processes->by_pid, &pid);

        if (!pid || (process && (process->epoch == processes->epoch || process->ended_ns)))
                return process;

        /* /proc shows the present. After an exec that is still in the queue, that is no guide to the past. */
        if (depth < PROFILE_ANCESTORS_MAX && procfs_read(pid, processes->cgroup_hierarchy, &found) == 0 &&
            !timers_foresee_change(processes->timers, pid)) {
                const LiveProcess *parent = process_find(processes, found.ppid, depth + 1);

                return process_adopt(processes, pid, &found, parent ? parent->image : NULL);
        }

        /* Mappings that may be out of date could give wrong names. */
        return process ? process_begin(processes, process->image, process->start_ns, NULL) : NULL;
}

void processes_doubt(Processes *processes) {
        processes->epoch++;
        processes->check_living = true;
}

void processes_list(Processes *processes) {
        processes->unread.n = 0;
        procfs_list(&processes->unread);
}

bool processes_read_some(Processes *processes) {
        for (unsigned n = 0; n < READ_BATCH && processes->unread.n > 0; n++)
                process_find(processes, processes->unread.items[--processes->unread.n], 0);
        return processes->unread.n > 0;
}

static void process_end(LiveProcess *process, uint64_t time_ns) {
        if (process->space && !process->ended_ns)
                space_end(process->space);
        process->ended_ns = time_ns;
}

static bool sweep_process(const void *key, void *value, void *userdata) {
        const Sweep *sweep = userdata;
        LiveProcess *process = value;

        /* Its exit may have been among the records that were missed. */
        if (!process->ended_ns && sweep->processes->check_living && kill(*(const pid_t *) key, 0) < 0 && errno == ESRCH)
                process_end(process, sweep->now_ns);
        if (!process->ended_ns || process->ended_ns + LINGER_NS > sweep->now_ns)
                return false;
        process_release(sweep->processes, process);
        return true;
}

static bool sweep_cgroup(const void *key, void *value, void *userdata) {
        const Sweep *sweep = userdata;
        const KnownCgroup *cgroup = value;

        if (cgroup->announced_ns + 2 * CGROUP_ANNOUNCE_NS > sweep->now_ns)
                return false;
        pool_unref(&sweep->processes->store->texts, cgroup->path);
        return true;
}

void processes_sweep(Processes *processes, uint64_t now_ns) {
        Sweep sweep = { processes, now_ns };

        table_prune(&processes->by_pid, sweep_process, &sweep);
        table_prune(&processes->cgroups, sweep_cgroup, &sweep);
        processes->check_living = false;
}

void processes_fork(Processes *processes, const PerfFork *record, uint64_t time_ns) {
        PerfFork fork = *record; /* reading /proc moves the queue */

        if (!fork.pid || fork.pid != fork.tid || fork.pid == fork.ppid)
                return;

        const LiveProcess *parent = process_find(processes, fork.ppid, 0);
        Image model = parent ? *parent->image : (Image){};
        model.pid = fork.pid;
        model.ppid = fork.ppid;
        model.start_ns = 0;
        model.parent = parent ? parent->image : NULL;

        LiveProcess *child = process_begin(processes, &model, time_ns, parent ? parent->space : NULL);
        if (!model.executable && !model.kernel_thread)
                child->epoch = 0;
}

void processes_begin_exec(Processes *processes, const PerfComm *comm, uint64_t time_ns) {
        if (!comm->pid)
                return;

        const LiveProcess *old = table_get(&processes->by_pid, &comm->pid);
        bool known = old && !old->ended_ns;
        Image model = known ? *old->image : (Image){ .pid = comm->pid };
        model.executable = model.cmdline = 0;
        model.kernel_thread = false;

        LiveProcess *process = process_begin(processes, &model, known ? old->start_ns : time_ns, NULL);
        image_set_text(processes->store, &process->image->name, comm->comm);
        process->in_exec = true;
}

void processes_map(Processes *processes, const PerfMmap *mapping, uint64_t time_ns) {
        LiveProcess *process = table_get(&processes->by_pid, &mapping->pid);

        if (!process || !process->space)
                return;
        /* The kernel maps the program before its interpreter. */
        if (process->in_exec && !process->image->executable && mapping->inode)
                image_set_executable(processes->store, process->image, mapping->path);
        space_map(process->space, &(MapEvent){
                                          .start = mapping->start,
                                          .size_bytes = mapping->size_bytes,
                                          .offset = mapping->offset,
                                          .device = makedev(mapping->major, mapping->minor),
                                          .inode = mapping->inode,
                                          .path = mapping->path,
                                          .tid = (pid_t) mapping->tid,
                                          .ppid = (pid_t) process->image->ppid,
                                          .time_ns = time_ns,
                                  });
}

static Standing task_standing(Processes *processes, const struct record_task *task, const Image *image) {
        const KnownCgroup *cgroup = table_get(&processes->cgroups, &task->cgroup);
        bool traceable = task->flags & TASK_TRACEABLE && !(task->flags & TASK_FOREIGN) &&
                         (!(task->flags & TASK_IN_FLUX) || image->standing.owner == task->uid);

        return (Standing){ task->uid, traceable ? task->uid : 0, cgroup ? cgroup->path : 0 };
}

/* The task's process. One that /proc no longer has is known only by what the task says. */
static LiveProcess *process_of(Processes *processes, const struct record_task *task) {
        LiveProcess *process = table_get(&processes->by_pid, &task->pid);

        if (process && task->start_ns > process->start_ns + START_TOLERANCE_NS) {
                process_release(processes, process);
                table_remove(&processes->by_pid, &task->pid);
        }
        process = process_find(processes, task->pid, 0);
        if (!process) {
                Image model = { .pid = task->pid, .kernel_thread = task->flags & TASK_KERNEL_THREAD };

                process = process_begin(processes, &model, task->start_ns, NULL);
                processes->check_living = true;
        }

        /* A kernel thread takes its name after the fork. */
        if (!process->image->name || process->image->kernel_thread)
                image_set_text(processes->store, &process->image->name, task->comm);
        return process;
}

void processes_end_exec(Processes *processes, const struct record_exec *exec) {
        _cleanup_free_ char *cmdline = cmdline_join(exec->cmdline, exec->cmdline_bytes, exec->truncated);
        LiveProcess *process = table_get(&processes->by_pid, &exec->task.pid);

        /* Its side-band records were missed. */
        if (process && !process->in_exec) {
                process = process_begin(processes, process->image, process->start_ns, NULL);
                image_set_text(processes->store, &process->image->executable, "");
                image_set_text(processes->store, &process->image->name, exec->task.comm);
                process->epoch = 0;
        }
        process = process_of(processes, &exec->task);
        process->in_exec = false;
        image_set_text(processes->store, &process->image->cmdline, cmdline);
        image_set_standing(processes->store, process->image, task_standing(processes, &exec->task, process->image));
}

void processes_exit(Processes *processes, const struct record_exit *exit) {
        LiveProcess *process = table_get(&processes->by_pid, &exit->pid);

        if (process)
                process_end(process, exit->header.time_ns);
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
        image_set_text(processes->store, &cgroup->path, *path.items ? path.items : "/");
        cgroup->announced_ns = record->header.time_ns;
}

ActorRef processes_identify(Processes *processes, const struct record_task *task, Space **ret_space) {
        const LiveProcess *process = task->pid ? process_of(processes, task) : NULL;
        Image *special = task->flags & TASK_FOREIGN ? processes->outside : processes->interrupts;
        Actor actor = { .image = process ? process->image : special, .tid = task->tid };

        actor.standing = task_standing(processes, task, actor.image);
        if (process)
                image_set_standing(processes->store, actor.image, actor.standing);
        snprintf(actor.comm, sizeof(actor.comm), "%s",
                 process ? task->comm : store_text(processes->store, special->name));
        *ret_space = process ? process->space : NULL;
        return store_add_actor(processes->store, &actor);
}
