#include "daemon/broker/debug-paths.h"

#include "daemon/broker/state.h"

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"

const char *build_id_format(const BuildId *id, char buffer[BUILD_ID_TEXT_BYTES]) {
        for (size_t i = 0; i < 2 * (size_t) id->size; i++)
                buffer[i] = "0123456789abcdef"[id->bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
        buffer[2 * (size_t) id->size] = '\0';
        return buffer;
}

/* Takes the path. */
static void candidates_add(Bytes *candidates, CandidateKind kind, char *path) {
        array_push(candidates, (char) kind);
        array_append(candidates, path, strlen(path) + 1);
        free(path);
}

static void candidates_add_tree(Bytes *candidates, CandidateKind kind, const char *tree, const char *build_id,
                                const char *folder, const char *name) {
        if (*build_id)
                candidates_add(candidates, kind,
                               string_format("%s/.build-id/%.2s/%s.debug", tree, build_id, build_id + 2));
        if (*name)
                candidates_add(candidates, kind, string_format("%s%s/%s", tree, folder, name));
}

void debug_paths_list(const Resolver *resolver, const Link *link, bool is_debug, const char *holder,
                      Bytes *candidates) {
        _cleanup_free_ char *trees = string_copy(resolver->debug_dirs), *folder = string_copy(holder);
        const char *name = is_debug && !strchr(link->name, '/') ? link->name : "";
        char build_id[BUILD_ID_TEXT_BYTES], *rest = trees;

        *(strrchr(folder, '/') ?: folder) = '\0';
        build_id_format(&link->build_id, build_id);

        for (const char *tree; (tree = strsep(&rest, ":"));)
                if (*tree == '/')
                        candidates_add_tree(candidates, CANDIDATE_INSTALLED, tree, build_id, folder, name);

        if (*name) {
                candidates_add(candidates, CANDIDATE_NEARBY, string_format("%s/%s", folder, name));
                candidates_add(candidates, CANDIDATE_NEARBY, string_format("%s/.debug/%s", folder, name));
        }
        if (!is_debug && *link->name)
                candidates_add(candidates, CANDIDATE_NEARBY,
                               string_format("%s/%s", *link->name == '/' ? "" : folder, link->name));
        candidates_add_tree(candidates, CANDIDATE_IN_CONTAINER, SYSTEM_DEBUG_DIR, build_id, folder, name);

        if (*build_id && resolver->debuginfod.cache_dir)
                candidates_add(candidates, CANDIDATE_DOWNLOADED,
                               string_format("%s/%s/debuginfo", resolver->debuginfod.cache_dir, build_id));
}

/* A package comes first, as it has every unit. The binary may have been moved along with its .dwo files. */
void debug_paths_list_split(const Link *link, const char *binary, const char *debug_file, Bytes *candidates) {
        const char *slash = strrchr(binary, '/') ?: binary;

        candidates_add(candidates, CANDIDATE_NEARBY, string_format("%s.dwp", binary));
        if (debug_file)
                candidates_add(candidates, CANDIDATE_NEARBY, string_format("%s.dwp", debug_file));
        if (*link->name == '/')
                candidates_add(candidates, CANDIDATE_NEARBY, string_copy(link->name));
        else
                candidates_add(candidates, CANDIDATE_NEARBY,
                               string_format("%.*s/%s", (int) (slash - binary), binary, link->name));
        candidates_add(candidates, CANDIDATE_NEARBY,
                       string_format("%.*s/%s", (int) (slash - binary), binary, basename(link->name)));
}
