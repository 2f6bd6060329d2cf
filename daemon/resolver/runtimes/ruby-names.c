#include "daemon/resolver/runtimes/ruby-names.h"

#include "daemon/resolver/elf/image.h"
#include "proto/base/memory.h"
#include "proto/base/table.h"

#define TEXT_MAX_BYTES 256
#define DATA_SEARCH_MAX_BYTES (64 * KIB)
#define SEARCHES_MAX 16
#define SHAPE_DEPTH_MAX 256
#define ENTRY_BYTES 96 /* of a table, roughly */

/* The table of IDs is an array of arrays, which hold a string and a symbol for each. */
#define IDS_PER_ARRAY 512
#define ID_SCOPE_BITS 4

struct RubyNames {
        Process *process;
        const struct ruby_layout *layout;
        uint64_t ids; /* the variable that points at their table */
        uint64_t vm;  /* likewise */
        unsigned n_searches;
        Table by_id;     /* uint64_t → char * */
        Table variables; /* as in a ruby_method → bool, whether it holds the name of a class */
};

RubyNames *ruby_names_new(Process *process, const struct ruby_layout *layout) {
        RubyNames *names = memory_new(RubyNames, 1);

        *names = (RubyNames){ process, layout, .vm = process_symbol(process, "ruby_current_vm_ptr"),
                              .by_id = TABLE_INIT(uint64_t, char *), .variables = TABLE_INIT(uint64_t, bool) };
        return names;
}

void ruby_names_free(void *state) {
        RubyNames *names = state;

        TABLE_FOREACH(char *, text, &names->by_id)
                free(*text);
        table_deinit(&names->by_id);
        table_deinit(&names->variables);
        free(names);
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
        if (!names_find_ids(names) || !id_read(names, names->ids, id, text))
                return "";
        names->process->state_bytes += strlen(text) + ENTRY_BYTES;
        return *(char **) table_put(&names->by_id, &id) = string_copy(text);
}

/* In Ruby 3.2, the ID of an object's variable. A shape adds one to its parent's. */
static uint64_t shape_find_id(const RubyNames *names, uint32_t shape_id, uint32_t index) {
        Process *process = names->process;
        uint64_t shapes = process_word(process, process_word(process, names->vm) + RUBY_32_VM_SHAPES), id = 0;
        struct ruby_32_shape shape = { .parent = shape_id };

        for (unsigned i = 0; i < SHAPE_DEPTH_MAX; i++) {
                if (!process_read(process, shapes + shape.parent * sizeof(shape), &shape, sizeof(shape)))
                        break;
                if (shape.n_variables <= index)
                        return id;
                id = shape.id;
        }
        return 0;
}

bool ruby_is_class_name(RubyNames *names, uint64_t variable) {
        uint32_t version = names->layout->version;
        const bool *known = table_get(&names->variables, &variable);

        if (version >= INTERPRETER_VERSION(3, 3) || known)
                return !known || *known;

        uint64_t id = version == INTERPRETER_VERSION(3, 1)
                              ? variable
                              : shape_find_id(names, (uint32_t) (variable >> 32), (uint32_t) variable);
        const char *name = id ? ruby_name_id(names, id) : "";
        if (!*name)
                return false;
        names->process->state_bytes += ENTRY_BYTES;
        return *(bool *) table_put(&names->variables, &variable) = strcmp(name, "__classpath__") == 0;
}
