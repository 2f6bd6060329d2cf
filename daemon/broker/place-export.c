#include "daemon/broker/place-export.h"

#include <inttypes.h>

#include "daemon/broker/debug-paths.h"
#include "daemon/broker/state.h"

_Static_assert(NAME_FRAMES_MAX <= PLACE_FRAMES_MAX, "every frame of an answer must fit");

/* What a profile says of a file. */
typedef struct ModuleInfo {
        const char *path, *name;
        BuildId build_id;
        FileKind kind;
        Reason unnamed;
        uint64_t size, mtime_ns;
} ModuleInfo;

struct PlaceNames {
        Resolver *resolver;
        bool borrows;
        Place *places; /* their files are only keys to the next */
        Table files;   /* File * → ModuleInfo */
        Pool answers, paths;
};

static ModuleInfo module_info(const File *file) {
        const char *path = file_path(file), *slash = strrchr(path, '/');

        return (ModuleInfo){
                .path = path,
                .name = file->kind == FILE_PERF_MAP ? "[jit]" : slash && slash[1] ? slash + 1 : *path ? path : "[unknown]",
                .build_id = file->description ? file->description->debug.build_id : (BuildId){},
                .kind = file->kind,
                .unnamed = file->failure ?: file->absence ?: REASON_NOT_YET_NAMED,
                .size = file->key.identity.size,
                .mtime_ns = file->mtime_ns,
        };
}

PlaceNames *place_names_new(Resolver *resolver, bool borrows) {
        PlaceNames *names = memory_new(PlaceNames, 1);
        const Places *places = &resolver->places;

        *names = (PlaceNames){ resolver, borrows, places->places.items, TABLE_INIT(File *, ModuleInfo), places->names };
        TABLE_FOREACH(File *, file, &resolver->files.by_id)
                if ((*file)->names.n_places > 0)
                        *(ModuleInfo *) table_put(&names->files, file) = module_info(*file);
        if (!borrows) {
                names->places = memory_copy(places->places.items, places->places.n * sizeof(Place));
                pool_snapshot_init(&names->answers, &resolver->places.names);
                pool_snapshot_init(&names->paths, &resolver->files.paths);
        }
        return names;
}

void place_names_free(PlaceNames *names) {
        if (!names)
                return;
        if (!names->borrows) {
                pool_snapshot_deinit(&names->answers, &names->resolver->places.names);
                pool_snapshot_deinit(&names->paths, &names->resolver->files.paths);
                free(names->places);
        }
        table_deinit(&names->files);
        free(names);
}

PlaceId place_find_alike(const PlaceNames *names, PlaceId id, PlaceIds *firsts) {
        const Place *place = &names->places[id];
        PlaceId *slot = array_reach(firsts, place->names);
        const Place *first = &names->places[ *slot = *slot ?: id];

        return place->names && first->file == place->file && first->kind == place->kind &&
                               first->inferred == place->inferred
                       ? *slot
                       : id;
}

static ModuleId file_export(const ModuleInfo *file, Profile *profile) {
        char build_id[BUILD_ID_TEXT_BYTES];
        Module module = {
                .name = profile_add_string(profile, file->name),
                .path = profile_add_string(profile, file->path),
                .build_id = profile_add_string(profile, build_id_format(&file->build_id, build_id)),
                .kind = file->kind == FILE_PERF_MAP ? MODULE_JIT : MODULE_NATIVE,
        };

        if (profile->detail & DETAIL_ADDRESSES && file->kind == FILE_BINARY) {
                module.size = file->size;
                module.mtime_ns = file->mtime_ns;
        }
        return profile_add_row(profile, ROW_MODULE, &module);
}

static Symbol symbol_export(const FrameText *text, const char *fallback, Profile *profile) {
        Symbol symbol = { .name = profile_add_string(profile, *text->name ? text->name : fallback) };

        if (*text->name && *text->qualified && strcmp(text->qualified, text->name) != 0)
                symbol.qualified = profile_add_string(profile, text->qualified);
        if (profile->detail & DETAIL_LINES)
                symbol.start_line = text->start_line;
        return symbol;
}

static Symbol function_export(const Place *place, const ModuleInfo *file, const NameAnswer *answer,
                              const FrameText *text, Profile *profile) {
        Symbol symbol = symbol_export(text, "", profile);

        if (!symbol.name) {
                char made_up[NAME_MAX_BYTES];

                snprintf(made_up, sizeof(made_up), "%s+0x%" PRIx64, file->name, answer->extent.offset);
                symbol.name = profile_add_string(profile, place->kind == FRAME_UNMAPPED ? "[unknown]" : made_up);
                symbol.unnamed = profile_add_string(profile, reason_info(answer->unnamed ?: REASON_NO_SYMBOLS)->code);
        }
        if (profile->detail & DETAIL_ADDRESSES && place->kind != FRAME_GENERATED) {
                symbol.offset = answer->extent.offset;
                symbol.address = answer->extent.address;
                symbol.size = (uint32_t) answer->extent.size;
        }
        return symbol;
}

/* Its module is its source file. */
static FrameId interpreted_export(const NameAnswer *answer, const FrameText *text, bool inferred, Profile *profile) {
        const char *slash = strrchr(text->file, '/');
        Module module = {
                .name = profile_add_string(profile, slash && slash[1] ? slash + 1
                                                    : *text->file     ? text->file
                                                                      : answer->placeholder),
                .path = profile_add_string(profile, text->file),
                .kind = MODULE_INTERPRETED,
        };
        Symbol symbol = symbol_export(text, answer->placeholder, profile);

        symbol.module = profile_add_row(profile, ROW_MODULE, &module);
        if (answer->unnamed) {
                _cleanup_free_ char *code = reason_code(answer->unnamed, answer->placeholder);

                symbol.unnamed = profile_add_string(profile, code);
        }

        Frame frame = { .symbol = profile_add_row(profile, ROW_SYMBOL, &symbol),
                        .inlined = answer->inlined,
                        .inferred = inferred };
        if (profile->detail & DETAIL_LINES && text->line) {
                frame.file = module.path;
                frame.line = text->line;
        }
        return profile_add_row(profile, ROW_FRAME, &frame);
}

size_t place_export(const PlaceNames *names, PlaceId id, Profile *profile, Table *modules,
                    FrameId ret_frames[PLACE_FRAMES_MAX]) {
        const Place *place = &names->places[id];
        const ModuleInfo *file = table_get(&names->files, &place->file);
        const NameAnswer *answer = pool_get(&names->answers, place->names);
        NameAnswer nameless = {
                .extent.offset = place->value,
                .unnamed = file->unnamed,
                .n_frames = 1,
        };
        FrameText texts[NAME_FRAMES_MAX];

        if (!names_parse(answer, pool_size(&names->answers, place->names), texts)) {
                answer = &nameless;
                texts[0] = (FrameText){ "", "", "" };
        }

        if (place->kind == FRAME_INTERPRETED) {
                ret_frames[0] = interpreted_export(answer, texts, place->inferred, profile);
                return 1;
        }

        ModuleId *module = table_put(modules, &place->file);
        *module = *module ?: file_export(file, profile);
        for (size_t i = 0; i < answer->n_frames; i++) {
                Frame frame = { .inlined = i + 1 < answer->n_frames, .inferred = place->inferred };
                Symbol symbol = frame.inlined ? symbol_export(&texts[i], "[unknown]", profile)
                                              : function_export(place, file, answer, &texts[i], profile);

                symbol.module = *module;
                frame.symbol = profile_add_row(profile, ROW_SYMBOL, &symbol);
                if (profile->detail & DETAIL_LINES) {
                        frame.file = profile_add_string(profile, texts[i].file);
                        frame.line = texts[i].line;
                }
                if (profile->detail & DETAIL_ADDRESSES && place->kind != FRAME_GENERATED)
                        frame.offset = place->value;
                ret_frames[i] = profile_add_row(profile, ROW_FRAME, &frame);
        }
        return answer->n_frames;
}
