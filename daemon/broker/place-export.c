/* From a place to the rows of a profile. */
#include <inttypes.h>

#include "daemon/broker/debug-paths.h"
#include "daemon/broker/state.h"

_Static_assert(NAME_FRAMES_MAX <= PLACE_FRAMES_MAX, "every frame of an answer must fit");

static const char *file_name(const File *file) {
        const char *path = file_path(file), *slash = strrchr(path, '/');

        if (file->kind == FILE_PERF_MAP)
                return "[jit]";
        return slash && slash[1] ? slash + 1 : *path ? path : "[unknown]";
}

static ModuleId file_export(const File *file, Profile *profile) {
        char build_id[BUILD_ID_TEXT_BYTES];
        Module module = {
                .name = profile_add_string(profile, file_name(file)),
                .path = profile_add_string(profile, file_path(file)),
                .kind = file->kind == FILE_PERF_MAP ? MODULE_JIT : MODULE_NATIVE,
        };

        if (file->description)
                module.build_id =
                        profile_add_string(profile, build_id_format(&file->description->debug.build_id, build_id));
        if (profile->detail & DETAIL_ADDRESSES && file->kind == FILE_BINARY) {
                module.size = file->key.identity.size;
                module.mtime_ns = file->mtime_ns;
        }
        return profile_add_row(profile, ROW_MODULE, &module);
}

static Symbol function_export(const Place *place, const NameAnswer *answer, const char *name, Profile *profile) {
        Symbol symbol = { .name = profile_add_string(profile, name) };

        if (!*name) {
                char made_up[NAME_MAX_BYTES];

                snprintf(made_up, sizeof(made_up), "%s+0x%" PRIx64, file_name(place->file), answer->extent.offset);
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
static FrameId interpreted_export(const NameAnswer *answer, const FrameText *text, Profile *profile) {
        const char *slash = strrchr(text->file, '/');
        Module module = {
                .name = profile_add_string(profile, slash && slash[1] ? slash + 1
                                                    : *text->file     ? text->file
                                                                      : answer->placeholder),
                .path = profile_add_string(profile, text->file),
                .kind = MODULE_INTERPRETED,
        };
        Symbol symbol = {
                .name = profile_add_string(profile, *text->name ? text->name : answer->placeholder),
                .module = profile_add_row(profile, ROW_MODULE, &module),
                .unnamed = profile_add_string(profile, reason_info(answer->unnamed)->code),
        };
        Frame frame = { .symbol = profile_add_row(profile, ROW_SYMBOL, &symbol) };

        if (profile->detail & DETAIL_LINES && text->line) {
                frame.file = module.path;
                frame.line = text->line;
        }
        return profile_add_row(profile, ROW_FRAME, &frame);
}

size_t place_export(Resolver *resolver, PlaceId id, Profile *profile, Table *modules,
                    FrameId ret_frames[PLACE_FRAMES_MAX]) {
        const Places *places = &resolver->places;
        const Place *place = &places->places.items[id];
        const NameAnswer *answer = pool_get(&places->names, place->names);
        NameAnswer nameless = {
                .extent.offset = place->value,
                .unnamed = place->file->failure ?: place->file->absence ?: REASON_NOT_YET_NAMED,
                .n_frames = 1,
        };
        FrameText texts[NAME_FRAMES_MAX];

        if (!names_parse(answer, pool_size(&places->names, place->names), texts)) {
                answer = &nameless;
                texts[0] = (FrameText){ "", "" };
        }

        if (place->kind == FRAME_INTERPRETED) {
                ret_frames[0] = interpreted_export(answer, texts, profile);
                return 1;
        }

        ModuleId *module = table_put(modules, &place->file);
        *module = *module ?: file_export(place->file, profile);
        for (size_t i = 0; i < answer->n_frames; i++) {
                Frame frame = { .inlined = i + 1 < answer->n_frames };
                Symbol symbol = frame.inlined
                                        ? (Symbol){ .name = profile_add_string(profile, *texts[i].name ? texts[i].name
                                                                                                       : "[unknown]") }
                                        : function_export(place, answer, texts[i].name, profile);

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
