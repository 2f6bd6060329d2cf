#include "daemon/broker/file.h"

#include <sys/stat.h>

#include "daemon/broker/state.h"
#include "proto/base/log.h"

/* A file that is rewritten in place changes under its mapping, so the child copies those that are small and recent. */
#define FRESH_NS (3600 * NS_PER_SEC)
#define COPY_MAX_BYTES (2 * MIB)
#define COPIES_MAX_BYTES (8 * MIB)

/* An open file keeps its file system from being unmounted. Nobody unmounts the root, so the programs installed there
 * stay open, and a compiler that runs a thousand times is parsed once. */
#define IDLE_MAX_NS (5 * NS_PER_SEC)
#define INSTALLED_IDLE_MAX_NS (300 * NS_PER_SEC)
#define IDLE_FILES_MAX 384

typedef ARRAY(File *) FileList;

static int file_compare_idle(const void *a, const void *b) {
        return COMPARE((*(File *const *) a)->close_ns, (*(File *const *) b)->close_ns);
}

/* In the order in which they are to be closed. */
static FileList files_list_idle(const Files *files) {
        FileList idle = {};

        TABLE_FOREACH(File *, file, &files->by_id)
                if ((*file)->close_ns)
                        array_push(&idle, *file);
        array_sort(&idle, file_compare_idle);
        return idle;
}

static void files_on_alarm(void *userdata) {
        files_close_idle(userdata);
        resolver_on_progress(userdata);
}

void files_init(Resolver *resolver) {
        struct stat root = {};

        stat("/", &root);
        resolver->files = (Files){
                .root_device = root.st_dev,
                .by_id = TABLE_INIT(FileId, File *),
                .by_key = TABLE_INIT(FileKey, File *),
                .by_inode = TABLE_INIT(FileKey, FileId),
                .opening = TABLE_INIT(FileKey, bool),
                .epoch = 1,
        };
        alarm_init(&resolver->files.alarm, resolver->event, files_on_alarm, resolver);
}

void files_deinit(Resolver *resolver) {
        _cleanup_(array_cleanup) FileList idle = files_list_idle(&resolver->files);
        Files *files = &resolver->files;

        ARRAY_FOREACH(file, &idle)
                file_unref(*file);
        table_deinit(&files->by_id);
        table_deinit(&files->by_key);
        table_deinit(&files->by_inode);
        table_deinit(&files->opening);
        pool_deinit(&files->paths);
        alarm_deinit(&files->alarm);
}

File *files_find(const Resolver *resolver, FileId id) {
        File **file = table_get(&resolver->files.by_id, &id);

        return file ? *file : NULL;
}

File *file_get(Resolver *resolver, FileKind kind, const FileKey *key) {
        Files *files = &resolver->files;
        File **slot = table_put(&files->by_key, key);

        if (*slot)
                return file_ref(*slot);

        File *file = *slot = memory_new(File, 1);
        do
                files->last_id++;
        while (files->last_id == 0 || files_find(resolver, files->last_id));
        *file = (File){ .resolver = resolver, .id = files->last_id, .kind = kind, .key = *key, .n_references = 1 };
        file->failure = key->missing;
        pool_ref(&files->paths, key->path);
        *(File **) table_put(&files->by_id, &file->id) = file;
        return file;
}

File *file_get_missing(Resolver *resolver, uint32_t path, Reason reason) {
        return file_get(resolver, FILE_MISSING, &(FileKey){ .path = path, .missing = reason });
}

File *file_ref(File *file) {
        file->n_references++;
        return file;
}

static void file_mark_closed(File *file) {
        if (EXCHANGE(file->copied, false))
                file->resolver->files.copied_bytes -= file->key.identity.size;
        file->stage = STAGE_CLOSED;
        file->calling = file->debug.attached = file->supplement.attached = file->split.attached = false;
}

static void file_close(File *file) {
        if (file->stage != STAGE_CLOSED)
                supervisor_send(file->resolver, COMMAND_FORGET_FILE, &file->id, sizeof(file->id), NULL, 0);
        file_mark_closed(file);
}

static void debug_file_deinit(DebugFile *wanted) {
        free(wanted->path);
        array_deinit(&wanted->refused);
}

void file_unref(File *file) {
        if (!file || --file->n_references > 0)
                return;

        Files *files = &file->resolver->files;
        FileKey inode = { .identity = { file->origin.device, file->origin.inode }, .path = file->key.path };
        const FileId *latest = table_get(&files->by_inode, &inode);

        file_close(file);
        if (latest && *latest == file->id)
                table_remove(&files->by_inode, &inode);
        table_remove(&files->by_id, &file->id);
        table_remove(&files->by_key, &file->key);
        pool_unref(&files->paths, file->key.path);
        debug_file_deinit(&file->debug);
        debug_file_deinit(&file->supplement);
        debug_file_deinit(&file->split);
        free(file->description);
        free(file);
}

/* An idle file holds a reference to itself, as the next process may be just about to map it. */
void file_map(File *file) {
        if (EXCHANGE(file->close_ns, 0))
                file->resolver->files.n_idle--;
        else
                file_ref(file);
        file->n_mappings++;
}

static void files_plan_closing(Files *files, uint64_t time_ns) {
        if (alarm_is_set(&files->alarm) && files->alarm_ns <= time_ns)
                return;
        files->alarm_ns = time_ns;
        alarm_set(&files->alarm, time_ns, time_ns == ALARM_NOW ? 0 : IDLE_MAX_NS / 10);
}

static void file_begin_idle(File *file) {
        Files *files = &file->resolver->files;

        file->close_ns =
                clock_now_ns(CLOCK_MONOTONIC) + (file_is_installed(file) ? INSTALLED_IDLE_MAX_NS : IDLE_MAX_NS);
        file->origin.ended = true;
        files_plan_closing(files, ++files->n_idle > IDLE_FILES_MAX ? ALARM_NOW : file->close_ns);
}

void file_note_answer(File *file) {
        if (--file->names.n_asked == 0 && file->close_ns && file->close_ns <= clock_now_ns(CLOCK_MONOTONIC))
                files_plan_closing(&file->resolver->files, ALARM_NOW);
}

void file_unmap(File *file) {
        if (--file->n_mappings == 0 && file->stage != STAGE_CLOSED)
                file_begin_idle(file);
        else
                file_unref(file);
}

const char *file_path(const File *file) {
        return pool_get(&file->resolver->files.paths, file->key.path);
}

bool file_is_installed(const File *file) {
        return file->kind == FILE_BINARY && file->key.identity.device == file->resolver->files.root_device &&
               file->owner == 0 && !file->copied;
}

bool file_is_fresh(const File *file) {
        return file->kind == FILE_BINARY && clock_now_ns(CLOCK_REALTIME) - file->key.identity.ctime_ns < FRESH_NS;
}

void file_attach(File *file, const OpenResult *result) {
        Resolver *resolver = file->resolver;
        uint64_t size = result->identity.size;
        AttachCommand command = {
                .token = result->token,
                .size = size,
                .mtime_ns = result->mtime_ns,
                .file = file->id,
                .role = file->kind == FILE_PERF_MAP ? ROLE_PERF_MAP : ROLE_BINARY,
                .copy = file_is_fresh(file) && clock_now_ns(CLOCK_REALTIME) - result->mtime_ns < FRESH_NS &&
                        size <= COPY_MAX_BYTES && resolver->files.copied_bytes + size <= COPIES_MAX_BYTES,
                .is_vdso = file->kind == FILE_VDSO,
        };

        if (!supervisor_is_up(&resolver->supervisor))
                return;

        file->calling = command.role == ROLE_PERF_MAP;
        if (file->calling)
                supervisor_call(resolver, COMMAND_ATTACH, &command, sizeof(command));
        else
                supervisor_send(resolver, COMMAND_ATTACH, &command, sizeof(command), NULL, 0);

        file->stage = STAGE_OPEN;
        if (EXCHANGE(file->absence, REASON_NONE))
                places_rename(file);
        file->owner = result->owner;
        file->mtime_ns = file->kind == FILE_BINARY ? result->mtime_ns : 0;
        file->copied = command.copy;
        resolver->files.copied_bytes += file->copied ? size : 0;
        if (file->n_mappings == 0 && !file->close_ns)
                file_begin_idle(file_ref(file));
}

/* The file may not be there to open again, so its places are first given all the names that could be asked for. With
 * much DWARF that takes several rounds of asking. */
void files_close_idle(Resolver *resolver) {
        _cleanup_(array_cleanup) FileList idle = files_list_idle(&resolver->files);
        Files *files = &resolver->files;
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);
        size_t n_staying = idle.n;

        ARRAY_FOREACH(next, &idle) {
                File *file = *next;

                if ((now_ns < file->close_ns && n_staying <= IDLE_FILES_MAX * 3 / 4) || file->opening ||
                    file->calling) {
                        files_plan_closing(files, MAX(file->close_ns, now_ns + IDLE_MAX_NS / 2));
                        continue;
                }
                n_staying--;
                if (EXCHANGE(file->names.has_grown, false))
                        places_rename(file);
                if (file->stage == STAGE_READY)
                        places_name_file(file, LEVEL_LINES, SIZE_MAX);
                if (file->names.n_asked > 0) {
                        file->close_ns = MIN(file->close_ns, now_ns);
                        continue;
                }
                file_close(file);
                file->close_ns = 0;
                files->n_idle--;
                file_unref(file);
        }
}

/* A child may also die of what is no file's fault, such as a signal; so it takes two crashes, close together. */
void files_blame(Resolver *resolver, FileId culprit, bool in_dwarf, bool stalled) {
        File *file = files_find(resolver, culprit);
        uint64_t now_ns = clock_now_ns(CLOCK_MONOTONIC);

        if (!file)
                return;
        if (!stalled) {
                uint64_t last_ns = EXCHANGE(file->faults.crashed_ns, now_ns);

                if (!last_ns || now_ns - last_ns > CRASH_EXPIRY_NS)
                        return;
        }

        log_warning("setting aside %s%s", in_dwarf ? "the debug information of " : "", file_path(file));
        if (in_dwarf && !file->faults.skips_dwarf)
                file->faults.skips_dwarf = true;
        else if (in_dwarf)
                file->faults.skips_debug = true;
        else
                file->failure = stalled ? REASON_FILE_STALLED : REASON_FILE_CORRUPT;
        if (stalled && !in_dwarf)
                quarantine_add(&resolver->opener.quarantine, &file->origin);
}

void files_forget_child(Resolver *resolver) {
        TABLE_FOREACH(File *, file, &resolver->files.by_id)
                file_mark_closed(*file);
        resolver->files.epoch++;
}

void files_retry_stalled(Resolver *resolver) {
        TABLE_FOREACH(File *, slot, &resolver->files.by_id) {
                File *file = *slot;

                if (file->kind != FILE_MISSING && file->failure == REASON_FILE_STALLED) {
                        file->failure = REASON_NONE;
                        places_rename(file);
                }
        }
        resolver->files.epoch++;
        resolver->files.n_retries++;
}
