#include "daemon/resolver/runtimes/hotspot/method.h"

#include "proto/base/text.h"

#define SYMBOL_MAX_BYTES (NAME_MAX_BYTES / 2)
#define LINES_MAX_BYTES (16 * KIB)
#define CLASS_METHODS_MAX UINT16_MAX
#define HAS_LINE_TABLE 1

enum {
        OPCODE_INVOKEVIRTUAL = 0xb6,
        OPCODE_INVOKEINTERFACE = 0xb9,
        OPCODE_INVOKEDYNAMIC = 0xba,
        OPCODE_FIRST_PRIVATE = 0xca, /* the JVM rewrites bytecode to its own, which differ by version */
};

/* What is read of a method at each use. */
typedef struct Identity {
        uint64_t body, constants, holder;
        char selector[SYMBOL_MAX_BYTES], class[SYMBOL_MAX_BYTES];
} Identity;

static void symbol_read(Jvm *jvm, uint64_t symbol, char ret_text[SYMBOL_MAX_BYTES]) {
        size_t size = process_unsigned(jvm->process, symbol + jvm->layout.symbol.length, 2);

        size = MIN(size, (size_t) SYMBOL_MAX_BYTES - 1);
        process_read(jvm->process, symbol + jvm->layout.symbol.text, ret_text, size);
        ret_text[size] = '\0';
}

static uint64_t constant_at(Jvm *jvm, uint64_t constants, uint16_t index) {
        return process_word(jvm->process, constants + jvm->layout.constants.bytes + 8 * (uint64_t) index);
}

/* The constant whose index lies at the address. */
static uint64_t constant_by_field(Jvm *jvm, uint64_t constants, uint64_t address) {
        return constant_at(jvm, constants, process_unsigned(jvm->process, address, 2));
}

static uint64_t identity_read(Jvm *jvm, uint64_t address, Identity *identity) {
        const JvmLayout *layout = &jvm->layout;
        Process *process = jvm->process;

        identity->body = process_word(process, address + layout->method.body);
        identity->constants = process_word(process, identity->body + layout->method.constants);
        identity->holder = process_word(process, identity->constants + layout->constants.holder);
        symbol_read(jvm, constant_by_field(jvm, identity->constants, identity->body + layout->method.name),
                    identity->selector);
        symbol_read(jvm, process_word(process, identity->holder + layout->klass.name), identity->class);

        uint64_t parts[] = { identity->body, identity->constants,
                             hash_bytes(identity->selector, strlen(identity->selector)),
                             hash_bytes(identity->class, strlen(identity->class)) };
        return hash_bytes(parts, sizeof(parts));
}

/* Class files hold each half of a surrogate pair as three bytes. */
static void name_append(Bytes *text, const char *name, size_t size, char separator) {
        for (const uint8_t *at = (const uint8_t *) name, *end = at + size; at < end; at++)
                if (end - at >= 6 && at[0] == 0xed && at[1] >> 4 == 0xa && at[3] == 0xed && at[4] >> 4 == 0xb) {
                        text_append_character(text, 0x10000 + ((at[1] & 0xfU) << 16 | (at[2] & 0x3fU) << 10 |
                                                               (at[4] & 0xfU) << 6 | (at[5] & 0x3fU)));
                        at += 5;
                } else
                        array_push(text, (char) (*at == '/' ? separator : *at));
}

/* A hidden class, such as a lambda's, ends in an address, which would make it another function in each run. */
static size_t class_name_size(const char *name) {
        size_t size = strlen(name), stem = size;

        while (stem > 0 && strchr("0123456789abcdefx", name[stem - 1]))
                stem--;
        return stem > 0 && strchr("+/", name[stem - 1]) && name[stem] == '0' ? stem - 1 : size;
}

/* "(I[Ljava/lang/String;)V" becomes "(int, java.lang.String[])". */
static void parameters_append(Bytes *text, const char *signature) {
        static const char *const primitives[] = {
                ['B'] = "byte", ['C'] = "char", ['D'] = "double", ['F'] = "float",
                ['I'] = "int",  ['J'] = "long", ['S'] = "short",  ['Z'] = "boolean",
        };
        const char *first = text_after(signature, "(") ?: "";

        array_push(text, '(');
        for (const char *at = first; *at && *at != ')'; at += *at != '\0') {
                size_t n_dimensions = strspn(at, "[");
                uint8_t letter = (uint8_t) at[n_dimensions];

                if (at != first)
                        array_append(text, ", ", 2);
                at += n_dimensions;
                if (letter == 'L') {
                        size_t size = strcspn(++at, ";");

                        name_append(text, at, size, '.');
                        at += size;
                } else if (letter < ELEMENTSOF(primitives) && primitives[letter])
                        array_append(text, primitives[letter], strlen(primitives[letter]));
                while (n_dimensions-- > 0)
                        array_append(text, "[]", 2);
        }
        array_push(text, ')');
}

static const char *buffer_intern(Jvm *jvm) {
        array_push(&jvm->buffer, '\0');
        jvm->buffer.n--;
        return jvm_intern(jvm, jvm->buffer.items);
}

/* Its index among the constants, which hold each name once. */
static uint16_t method_read_name(Jvm *jvm, uint64_t address) {
        uint64_t body = process_word(jvm->process, address + jvm->layout.method.body);

        return process_unsigned(jvm->process, body + jvm->layout.method.name, 2);
}

/* A class keeps its methods sorted by the addresses of their names, so overloads are neighbours. */
static bool method_is_overloaded(Jvm *jvm, uint64_t address, const Identity *identity) {
        uint64_t array = process_word(jvm->process, identity->holder + jvm->layout.klass.methods);
        size_t length = MIN(process_unsigned(jvm->process, array, 4), (uint64_t) CLASS_METHODS_MAX);
        Cursor methods = process_bytes(jvm->process, array + jvm->layout.array_data.words, 8 * length, &jvm->buffer);
        size_t n = methods.left / 8, index = 0;
        uint16_t name = method_read_name(jvm, address);

        while (index < n && cursor_peek(methods, 8 * index, 8) != address)
                index++;
        for (size_t other = index - 1; index < n && other != index + 3; other += 2)
                if (other < n && method_read_name(jvm, cursor_peek(methods, 8 * other, 8)) == name && name)
                        return true;
        return false;
}

static void method_read_names(Jvm *jvm, uint64_t address, const Identity *identity, JavaMethod *method) {
        const JvmLayout *layout = &jvm->layout;
        bool is_overloaded = method_is_overloaded(jvm, address, identity);
        size_t class_size = class_name_size(identity->class);
        char symbol[SYMBOL_MAX_BYTES];
        Bytes *text = &jvm->buffer;

        method->selector = jvm_intern(jvm, identity->selector);
        text->n = 0;
        name_append(text, identity->class, class_size, '.');
        array_push(text, '.');
        name_append(text, identity->selector, strlen(identity->selector), '.');
        method->name = buffer_intern(jvm);
        if (is_overloaded) {
                symbol_read(jvm, constant_by_field(jvm, method->constants, identity->body + layout->method.signature),
                            symbol);
                parameters_append(text, symbol);
                method->qualified = buffer_intern(jvm);
        }

        uint16_t file = process_unsigned(jvm->process,
                                         layout->klass.source_file ? identity->holder + layout->klass.source_file
                                                                   : method->constants + layout->constants.source_file,
                                         2);
        /* The JVM's own methods for method handles have their class's index, and a pool of two names. */
        if (file && file < process_unsigned(jvm->process, method->constants + layout->constants.length, 4)) {
                const char *slash = memrchr(identity->class, '/', class_size);

                symbol_read(jvm, constant_at(jvm, method->constants, file), symbol);
                text->n = 0;
                name_append(text, identity->class, slash ? (size_t) (slash + 1 - identity->class) : 0, '/');
                name_append(text, symbol, strlen(symbol), '/');
                method->file = buffer_intern(jvm);
        }
}

static uint16_t stream_signed(const JvmLayout *layout, Cursor *stream) {
        uint32_t zigzag = jvm_layout_number(layout, stream);

        return zigzag >> 1 ^ -(zigzag & 1);
}

/* The table follows the bytecode. Each byte adds to the index and the line; 0xff is followed by larger steps. */
static void method_read_lines(Jvm *jvm, uint64_t body, JavaMethod *method) {
        _cleanup_(array_cleanup) ARRAY(JavaLine) lines = {};
        const JvmLayout *layout = &jvm->layout;
        uint64_t start = method->code + method->code_size;
        uint64_t end = body + 8 * process_unsigned(jvm->process, body + layout->method.size, 4);
        JavaLine line = {};

        if (!(process_unsigned(jvm->process, body + layout->method.flags, 1) & HAS_LINE_TABLE))
                return;

        Cursor stream = process_bytes(jvm->process, start, MIN(end - start, LINES_MAX_BYTES), &jvm->buffer);
        for (uint8_t step; (step = cursor_unsigned(&stream, 1)) != 0;) {
                line.bci += step == UINT8_MAX ? stream_signed(layout, &stream) : step >> 3;
                line.line += step == UINT8_MAX ? stream_signed(layout, &stream) : step & 7;
                array_push(&lines, line);
        }
        method->n_lines = stream.failed ? 0 : lines.n;
        method->lines = jvm_keep(jvm, lines.items, method->n_lines * sizeof(JavaLine));
}

static JavaMethod method_locate(Jvm *jvm, const Identity *identity) {
        return (JavaMethod){
                .constants = identity->constants,
                .code = identity->body + jvm->layout.method.body_bytes,
                .code_size = process_unsigned(jvm->process, identity->body + jvm->layout.method.code_size, 2),
        };
}

static JavaMethod *method_read(Jvm *jvm, uint64_t address, const Identity *identity, uint64_t stamp) {
        JavaMethod method = method_locate(jvm, identity);

        method.stamp = stamp;
        if (jvm_is_full(jvm) || !identity->selector[0] || !identity->class[0])
                return NULL;
        method_read_names(jvm, address, identity, &method);
        method_read_lines(jvm, identity->body, &method);
        method.lifetime = lifetime_begin(jvm);
        return jvm->process->failed ? NULL : jvm_keep(jvm, &method, sizeof(method));
}

/* A Klass holds a serial number for JFR, at no published offset. If one of its few other words changes, its methods
 * are merely young again. */
static uint64_t class_read_stamp(Jvm *jvm, uint64_t holder) {
        Cursor bytes = process_bytes(jvm->process, holder, MIN(jvm->layout.klass.bytes, KIB), &jvm->buffer);

        return hash_bytes(bytes.bytes ?: (const uint8_t *) "", bytes.left);
}

JavaMethod *java_method_find_cached(const Jvm *jvm, uint64_t address) {
        JavaMethod **slot = table_get(&jvm->methods, &address);

        return slot ? *slot : NULL;
}

/* While no class is unloaded, only redefinition frees a method, and that makes a new body and new constants. To compare
 * the names takes six reads that wait for each other, and this as a rule one. */
static bool method_is_unchanged(Jvm *jvm, uint64_t address, const JavaMethod *method) {
        uint64_t body = method->code - jvm->layout.method.body_bytes;

        return jvm->layout.unloaded_classes && lifetime_is_trusted(&method->lifetime, jvm) &&
               process_word(jvm->process, address + jvm->layout.method.body) == body &&
               process_word(jvm->process, body + jvm->layout.method.constants) == method->constants;
}

JavaMethod *java_method_find(Jvm *jvm, uint64_t address) {
        JavaMethod *method = java_method_find_cached(jvm, address);
        Identity identity;

        jvm->process->failed = false;
        if (method && method_is_unchanged(jvm, address, method)) {
                method->lifetime.used_ns = jvm->process->sample_ns;
                return method;
        }

        uint64_t stamp = identity_read(jvm, address, &identity), class_stamp = class_read_stamp(jvm, identity.holder);

        if (jvm->process->failed)
                return method && lifetime_is_after_unloading(&method->lifetime, jvm) ? method : NULL;
        if (!method || method->stamp != stamp) {
                const JavaMethod *former = method;

                method = method_read(jvm, address, &identity, stamp);
                if (!method)
                        return NULL;
                if (former)
                        lifetime_replace(&method->lifetime, &former->lifetime, jvm);
                *(JavaMethod **) table_put(&jvm->methods, &address) = method;
        } else if (method->class_stamp != class_stamp)
                method->lifetime = lifetime_begin(jvm);

        method->class_stamp = class_stamp;
        lifetime_set_checked(&method->lifetime, jvm);
        return method;
}

/* The table is in the order of the source, which need not be that of the bytecode. */
SourceFrame java_method_frame(const JavaMethod *method, uint16_t bci) {
        SourceFrame frame = { .name = method->name, .qualified = method->qualified, .file = method->file };
        uint16_t nearest = 0;

        for (const JavaLine *line = method->lines; line < method->lines + method->n_lines; line++) {
                if (line->bci == 0)
                        frame.start_line = line->line;
                if (line->bci >= nearest && line->bci <= (bci == BCI_NONE ? 0 : bci)) {
                        nearest = line->bci;
                        frame.line = line->line;
                }
        }
        return frame;
}

/* The operand of a call has been rewritten to the index of an entry in the constant pool's cache. */
static uint64_t method_call_entry(Jvm *jvm, const JavaMethod *method, uint16_t bci) {
        const JvmLayout *layout = &jvm->layout;
        uint64_t cache = process_word(jvm->process, method->constants + layout->constants.cache);
        uint64_t entries = layout->cache.methods ? process_word(jvm->process, cache + layout->cache.methods) +
                                                           layout->array_data.words
                                                 : cache + layout->cache.bytes;

        return entries + layout->cache.entry_bytes * process_unsigned(jvm->process, method->code + bci + 1, 2);
}

/* The name that a bytecode calls, "" if it is no call, or NULL if it may call any. The entry has the index of a
 * Methodref. That holds a NameAndType in its upper half, which holds the name in its lower. */
static const char *method_read_call(Jvm *jvm, const JavaMethod *method, uint16_t bci) {
        uint8_t opcode = process_unsigned(jvm->process, method->code + bci, 1);
        char selector[SYMBOL_MAX_BYTES];

        if (opcode == OPCODE_INVOKEDYNAMIC || opcode >= OPCODE_FIRST_PRIVATE)
                return NULL;
        if (opcode < OPCODE_INVOKEVIRTUAL || opcode > OPCODE_INVOKEINTERFACE)
                return "";

        uint64_t entry = method_call_entry(jvm, method, bci);
        uint64_t reference = constant_by_field(jvm, method->constants, entry + jvm->layout.cache.entry_index);
        symbol_read(jvm, constant_at(jvm, method->constants, constant_at(jvm, method->constants, reference >> 16)),
                    selector);
        /* These methods of MethodHandle jump to their target, and leave no frame. */
        return text_after(selector, "linkTo") || strcmp(selector, "invokeBasic") == 0 ? NULL
                                                                                      : jvm_intern(jvm, selector);
}

bool java_method_may_call(Jvm *jvm, const JavaMethod *caller, uint16_t bci, const JavaMethod *callee) {
        BytecodePlace site = { caller, bci };
        const char **called = table_get(&jvm->calls, &site);

        if (bci >= caller->code_size)
                return false;
        if (!called) {
                jvm->process->failed = false;
                const char *selector = method_read_call(jvm, caller, bci);

                if (jvm->process->failed)
                        return !lifetime_is_young(&callee->lifetime, jvm);
                called = table_put(&jvm->calls, &site);
                *called = selector;
        }
        return !*called || *called == callee->selector;
}

void java_method_prefetch(Jvm *jvm, uint64_t address, uint64_t bcp, uint16_t bci) {
        const JavaMethod *method = java_method_find_cached(jvm, address);
        JavaMethod unknown;
        Identity identity;

        if (!method) {
                identity_read(jvm, address, &identity);
                class_read_stamp(jvm, identity.holder);
                unknown = method_locate(jvm, &identity);
                method = &unknown;
                process_word(jvm->process, unknown.code + unknown.code_size); /* its lines */
                if (identity.holder && !jvm_is_full(jvm))
                        method_read_names(jvm, address, &identity, &unknown);
        }

        BytecodePlace site = { method, bcp ? bcp - method->code : bci };
        bool is_new_call = site.bci < method->code_size && !table_get(&jvm->calls, &site) && !jvm_is_full(jvm);
        if (is_new_call)
                method_read_call(jvm, method, site.bci);
        if (is_new_call || !bcp)
                method_is_unchanged(jvm, address, method);
}

const JavaMethod *java_method_find_callee(Jvm *jvm, const JavaMethod *caller, uint16_t bci) {
        uint64_t entry = method_call_entry(jvm, caller, bci);
        const JavaMethod *callee =
                java_method_find(jvm, process_word(jvm->process, entry + jvm->layout.cache.entry_method));

        return callee && java_method_may_call(jvm, caller, bci, callee) ? callee : NULL;
}
