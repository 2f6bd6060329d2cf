#include "daemon/resolver/runtimes/ruby-names.h"

#include "daemon/resolver/elf/image.h"
#include "proto/base/memory.h"
#include "proto/base/table.h"

#define TEXT_MAX_BYTES 256
#define DATA_SEARCH_MAX_BYTES (64 * KIB)
#define SEARCHES_MAX 16
#define CLASS_VARIABLES_MAX 256

/* The table of IDs is an array of arrays, which hold a string and a symbol for each. */
#define IDS_PER_ARRAY 512
#define ID_SCOPE_BITS 4

typedef struct MethodKey {
        uint64_t entry, serial;
} MethodKey;

struct RubyNames {
        Process *process;
        const struct ruby_layout *layout;
        uint64_t ids; /* the variable that points at their table */
        uint64_t vm;  /* likewise */
        unsigned n_searches;
        Table by_id, by_method; /* uint64_t and MethodKey → char * */
};

RubyNames *ruby_names_new(Process *process, const struct ruby_layout *layout) {
        RubyNames *names = memory_new(RubyNames, 1);

        *names = (RubyNames){ process, layout, .vm = process_symbol(process, "ruby_current_vm_ptr"),
                              .by_id = TABLE_INIT(uint64_t, char *), .by_method = TABLE_INIT(MethodKey, char *) };
        return names;
}

void ruby_names_free(void *state) {
        RubyNames *names = state;

        TABLE_FOREACH(char *, text, &names->by_id)
                free(*text);
        TABLE_FOREACH(char *, text, &names->by_method)
                free(*text);
        table_deinit(&names->by_id);
        table_deinit(&names->by_method);
        free(names);
}

static const char *names_keep(RubyNames *names, Table *table, const void *key, const char *text) {
        names->process->state_bytes += strlen(text) + 96;
        return *(char **) table_put(table, key) = string_copy(text);
}

/* 0 for a value that is no object, such as nil. */
static uint64_t object_flags(Process *process, uint64_t object) {
        return object >= 4 * KIB && object % 8 == 0 ? process_word(process, object) : 0;
}

static uint64_t array_item(Process *process, uint64_t array, uint64_t index) {
        uint64_t flags = object_flags(process, array);

        if ((flags & RUBY_TYPE) != RUBY_TYPE_ARRAY)
                return 0;
        return process_word(process, index * 8 + (flags & RUBY_ARRAY_EMBEDDED
                                                          ? array + RUBY_ARRAY_ITEMS
                                                          : process_word(process, array + RUBY_ARRAY_POINTER)));
}

static bool string_read(const RubyNames *names, uint64_t string, char *ret_text, size_t size) {
        Process *process = names->process;
        uint64_t flags = object_flags(process, string);

        return (flags & RUBY_TYPE) == RUBY_TYPE_STRING &&
               process_string(process,
                              flags & RUBY_STRING_ON_HEAP ? process_word(process, string + RUBY_STRING_POINTER)
                                                          : string + names->layout->string_bytes,
                              ret_text, size);
}

static bool id_read(const RubyNames *names, uint64_t variable, uint64_t id, char ret_text[static TEXT_MAX_BYTES]) {
        uint64_t serial = id > names->layout->last_operator ? id >> ID_SCOPE_BITS : id;
        uint64_t array = array_item(names->process, process_word(names->process, variable), serial / IDS_PER_ARRAY);

        return string_read(names, array_item(names->process, array, serial % IDS_PER_ARRAY * 2), ret_text,
                           TEXT_MAX_BYTES);
}

/* The variable has no symbol. It is the one that leads to the name of an operator, whose ID is its character. */
static bool names_find_ids(RubyNames *names) {
        char text[TEXT_MAX_BYTES];
        GElf_Shdr data;

        if (names->ids || names->n_searches++ >= SEARCHES_MAX || !image_section(names->process->image, ".data", &data))
                return names->ids;
        for (uint64_t offset = 0; offset < MIN(data.sh_size, DATA_SEARCH_MAX_BYTES) && !names->ids; offset += 8)
                if (id_read(names, names->process->bias + data.sh_addr + offset, '+', text) && strcmp(text, "+") == 0)
                        names->ids = names->process->bias + data.sh_addr + offset;
        return names->ids;
}

const char *ruby_name_id(RubyNames *names, uint64_t id) {
        char **known = table_get(&names->by_id, &id), text[TEXT_MAX_BYTES];

        if (known)
                return *known;
        return names_find_ids(names) && id_read(names, names->ids, id, text)
                       ? names_keep(names, &names->by_id, &id, text)
                       : "";
}

/* An entry of the table is a hash, a key and a value. */
static uint64_t class_variable_31(RubyNames *names, uint64_t class, const char *name) {
        Process *process = names->process;
        uint64_t table = process_word(process, process_word(process, class + RUBY_31_CLASS_EXTENSION) +
                                                       RUBY_31_EXTENSION_VARIABLES);
        struct {
                uint64_t start, end, entries;
        } used = {};
        uint64_t entry[3];

        if (table)
                process_read(process, table + RUBY_31_TABLE_START, &used, sizeof(used));
        for (uint64_t i = used.start; i < used.end && i - used.start < CLASS_VARIABLES_MAX; i++)
                if (process_read(process, used.entries + i * sizeof(entry), entry, sizeof(entry)) &&
                    strcmp(ruby_name_id(names, entry[1]), name) == 0)
                        return entry[2];
        return 0;
}

/* A shape adds one variable to its parent's. */
static uint64_t class_variable_32(RubyNames *names, uint64_t class, const char *name) {
        Process *process = names->process;
        uint64_t shapes = process_word(process, process_word(process, names->vm) + RUBY_32_VM_SHAPES);
        struct ruby_32_shape shape = { .parent = (uint32_t) (object_flags(process, class) >> 32) };

        for (unsigned i = 0; i < CLASS_VARIABLES_MAX; i++) {
                if (!process_read(process, shapes + shape.parent * sizeof(shape), &shape, sizeof(shape)) ||
                    !shape.n_variables)
                        break;
                if (shape.id && strcmp(ruby_name_id(names, shape.id), name) == 0)
                        return process_word(process, process_word(process, class + RUBY_32_CLASS_VARIABLES) +
                                                             (shape.n_variables - 1) * UINT64_C(8));
        }
        return 0;
}

/* What newer versions have a field for. */
static uint64_t class_attribute(RubyNames *names, uint64_t class, unsigned offset, const char *variable) {
        uint64_t type = object_flags(names->process, class) & RUBY_TYPE;

        if (type != RUBY_TYPE_CLASS && type != RUBY_TYPE_MODULE)
                return 0;
        if (offset)
                return process_word(names->process, class + offset);
        return (names->layout->version == INTERPRETER_VERSION(3, 1) ? class_variable_31
                                                                    : class_variable_32)(names, class, variable);
}

/* The owner, or 0 if the entry has been freed or moved since the sample. */
static uint64_t method_read_owner(Process *process, const struct ruby_method *method) {
        struct ruby_method_entry entry;

        return process_read(process, method->entry, &entry, sizeof(entry)) &&
                               (entry.flags & RUBY_INTERNAL_TYPE) == RUBY_INTERNAL_METHOD &&
                               process_word(process, entry.definition + offsetof(struct ruby_definition, serial)) ==
                                       method->serial
                       ? entry.owner
                       : 0;
}

/* A class with no name has none here either, even if Ruby has made one of its address. */
const char *ruby_name_owner(RubyNames *names, const struct ruby_method *method) {
        const struct ruby_layout *layout = names->layout;
        MethodKey key = { method->entry, method->serial };
        char **known = table_get(&names->by_method, &key), text[TEXT_MAX_BYTES + 1];
        Process *process = names->process;

        if (known)
                return *known;
        if (!layout->class_path && !names_find_ids(names))
                return "";

        process->failed = false;
        uint64_t class = method_read_owner(process, method), flags = object_flags(process, class);
        bool is_singleton = (flags & RUBY_TYPE) == RUBY_TYPE_CLASS && flags & layout->singleton_flag;
        if (is_singleton)
                class = class_attribute(names, class, layout->class_attached, "__attached__");

        uint64_t path = class_attribute(names, class, layout->class_path, "__classpath__");
        if (string_read(names, path, text, TEXT_MAX_BYTES) && *text != '#')
                memcpy(text + strlen(text), is_singleton ? "." : "#", 2);
        else
                *text = '\0';
        return process->failed ? "" : names_keep(names, &names->by_method, &key, text);
}
