#include "daemon/resolver/elf/line-header.h"

#include "daemon/resolver/elf/form.h"
#include "proto/base/memory.h"

#define ENTRIES_MAX 65536

/* A folder or a file. */
typedef struct Entry {
        const char *name;
        uint64_t folder;
} Entry;

/* Up to DWARF 4, a list counts from 1 and ends with an empty name. */
static Entry old_list_read(Cursor *list, uint64_t index, bool of_files) {
        Entry found = {};

        for (uint64_t i = 1; i < ENTRIES_MAX; i++) {
                Entry entry = { cursor_string(list) };

                if (!entry.name || !*entry.name)
                        break;
                if (of_files) {
                        entry.folder = cursor_varint(list);
                        cursor_varint(list);
                        cursor_varint(list);
                }
                found = i == index ? entry : found;
        }
        return found;
}

/* In DWARF 5, a list starts with the kind and the form of each of its fields. */
static Entry new_list_read(Cursor *list, uint64_t index, const Image *image) {
        uint64_t n_fields = cursor_unsigned(list, 1);
        Cursor layout = *list;
        Entry found = {};

        for (uint64_t i = 0; i < 2 * n_fields; i++)
                cursor_varint(list);
        for (uint64_t n = cursor_varint(list), i = 0; i < MIN(n, (uint64_t) ENTRIES_MAX) && !list->failed; i++) {
                Cursor fields = layout;

                for (uint64_t j = 0; j < n_fields; j++) {
                        Cursor start = *list;
                        uint64_t kind = cursor_varint(&fields), form = cursor_varint(&fields);
                        uint64_t value = form_read(list, form, image_word_size(image));

                        if (i == index && kind == DW_LNCT_directory_index)
                                found.folder = value;
                        if (i != index || kind != DW_LNCT_path)
                                continue;
                        if (form != DW_FORM_string)
                                start = image_section_bytes(image,
                                                            form == DW_FORM_strp ? ".debug_str" : ".debug_line_str");
                        found.name = cursor_string_at(start, value);
                }
        }
        return found;
}

/* Units reach one header by different ways, so only a normal path tells that it is one. */
static void path_append(Bytes *path, const char *more) {
        if (*more == '/')
                path->n = 0;
        for (size_t n; *more; more += n + (more[n] == '/')) {
                n = strcspn(more, "/");
                if (n == 2 && memcmp(more, "..", 2) == 0)
                        while (path->n > 0 && path->items[--path->n] != '/')
                                continue;
                else if (n > 1 || (n == 1 && *more != '.')) {
                        array_push(path, '/');
                        array_append(path, more, n);
                }
        }
}

char *line_header_path(const Image *image, uint64_t offset, uint64_t index, const char *folder) {
        Cursor header = cursor_at(image_section_bytes(image, ".debug_line"), offset);
        uint64_t size = cursor_unsigned(&header, 4), version = cursor_peek(header, 0, 2);
        _cleanup_(array_cleanup) Bytes path = {};
        Entry file, parent;

        /* The last of the fixed fields is one more than the number of bytes between it and the folders. */
        header = cursor_at(cursor_slice(header, 0, size), version >= 5 ? 13 : version == 4 ? 11 : 10);
        cursor_skip(&header, cursor_peek(header, 0, 1));

        Cursor folders = header;
        if (version >= 5) {
                new_list_read(&header, UINT64_MAX, image);
                file = new_list_read(&header, index, image);
                parent = new_list_read(&folders, file.folder, image);
        } else {
                old_list_read(&header, 0, false);
                file = old_list_read(&header, index, true);
                parent = old_list_read(&folders, file.folder, false);
        }
        if (!file.name)
                return NULL;

        path_append(&path, folder ?: "");
        if (parent.name && (file.folder > 0 || !folder))
                path_append(&path, parent.name);
        path_append(&path, file.name);
        return path.n > 0 ? memory_copy(path.items, path.n) : NULL;
}
