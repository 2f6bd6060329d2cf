#include "daemon/broker/file-prepare.h"

#include "daemon/broker/debug-paths.h"
#include "daemon/broker/state.h"

void file_request(File *file, RequestType type, OpenRequest *request, const void *text, size_t text_size,
                  OpenedHandler handler) {
        request->origin = file->origin;
        request->owner = file->owner;
        file->opening = true;
        opener_request(&file->resolver->opener, type, request, text, text_size, handler, file_ref(file));
}

static bool file_may_search(const File *file) {
        Origin suspect = quarantine_search_origin(file->origin.uid);

        return !file->faults.skips_debug && !file->superseded &&
               !quarantine_covers(&file->resolver->opener.quarantine, &suspect);
}

void file_note_result(File *file, const OpenResult *result) {
        file->opening = false;
        if (result->root.inode)
                file->origin.root = result->root;
}

static bool binary_on_reopened(void *subject, const OpenResult *result, const char *candidate) {
        _cleanup_(file_unrefp) File *file = subject;

        file_note_result(file, result);
        if (file->stage != STAGE_CLOSED)
                return false;

        bool same = memcmp(&result->identity, &file->key.identity, offsetof(FileIdentity, ctime_ns)) == 0 &&
                    (file->kind == FILE_VDSO || result->mtime_ns == file->mtime_ns);
        file->absence = result->failure ?: same ? REASON_NONE : REASON_FILE_CHANGED;
        if (!file->absence)
                file_attach(file, result);
        return file->stage != STAGE_CLOSED;
}

static void binary_reopen(File *file) {
        file_request(file, file->kind == FILE_VDSO ? REQUEST_VDSO : REQUEST_MAPPED_FILE, &(OpenRequest){},
                     file_path(file), strlen(file_path(file)) + 1, binary_on_reopened);
}

static DebugFile *file_wanted_debug_file(File *file) {
        return file->stage == STAGE_NEEDS_SUPPLEMENT ? &file->supplement : &file->debug;
}

static const Link *file_wanted_link(const File *file) {
        return file->stage == STAGE_NEEDS_SUPPLEMENT ? &file->description->supplement : &file->description->debug;
}

static bool debug_file_on_found(void *subject, const OpenResult *result, const char *candidate) {
        _cleanup_(file_unrefp) File *file = subject;
        DebugFile *wanted = file_wanted_debug_file(file);

        file_note_result(file, result);

        /* The binary has been closed meanwhile. Naming its places anew opens it again. */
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
                .role = wanted == &file->debug ? ROLE_DEBUG : ROLE_SUPPLEMENT,
        };
        free(wanted->path);
        wanted->path = string_copy(candidate + 1);
        wanted->identity = result->identity;
        wanted->reader = result->reader;
        file->calling = true;
        supervisor_call(file->resolver, COMMAND_ATTACH, &command, sizeof(command));
        return true;
}

/* Returns false if there is nothing to look for. */
static bool debug_file_search(File *file) {
        _cleanup_(array_cleanup) Bytes candidates = {};
        DebugFile *wanted = file_wanted_debug_file(file);
        bool is_debug = wanted == &file->debug;
        OpenRequest request = { .n_known = wanted->refused.n };

        if (wanted->attached || !file_may_search(file) || (is_debug && file->description->has_dwarf))
                return false;

        debug_paths_list(file->resolver, file_wanted_link(file), is_debug,
                         !is_debug && file->debug.attached ? file->debug.path : file_path(file), &candidates);
        if (candidates.n == 0)
                return false;

        for (size_t i = 0; i < wanted->refused.n; i++)
                request.known[i] = wanted->refused.items[i];
        file_request(file, REQUEST_DEBUG_FILE, &request, candidates.items, candidates.n, debug_file_on_found);
        return true;
}

/* Without a descriptor, the child does without that file. */
static void split_file_attach(File *file, uint64_t token) {
        AttachCommand command = { .token = token, .file = file->id, .role = ROLE_SPLIT };

        file->calling = true;
        supervisor_call(file->resolver, COMMAND_ATTACH, &command, sizeof(command));
}

static bool split_file_on_found(void *subject, const OpenResult *result, const char *candidate) {
        _cleanup_(file_unrefp) File *file = subject;
        DebugFile *split = &file->split;

        file_note_result(file, result);
        if (file->stage != STAGE_NEEDS_SPLIT)
                return false;

        /* Whoever may not read one of them is shown none. */
        if (result->sent && result->reader != READER_ANY)
                split->reader = EXCHANGE(split->attached, true) && split->reader != result->reader ? 0 : result->reader;
        if (result->sent)
                array_push(&split->refused, result->identity);
        split_file_attach(file, result->sent ? result->token : 0);
        return result->sent;
}

/* Returns false if none is wanted. */
static bool split_file_search(File *file) {
        _cleanup_(array_cleanup) Bytes candidates = {};
        OpenRequest request = { .n_known = file->split.refused.n };

        if (!*file->description->split.name)
                return false;
        if (!file_may_search(file) || request.n_known == REQUEST_KNOWN_MAX) {
                split_file_attach(file, 0);
                return true;
        }

        for (size_t i = 0; i < request.n_known; i++)
                request.known[i] = file->split.refused.items[i];
        debug_paths_list_split(&file->description->split, file_path(file),
                               file->debug.attached ? file->debug.path : NULL, &candidates);
        file_request(file, REQUEST_DEBUG_FILE, &request, candidates.items, candidates.n, split_file_on_found);
        return true;
}

void file_find_split(File *file) {
        if (file->kind == FILE_BINARY && file->stage == STAGE_READY && !file->opening && !file->calling)
                file->stage = STAGE_OPEN;
}

bool file_prepare(File *file) {
        if (file->failure)
                return true;
        if (file->opening || file->calling || !supervisor_is_up(&file->resolver->supervisor))
                return false;
        if (file->stage == STAGE_READY || (file->stage == STAGE_CLOSED && file->absence))
                return true;

        if (file->kind == FILE_PERF_MAP && file->stage == STAGE_CLOSED && !file_may_search(file)) {
                file->absence = file->superseded ? REASON_NO_PERF_MAP : REASON_FILE_STALLED;
                return true;
        }

        if (file->kind == FILE_PERF_MAP)
                perf_map_open(file, file->stage != STAGE_CLOSED);
        else if (file->stage == STAGE_CLOSED)
                binary_reopen(file);
        else if (file->stage == STAGE_OPEN) {
                file->calling = true;
                supervisor_call(file->resolver, COMMAND_DESCRIBE, &file->id, sizeof(file->id));
        } else
                while (file->stage < STAGE_READY &&
                       !(file->stage == STAGE_NEEDS_SPLIT ? split_file_search : debug_file_search)(file))
                        file->stage++;
        return file->stage == STAGE_READY;
}

void file_probe(File *file) {
        if (file->failure || file->opening || file->calling || !file_may_search(file))
                return;

        if (file->kind == FILE_PERF_MAP) {
                if (file->stage == STAGE_READY)
                        file->stage = STAGE_NEEDS_DEBUG;
                perf_map_open(file, !file->absence);
        } else if (file->stage == STAGE_READY) {
                file->stage = STAGE_NEEDS_DEBUG;
                file_prepare(file);
        } else if (file->stage == STAGE_CLOSED && file->description && !file->description->has_dwarf &&
                   file->names.has_unnamed && !file->absence && !file->debug.path)
                debug_file_search(file);
}

static bool debug_file_shows(const DebugFile *wanted, uid_t uid) {
        return !wanted->attached || wanted->reader == READER_ANY || wanted->reader == uid || uid == 0;
}

bool file_shows_debug(const File *file, uid_t uid) {
        return debug_file_shows(&file->debug, uid);
}

bool file_shows_dwarf(const File *file, uid_t uid) {
        return file->description && file->description->has_dwarf && !file->faults.skips_dwarf &&
               debug_file_shows(&file->debug, uid) && debug_file_shows(&file->supplement, uid) &&
               debug_file_shows(&file->split, uid);
}

static bool link_is_valid(const Link *link) {
        return link->build_id.size <= BUILD_ID_MAX_BYTES && memchr(link->name, '\0', sizeof(link->name));
}

static void debug_file_on_attached(File *file, bool accepted) {
        DebugFile *wanted = file_wanted_debug_file(file);

        if (accepted) {
                wanted->attached = true;
                if (memcmp(&wanted->named_from, &wanted->identity, sizeof(FileIdentity)) != 0)
                        places_rename(file);
                wanted->named_from = wanted->identity;
        } else {
                /* With the list full, the oldest is forgotten, and the search ends so that it cannot loop. */
                free(TAKE_PTR(wanted->path));
                if (wanted->refused.n == REQUEST_KNOWN_MAX) {
                        array_remove(&wanted->refused, 0, 1);
                        file->stage++;
                }
                array_push(&wanted->refused, wanted->identity);
        }
}

int files_on_described(Resolver *resolver, const Packet *packet) {
        const Description *description = packet->body;
        File *file = files_find(resolver, description->file);

        if (description->failure >= REASON_MAX || !link_is_valid(&description->debug) ||
            !link_is_valid(&description->supplement) || !link_is_valid(&description->split))
                return -EBADMSG;
        if (!file || !file->calling || (packet->type == COMMAND_DESCRIBE && file->stage != STAGE_OPEN))
                return 0;

        file->calling = false;
        if (file->kind == FILE_PERF_MAP) {
                file->stage = STAGE_READY;
                file->names.has_grown |= description->accepted != 0;
                return 0;
        }
        if (packet->type == COMMAND_DESCRIBE)
                file->stage = STAGE_NEEDS_DEBUG;
        else if (file->stage == STAGE_NEEDS_DEBUG || file->stage == STAGE_NEEDS_SUPPLEMENT)
                debug_file_on_attached(file, description->accepted);
        else if (file->stage != STAGE_NEEDS_SPLIT)
                return -EBADMSG;
        if (packet->type == COMMAND_DESCRIBE || description->accepted)
                file->split.refused.n = 0;

        /* After a failure the child still answers for names, with its reason. */
        if (description->failure)
                file->stage = STAGE_READY;
        if (!description->failure || !file->description)
                free(EXCHANGE(file->description, memory_copy(description, sizeof(*description))));
        file_prepare(file);
        return 0;
}
