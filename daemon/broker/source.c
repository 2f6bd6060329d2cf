#include "daemon/broker/source.h"

#include "daemon/broker/state.h"
#include "proto/base/text.h"

#define DELETED_SUFFIX " (deleted)"

Source *source_new(Resolver *resolver, const MapEvent *event) {
        size_t length =
                strlen(event->path) - (text_ends_with(event->path, DELETED_SUFFIX) ? strlen(DELETED_SUFFIX) : 0);
        uint64_t age_ns = event->time_ns ? clock_now_ns(CLOCK_BOOTTIME) - event->time_ns : 0;
        Source source = {
                .resolver = resolver,
                .n_references = 1,
                .origin = {
                        .device = event->device,
                        .inode = event->inode,
                        .start = event->start,
                        .end = event->start + event->size_bytes,
                        .time_ns = clock_now_ns(CLOCK_REALTIME) - age_ns,
                        .ppid = event->ppid,
                },
                .path = pool_add(&resolver->files.paths, event->path, length),
                .is_vdso = event->inode == 0,
        };

        return memory_copy(&source, sizeof(source));
}

Source *source_ref(Source *source) {
        if (source)
                source->n_references++;
        return source;
}

void source_unref(Source *source) {
        if (!source || --source->n_references > 0)
                return;
        if (source->file)
                file_unmap(source->file);
        pool_unref(&source->resolver->files.paths, source->path);
        free(source);
}

static FileKey source_inode_key(const Source *source) {
        return (FileKey){ .identity = { source->origin.device, source->origin.inode }, .path = source->path };
}

static File *source_latest_file(const Source *source) {
        FileKey key = source_inode_key(source);
        const FileId *id = table_get(&source->resolver->files.by_inode, &key);

        return id ? files_find(source->resolver, *id) : NULL;
}

static bool file_is_open_or_failed(const File *file) {
        return file && (file->stage != STAGE_CLOSED || file->failure);
}

static void source_bind(Source *source, File *file) {
        file_map(file);
        if (source->file)
                file_unmap(source->file);
        source->file = file;
        source->n_retries = source->resolver->files.n_retries;
}

static void source_bind_missing(Source *source, Reason reason) {
        _cleanup_(file_unrefp) File *file = file_get_missing(source->resolver, source->path, reason);

        source_bind(source, file);
}

/* Whether a mapping's device and inode mean this file and no other. On btrfs and overlayfs they may not. */
static bool file_predates(const File *file, const Source *source) {
        return file_is_open_or_failed(file) && file->key.identity.device == source->origin.device &&
               file->key.identity.ctime_ns <= source->origin.time_ns;
}

static bool source_on_opened(void *subject, const OpenResult *result, const char *candidate) {
        _cleanup_(source_unrefp) Source *source = subject;
        Resolver *resolver = source->resolver;
        FileKey key = source_inode_key(source);
        File *latest = source_latest_file(source);

        source->opening = false;
        table_remove(&resolver->files.opening, &key);

        /* While the child holds a file open, no other can have its inode, and the child notices if it is rewritten. */
        if (result->failure == REASON_FILE_GONE && file_predates(latest, source) && !latest->copied) {
                source_bind(source, latest);
                return false;
        }
        if (result->failure) {
                source_bind_missing(source, result->failure);
                return false;
        }

        _cleanup_(file_unrefp) File *file = file_get(resolver, source->is_vdso ? FILE_VDSO : FILE_BINARY,
                                                     &(FileKey){ .identity = result->identity, .path = source->path });
        RootId root = result->root.inode ? result->root : file->origin.root;

        file->origin = source->origin;
        file->origin.root = root;
        file->checked_ns = source->is_vdso ? UINT64_MAX : result->checked_ns;
        *(FileId *) table_put(&resolver->files.by_inode, &key) = file->id;
        source_bind(source, file);
        if (!result->sent || file_is_open_or_failed(file))
                return false;

        /* The debug file of a program in a container, or in a temporary folder, may not be there for long. */
        file_attach(file, result);
        if (file_is_fresh(file))
                file_prepare(file);
        return file->stage != STAGE_CLOSED;
}

bool source_prepare(Source *source, const Origin *sampled) {
        Resolver *resolver = source->resolver;
        Origin *origin = &source->origin;
        bool may_retry = source->file && source->file->failure == REASON_FILE_STALLED &&
                         source->n_retries != resolver->files.n_retries;

        if (file_is_open_or_failed(source->file) && !may_retry)
                return true;
        if (source->opening)
                return false;

        origin->pid = sampled->pid;
        origin->tid = sampled->tid;
        origin->uid = sampled->uid;
        origin->ended = sampled->ended;
        /* A 32-bit vDSO is read from a process, which could have written to it; so each user has their own. */
        if (source->is_vdso)
                origin->inode = origin->start > UINT32_MAX ? 1 : 2 + (uint64_t) origin->uid;

        /* A file that was the same before the mapping was made, and after, need not be opened again. */
        File *latest = source_latest_file(source);
        if (latest && file_predates(latest, source) && origin->time_ns <= latest->checked_ns) {
                source_bind(source, latest);
                return true;
        }
        if (quarantine_covers(&resolver->opener.quarantine, origin)) {
                source_bind_missing(source, REASON_FILE_STALLED);
                return true;
        }

        /* Another process's request for the same file will most likely serve this one too. */
        FileKey key = source_inode_key(source);
        if (table_get(&resolver->files.opening, &key))
                return false;
        table_put(&resolver->files.opening, &key);

        OpenRequest request = { .origin = *origin };
        const char *path = pool_get(&resolver->files.paths, source->path);
        if (latest && file_is_open_or_failed(latest))
                request.known[request.n_known++] = latest->key.identity;
        source->opening = true;
        opener_request(&resolver->opener, source->is_vdso ? REQUEST_VDSO : REQUEST_MAPPED_FILE, &request, path,
                       strlen(path) + 1, source_on_opened, source_ref(source));
        return false;
}
