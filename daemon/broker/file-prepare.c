#include "daemon/broker/file-prepare.h"

#include "daemon/broker/debug-paths.h"
#include "daemon/broker/state.h"

static void file_request(File *file, RequestType type, Request *request, const void *text, size_t text_size,
                         OpenedHandler handler) {
        request->origin = file->origin;
        request->owner = file->owner;
        file->opening = true;
        opener_request(file->resolver, type, request, text, text_size, handler, file_ref(file));
}

static bool file_may_search(const File *file) {
        Origin suspect = stalls_search_origin(file->origin.uid);

        return !file->debug_set_aside && !file->superseded && !stalls_cover(file->resolver, &suspect);
}

static void file_note_result(File *file, const Result *result) {
        file->opening = false;
        if (result->root.inode)
                file->origin.root = result->root;
}

static bool binary_on_reopened(void *subject, const Result *result, const char *candidate) {
        _cleanup_(file_unrefp) File *file = subject;

        file_note_result(file, result);
        if (file->stage != STAGE_CLOSED)
                return false;

        bool same = memcmp(&result->stamp, &file->key.stamp, offsetof(Stamp, ctime_ns)) == 0 &&
                    (file->kind == FILE_VDSO || result->mtime_ns == file->mtime_ns);
        file->absence = result->failure ?: same ? REASON_NONE : REASON_FILE_CHANGED;
        if (!file->absence)
                file_attach(file, result);
        return file->stage != STAGE_CLOSED;
}

static void binary_reopen(File *file) {
        file_request(file, file->kind == FILE_VDSO ? REQUEST_VDSO : REQUEST_MAPPED_FILE, &(Request){}, file_path(file),
                     strlen(file_path(file)) + 1, binary_on_reopened);
}

/* Here `debug.stamp` is that of the map. One that has been deleted may still be written to. */
static bool perf_map_on_found(void *subject, const Result *result, const char *candidate) {
        _cleanup_(file_unrefp) File *file = subject;
        bool is_open = file->stage != STAGE_CLOSED;
        bool is_new = result->sent && (!is_open || result->stamp.inode != file->debug.stamp.inode);

        file_note_result(file, result);
        file->origin.inner_pid = result->inner_pid ?: file->origin.inner_pid;
        file->checked_ns = clock_now_ns(CLOCK_MONOTONIC);

        if (!result->failure)
                file->debug.stamp = result->stamp;

        if (is_new) {
                file_attach(file, result);
                return file->stage != STAGE_CLOSED;
        }
        if (is_open && (result->sent || result->failure)) {
                file->asking = true;
                supervisor_ask(file->resolver, COMMAND_ATTACH,
                               &(AttachCommand){ .file = file->id, .role = ROLE_PERF_MAP }, sizeof(AttachCommand));
        } else if (is_open)
                file->stage = STAGE_READY;
        else if (EXCHANGE(file->absence, result->failure) != result->failure)
                places_rename(file);
        return false;
}

static void perf_map_look(File *file, bool if_changed) {
        Request request = { .n_known = if_changed, .known = { file->debug.stamp } };

        file_request(file, REQUEST_PERF_MAP, &request, NULL, 0, perf_map_on_found);
}

static Companion *file_wanted_companion(File *file) {
        return file->stage == STAGE_NEEDS_SUPPLEMENT ? &file->supplement : &file->debug;
}

static const Link *file_wanted_link(const File *file) {
        return file->stage == STAGE_NEEDS_SUPPLEMENT ? &file->description->supplement : &file->description->debug;
}

static bool companion_on_found(void *subject, const Result *result, const char *candidate) {
        _cleanup_(file_unrefp) File *file = subject;
        Companion *companion = file_wanted_companion(file);

        file_note_result(file, result);

        /* The binary itself has to be opened again, which its places will see to. */
        if (file->stage < STAGE_NEEDS_DEBUG) {
                if (result->sent)
                        places_rename(file);
                return false;
        }

        if (!result->sent) {
                debuginfod_fetch(file->resolver, &file_wanted_link(file)->build_id);
                file->stage++;
                file_prepare(file);
                return false;
        }

        AttachCommand command = {
                .token = result->token,
                .file = file->id,
                .role = companion == &file->debug ? ROLE_DEBUG : ROLE_SUPPLEMENT,
        };
        free(companion->path);
        companion->path = string_copy(candidate + 1);
        companion->stamp = result->stamp;
        companion->reader = result->reader;
        file->asking = true;
        supervisor_ask(file->resolver, COMMAND_ATTACH, &command, sizeof(command));
        return true;
}

/* Returns false if there is nothing to look for. */
static bool companion_look(File *file) {
        _cleanup_(array_cleanup) Bytes candidates = {};
        Companion *companion = file_wanted_companion(file);
        bool is_debug = companion == &file->debug;
        Request request = { .n_known = companion->refused.n };

        if (companion->attached || !file_may_search(file) || (is_debug && file->description->has_dwarf))
                return false;

        debug_paths_list(file->resolver, file_wanted_link(file), is_debug,
                         !is_debug && file->debug.attached ? file->debug.path : file_path(file), &candidates);
        if (candidates.n == 0)
                return false;

        for (size_t i = 0; i < companion->refused.n; i++)
                request.known[i] = companion->refused.items[i];
        file_request(file, REQUEST_DEBUG_FILE, &request, candidates.items, candidates.n, companion_on_found);
        return true;
}

bool file_prepare(File *file) {
        if (file->failure)
                return true;
        if (file->opening || file->asking || !supervisor_is_up(&file->resolver->supervisor))
                return false;
        if (file->stage == STAGE_READY || (file->stage == STAGE_CLOSED && file->absence))
                return true;

        if (file->kind == FILE_PERF_MAP && file->stage == STAGE_CLOSED && !file_may_search(file)) {
                file->absence = file->superseded ? REASON_NO_PERF_MAP : REASON_FILE_STALLED;
                return true;
        }

        if (file->kind == FILE_PERF_MAP)
                perf_map_look(file, file->stage != STAGE_CLOSED);
        else if (file->stage == STAGE_CLOSED)
                binary_reopen(file);
        else if (file->stage == STAGE_OPEN) {
                file->asking = true;
                supervisor_ask(file->resolver, COMMAND_DESCRIBE, &(FileCommand){ file->id }, sizeof(FileCommand));
        } else
                while (file->stage < STAGE_READY && !companion_look(file))
                        file->stage++;
        return file->stage == STAGE_READY;
}

void file_probe(File *file) {
        if (file->failure || file->opening || file->asking || !file_may_search(file))
                return;

        if (file->kind == FILE_PERF_MAP) {
                if (file->stage == STAGE_READY)
                        file->stage = STAGE_NEEDS_DEBUG;
                perf_map_look(file, !file->absence);
        } else if (file->stage == STAGE_READY) {
                file->stage = STAGE_NEEDS_DEBUG;
                file_prepare(file);
        } else if (file->stage == STAGE_CLOSED && file->description && !file->description->has_dwarf &&
                   file->has_unnamed && !file->absence && !file->debug.path)
                companion_look(file);
}

static bool companion_shows(const Companion *companion, uid_t uid) {
        return !companion->attached || companion->reader == READER_ANY || companion->reader == uid || uid == 0;
}

bool file_shows_debug(const File *file, uid_t uid) {
        return companion_shows(&file->debug, uid);
}

bool file_shows_dwarf(const File *file, uid_t uid) {
        return file->description && file->description->has_dwarf && !file->dwarf_set_aside &&
               companion_shows(&file->debug, uid) && companion_shows(&file->supplement, uid);
}

static bool link_is_valid(const Link *link) {
        return link->build_id.size <= BUILD_ID_MAX_BYTES && memchr(link->name, '\0', sizeof(link->name));
}

static int file_take_description(File *file, const Description *description) {
        if (description->failure >= REASON_MAX || !link_is_valid(&description->debug) ||
            !link_is_valid(&description->supplement))
                return -EBADMSG;

        /* After a failure the child still answers for names, with its reason. */
        if (description->failure)
                file->stage = STAGE_READY;
        if (!description->failure || !file->description) {
                free(file->description);
                file->description = memory_copy(description, sizeof(*description));
        }
        file->asking = false;
        return 0;
}

int files_on_described(Resolver *resolver, const Packet *packet) {
        const Description *description = packet->body;
        File *file = files_find(resolver, description->file);
        int r;

        if (!file || !file->asking || file->stage != STAGE_OPEN)
                return 0;

        file->stage = STAGE_NEEDS_DEBUG;
        r = file_take_description(file, description);
        if (r >= 0)
                file_prepare(file);
        return r;
}

int files_on_attached(Resolver *resolver, const Packet *packet) {
        const AttachAnswer *answer = packet->body;
        File *file = files_find(resolver, answer->description.file);
        int r;

        if (!file || !file->asking)
                return 0;

        if (file->kind == FILE_PERF_MAP) {
                file->asking = false;
                file->stage = STAGE_READY;
                file->has_grown |= answer->accepted != 0;
                return 0;
        }
        if (file->stage != STAGE_NEEDS_DEBUG && file->stage != STAGE_NEEDS_SUPPLEMENT)
                return -EBADMSG;

        Companion *companion = file_wanted_companion(file);
        if (answer->accepted) {
                companion->attached = true;
                if (memcmp(&companion->named_from, &companion->stamp, sizeof(Stamp)) != 0)
                        places_rename(file);
                companion->named_from = companion->stamp;
        } else {
                /* With the list full, the oldest is forgotten, and the search ends so as not to go round. */
                free(TAKE_PTR(companion->path));
                if (companion->refused.n == REQUEST_KNOWN_MAX) {
                        array_remove(&companion->refused, 0, 1);
                        file->stage++;
                }
                array_push(&companion->refused, companion->stamp);
        }

        r = file_take_description(file, &answer->description);
        if (r >= 0)
                file_prepare(file);
        return r;
}
