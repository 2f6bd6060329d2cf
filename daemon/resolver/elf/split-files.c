#include "daemon/resolver/elf/split-files.h"

#include "daemon/resolver/elf/sections.h"
#include "proto/base/memory.h"

/* Each takes two descriptors. */
#define FILES_MAX 1024

void split_files_init(SplitFiles *files) {
        *files = (SplitFiles){ .by_unit = TABLE_INIT(uint64_t, SplitFile) };
}

void split_files_deinit(SplitFiles *files) {
        TABLE_FOREACH(SplitFile, file, &files->by_unit) {
                image_free(file->image);
                free(file->wanted_path);
        }
        image_free(files->package);
        table_deinit(&files->by_unit);
        array_deinit(&files->wanted);
}

int split_files_find(SplitFiles *files, uint64_t unit_id, const char *folder, const char *name,
                     const Image **ret_image) {
        SplitFile *file = table_get(&files->by_unit, &unit_id);

        if (!file && !files->package && files->by_unit.n < FILES_MAX && *name) {
                file = table_put(&files->by_unit, &unit_id);
                file->wanted_path = folder && *name != '/' ? string_format("%s/%s", folder, name) : string_copy(name);
                array_push(&files->wanted, unit_id);
        }
        if (file && file->wanted_path && !files->package)
                return -EAGAIN;

        *ret_image = file && file->image ? file->image : files->package;
        return *ret_image && !image_changed(*ret_image);
}

Link split_files_wanted(const SplitFiles *files) {
        const uint64_t *unit_id = queue_first(&files->wanted);
        const SplitFile *file = unit_id && !files->package ? table_get(&files->by_unit, unit_id) : NULL;
        Link link = {};

        if (file)
                snprintf(link.name, sizeof(link.name), "%s", file->wanted_path);
        return link;
}

bool split_files_attach(SplitFiles *files, Image *image) {
        const uint64_t *unit_id = files->package ? NULL : queue_first(&files->wanted);
        _cleanup_(sections_freep) Sections *sections = unit_id && image ? sections_new_split(image, *unit_id) : NULL;

        if (!unit_id || (image && !sections)) {
                image_free(image);
                return false;
        }

        SplitFile *file = table_get(&files->by_unit, unit_id);
        *(image && sections_exist(image, ".debug_cu_index") ? &files->package : &file->image) = image;
        free(TAKE_PTR(file->wanted_path));
        queue_pop(&files->wanted);
        return true;
}
