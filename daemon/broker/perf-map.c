#include "daemon/broker/perf-map.h"

#include "daemon/broker/state.h"

static FileKey perf_map_key(pid_t pid) {
        return (FileKey){ .identity.inode = (uint64_t) pid };
}

void perf_map_retire(Resolver *resolver, pid_t pid) {
        FileKey key = perf_map_key(pid);
        File **slot = table_get(&resolver->files.by_key, &key), *file = slot ? *slot : NULL;

        if (!file)
                return;
        table_remove(&resolver->files.by_key, &key);
        file->key.identity.size = file->id;
        file->superseded = true;
        *(File **) table_put(&resolver->files.by_key, &file->key) = file;
}

File *space_perf_map(Space *space, const struct record_task *task) {
        if (!space->perf_map) {
                FileKey key = perf_map_key(space->pid);

                perf_map_retire(space->resolver, space->pid);
                _cleanup_(file_unrefp) File *file = file_get(space->resolver, FILE_PERF_MAP, &key);
                file->origin = (Origin){
                        .inode = (uint64_t) space->pid,
                        .time_ns = clock_now_ns(CLOCK_REALTIME) - (clock_now_ns(CLOCK_BOOTTIME) - task->start_ns),
                        .pid = space->pid,
                        .ended = space->ended,
                };
                file_map(file);
                space->perf_map = file;
        }
        space->perf_map->origin.tid = (pid_t) task->tid;
        space->perf_map->origin.uid = task->uid;
        return space->perf_map;
}

/* Here `debug.identity` is that of the map. One that has been deleted may still be written to. */
static bool perf_map_on_found(void *subject, const OpenResult *result, const char *candidate) {
        _cleanup_(file_unrefp) File *file = subject;
        bool is_open = file->stage != STAGE_CLOSED;
        bool is_new = result->sent && (!is_open || result->identity.inode != file->debug.identity.inode);

        file_note_result(file, result);
        file->origin.inner_pid = result->inner_pid ?: file->origin.inner_pid;
        file->checked_ns = clock_now_ns(CLOCK_MONOTONIC);

        if (!result->failure)
                file->debug.identity = result->identity;

        if (is_new) {
                file_attach(file, result);
                return file->stage != STAGE_CLOSED;
        }
        if (is_open && (result->sent || result->failure)) {
                file->calling = true;
                supervisor_call(file->resolver, COMMAND_ATTACH,
                                &(AttachCommand){ .file = file->id, .role = ROLE_PERF_MAP }, sizeof(AttachCommand));
        } else if (is_open)
                file->stage = STAGE_READY;
        else if (EXCHANGE(file->absence, result->failure) != result->failure)
                places_rename(file);
        return false;
}

void perf_map_open(File *file, bool if_changed) {
        OpenRequest request = { .n_known = if_changed, .known = { file->debug.identity } };

        file_request(file, REQUEST_PERF_MAP, &request, NULL, 0, perf_map_on_found);
}
