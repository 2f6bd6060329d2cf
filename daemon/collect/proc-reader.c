#include "daemon/collect/proc-reader.h"

#include <stdatomic.h>
#include <sys/stat.h>

#include "daemon/base/job.h"
#include "daemon/channel/watch.h"
#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"

/* A read is abandoned when two checks in a row find it asleep over one process. The ring holds ten times as much. */
#define CHECK_NS (50 * NS_PER_MSEC)
/* An abandoned read counts against these until it has returned, and for this long at least. */
#define ABANDONED_PER_USER_MAX 3
#define ABANDONED_MAX 32
#define BACKOFF_NS (10 * NS_PER_SEC)

struct ProcRead {
        Job job;
        ProcReader *reader; /* NULL once it is abandoned */
        uint32_t cgroup_hierarchy;
        PidList pids, uids;
        ProcfsProcess *found;
        atomic_int tid;
        atomic_size_t position;
        size_t asleep_at; /* the position at the last check, plus 1; or 0 if it was running */
        uint64_t abandoned_ns;
};

static void proc_read_free(ProcRead *read) {
        for (size_t i = 0; i < read->pids.n; i++)
                procfs_process_deinit(&read->found[i]);
        array_deinit(&read->pids);
        array_deinit(&read->uids);
        free(read->found);
        free(read);
}

static void proc_read_run(void *userdata) {
        ProcRead *read = userdata;

        read->tid = gettid();
        for (size_t i = 0; i < read->pids.n; i++) {
                read->position = i;
                procfs_read(read->pids.items[i], read->cgroup_hierarchy, &read->found[i]);
        }
}

static void reader_finish(ProcReader *reader) {
        alarm_clear(&reader->check);
        reader->running = NULL;
        reader->done(reader->userdata);
}

static void take_results(ProcReader *reader, ProcRead *read) {
        for (size_t i = 0; i < read->pids.n; i++) {
                ProcfsProcess *result = table_put(&reader->results, &read->pids.items[i]);

                read->found[i] = EXCHANGE(*result, read->found[i]);
        }
        proc_read_free(read);
}

static void on_read(void *userdata) {
        ProcReader *reader = ((ProcRead *) userdata)->reader;

        if (!reader)
                return;
        take_results(reader, userdata);
        reader_finish(reader);
}

static void on_check(void *userdata) {
        ProcReader *reader = userdata;
        ProcRead *read = reader->running;
        size_t asleep_at = read->tid && !thread_is_runnable(read->tid) ? read->position + 1 : 0;

        if (job_wait(&read->job, 0))
                return;
        if (EXCHANGE(read->asleep_at, asleep_at) != asleep_at || !asleep_at)
                return alarm_set_after(&reader->check, CHECK_NS);

        log_warning("process %u does not let its mappings be read, and has no names for now",
                    read->pids.items[asleep_at - 1]);
        read->reader = NULL;
        read->abandoned_ns = clock_now_ns(CLOCK_MONOTONIC);
        array_push(&reader->abandoned, read);
        reader_finish(reader);
}

void proc_reader_init(ProcReader *reader) {
        reader->results = TABLE_INIT(uint32_t, ProcfsProcess);
        alarm_init(&reader->check, reader->event, on_check, reader);
}

/* A thread that still hangs keeps its memory. */
void proc_reader_deinit(ProcReader *reader) {
        if (reader->running) {
                reader->running->reader = NULL;
                array_push(&reader->abandoned, reader->running);
        }
        ARRAY_FOREACH(read, &reader->abandoned)
                if (job_wait(&(*read)->job, (*read)->abandoned_ns ? 0 : 1000))
                        proc_read_free(*read);
        proc_reader_forget(reader);
        array_deinit(&reader->abandoned);
        array_deinit(&reader->wanted);
        alarm_deinit(&reader->check);
}

/* The folder belongs to the process's user, and looking at it takes no lock. Returns false if it has gone. */
static bool find_user(uint32_t pid, uint32_t *ret_uid) {
        _cleanup_close_ int fd = procfs_open(pid);
        struct stat folder;

        return fd >= 0 && fstat(fd, &folder) == 0 && (*ret_uid = folder.st_uid, true);
}

static bool reader_may_read(ProcReader *reader, uint32_t pid, uint32_t uid) {
        size_t n_of_user = 0;

        for (size_t i = reader->abandoned.n; i-- > 0;) {
                ProcRead *read = reader->abandoned.items[i];

                if (read->job.is_running && read->pids.items[read->asleep_at - 1] == pid)
                        return false;
                if (read->job.is_running || clock_now_ns(CLOCK_MONOTONIC) < read->abandoned_ns + BACKOFF_NS)
                        n_of_user += read->uids.items[read->asleep_at - 1] == uid;
                else {
                        proc_read_free(read);
                        array_remove(&reader->abandoned, i, 1);
                }
        }
        return n_of_user < ABANDONED_PER_USER_MAX && reader->abandoned.n < ABANDONED_MAX;
}

ProcfsProcess *proc_reader_get(ProcReader *reader, uint32_t pid) {
        ProcfsProcess *result = table_get(&reader->results, &pid);

        if (!result) {
                array_remove_value(&reader->wanted, pid);
                array_push(&reader->wanted, pid);
        }
        return result;
}

bool proc_reader_start(ProcReader *reader) {
        ProcRead *read = memory_new(ProcRead, 1);
        uint32_t uid;

        *read = (ProcRead){ { proc_read_run, on_read, read },
                            reader,
                            reader->cgroup_hierarchy,
                            .found = memory_new(ProcfsProcess, reader->wanted.n) };
        ARRAY_FOREACH(pid, &reader->wanted)
                if (find_user(*pid, &uid) && reader_may_read(reader, *pid, uid)) {
                        array_push(&read->pids, *pid);
                        array_push(&read->uids, uid);
                } else
                        table_put(&reader->results, pid);
        reader->wanted.n = 0;

        if (read->pids.n == 0 || job_start(&read->job, reader->event) < 0) {
                take_results(reader, read);
                return false;
        }
        reader->running = read;
        alarm_set_after(&reader->check, CHECK_NS);
        return true;
}

void proc_reader_forget(ProcReader *reader) {
        TABLE_FOREACH(ProcfsProcess, result, &reader->results)
                procfs_process_deinit(result);
        table_deinit(&reader->results);
}
