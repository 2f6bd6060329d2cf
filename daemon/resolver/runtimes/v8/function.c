#include "daemon/resolver/runtimes/v8/function.h"

#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define SHARED_DATA 8
#define DEBUG_INFO_SCRIPT 24
#define INTERPRETER_DATA_BYTECODE 8

#define SCOPE_FIXED_WORDS 3 /* before the positions, in the versions that have them early */

typedef struct Key {
        uint64_t thread;
        struct v8_identity identity; /* of a script: its address and its ID */
} Key;

void v8_functions_init(V8Functions *functions, Process *process) {
        *functions = (V8Functions){ process, 0, TABLE_INIT(Key, V8Function *), TABLE_INIT(Key, V8Script *) };
}

void v8_functions_deinit(V8Functions *functions) {
        TABLE_FOREACH(V8Function *, function, &functions->functions) {
                array_deinit(&(*function)->positions);
                free((*function)->name);
                free(*function);
        }
        TABLE_FOREACH(V8Script *, script, &functions->scripts)
                v8_script_free(*script);
        table_deinit(&functions->functions);
        table_deinit(&functions->scripts);
}

struct v8_identity v8_identity_read(Process *process, uint64_t shared) {
        const V8Layout *layout = v8_layout(process);

        if (v8_type(process, shared) != layout->type_shared)
                return (struct v8_identity){};
        return (struct v8_identity){
                shared,
                .script_id = v8_field32(process, v8_field(process, shared, layout->shared_script), V8_SCRIPT_ID),
                .literal_id = (int32_t) v8_field32(process, shared, layout->shared_script + V8_SHARED_LITERAL_ID),
        };
}

static bool identity_holds(Process *process, struct v8_identity identity) {
        struct v8_identity now = v8_identity_read(process, identity.shared);

        return now.shared && v8_identity_equal(now, identity);
}

bool v8_function_has_stayed(Process *process, const V8Function *function) {
        uint64_t field = function->identity.shared - V8_TAG + v8_layout(process)->shared_script;

        process_expire(process, field);
        process_expire(process, process_word(process, field) - V8_TAG + V8_SCRIPT_ID);
        return identity_holds(process, function->identity);
}

static uint64_t shared_read_script(Process *process, uint64_t shared) {
        const V8Layout *layout = v8_layout(process);
        uint64_t object = v8_field(process, shared, layout->shared_script);

        if (v8_type(process, object) == layout->type_debug_info)
                object = v8_field(process, object, DEBUG_INFO_SCRIPT);
        return v8_type(process, object) == layout->type_script ? object : 0;
}

static V8Script *functions_find_script(V8Functions *functions, uint64_t object) {
        Process *process = functions->process;
        Key key = { functions->thread, { object, .script_id = v8_field32(process, object, V8_SCRIPT_ID) } };
        V8Script **known = table_get(&functions->scripts, &key),
                 *script = known ? *known : v8_script_read(process, object);
        if (script && !known)
                *(V8Script **) table_put(&functions->scripts, &key) = script;
        return script;
}

/* Returns the name, which for a function without one is what V8 has inferred from an assignment. */
static char *function_read_scope(V8Function *function, Process *process) {
        const V8Layout *layout = v8_layout(process);
        uint64_t scope = v8_field(process, function->identity.shared, layout->shared_scope);

        if (v8_type(process, scope) != layout->type_scope)
                return NULL;

        uint32_t flags = v8_field32(process, scope, layout->scope_flags);
        uint64_t name_at =
                v8_scope_name_offset(flags, layout->scope_first_local, v8_field32(process, scope, V8_SCOPE_N_LOCALS));
        uint64_t inferred_at = name_at + (flags & V8_SCOPE_HAS_NAME ? 16 : 0);
        uint64_t start_at = layout->scope_first_local > SCOPE_FIXED_WORDS
                                    ? 8 * (1 + SCOPE_FIXED_WORDS)
                                    : inferred_at + (flags & V8_SCOPE_HAS_INFERRED_NAME ? 8 : 0);
        function->start = v8_small_integer(process, scope, start_at);
        function->end = v8_small_integer(process, scope, start_at + 8);

        uint64_t string = flags & V8_SCOPE_HAS_NAME ? v8_field(process, scope, name_at) : 0;
        char *name = v8_string_copy(process, string);
        function->identity.name_hash = string ? (uint16_t) v8_field32(process, string, V8_STRING_HASH) : 0;
        if (!name || *name || !(flags & V8_SCOPE_HAS_INFERRED_NAME))
                return name;
        free(name);
        return v8_string_copy(process, v8_field(process, scope, inferred_at));
}

/* Functions without names are told apart by where they are. */
static char *function_make_name(const V8Function *function, const char *name) {
        const char *file = function->script->file, *base = strrchr(file, '/');
        const char *class = v8_classes_find(&function->script->classes, (uint32_t) function->start);

        if (!*name && !*file)
                return string_copy("(anonymous)");
        if (!*name)
                return string_format("(anonymous %s:%u)", base ? base + 1 : file, function->start_line);
        return *class && strcmp(class, name) != 0 ? string_format("%s.%s", class, name) : string_copy(name);
}

/* A function that has died since the tick may lie untouched, while its name's place is already another's. A name that
 * the source does not bear out has to wait for a later sample, which proves that the function was alive. */
static bool function_has_plausible_name(const V8Function *function, Process *process, uint64_t script,
                                        const char *name) {
        const char *word = name + strlen(name);

        while (word > name && word[-1] != '.' && word[-1] != ' ')
                word--;
        return !*name || strcmp(v8_classes_find(&function->script->classes, (uint32_t) function->start), name) == 0 ||
               v8_script_has_word_near(process, script, word, (uint32_t) function->start);
}

static V8Function *function_read(V8Functions *functions, struct v8_identity identity) {
        Process *process = functions->process;
        V8Function function = { identity };

        process->failed = false;
        if (identity.literal_id < 0 || !identity_holds(process, identity))
                return NULL;

        /* The first function of a script is all of it. */
        _cleanup_free_ char *name = identity.literal_id > 0 ? function_read_scope(&function, process) : string_copy("");
        uint64_t script = shared_read_script(process, identity.shared);
        if (!name || !script || process->failed || !(function.script = functions_find_script(functions, script)))
                return NULL;

        if (!function_has_plausible_name(&function, process, script, name))
                function.trusted_ns = clock_now_ns(CLOCK_BOOTTIME);
        function.start_line = v8_script_line(function.script, function.start);
        function.name = function_make_name(&function, name);
        process->state_bytes += sizeof(function) + 4 * sizeof(Key) + strlen(function.name);
        return memory_copy(&function, sizeof(function));
}

static V8Function *functions_find(V8Functions *functions, struct v8_identity identity) {
        Key key = { functions->thread, { identity.shared, 0, identity.script_id, identity.literal_id } };
        V8Function **known = table_get(&functions->functions, &key),
                   *function = known ? *known : function_read(functions, identity);

        if (function && !known)
                *(V8Function **) table_put(&functions->functions, &key) = function;
        return function && function->trusted_ns <= functions->process->sample_ns ? function : NULL;
}

V8Function *v8_functions_find(V8Functions *functions, struct v8_identity identity) {
        V8Function *function = functions_find(functions, identity);

        if (!function || (identity.literal_id > 0 && function->identity.name_hash != identity.name_hash))
                return NULL;
        function->script->known_ns = 0;
        return function;
}

/* The code may have died since the tick, and a new script's function lie where one of its own did. IDs only grow. */
const V8Function *v8_functions_find_inlined(V8Functions *functions, uint64_t shared, const V8Function *outer) {
        const V8Function *function = functions_find(functions, v8_identity_read(functions->process, shared));

        if (function && function->identity.script_id > outer->identity.script_id &&
            function->script->known_ns > functions->process->sample_ns)
                return NULL;
        return function;
}

/* Baseline code stands between a function and its bytecode; and so may a copy of the interpreter's entry. */
uint64_t v8_function_bytecode(Process *process, const V8Function *function) {
        const V8Layout *layout = v8_layout(process);
        uint64_t data = identity_holds(process, function->identity)
                                ? v8_field(process, function->identity.shared, SHARED_DATA)
                                : 0;

        if (v8_type(process, data) == layout->type_code)
                data = v8_field(process, data, layout->code_deoptimization);
        if (v8_type(process, data) == layout->type_interpreter_data)
                data = v8_field(process, data, INTERPRETER_DATA_BYTECODE);
        return v8_type(process, data) == layout->type_bytecode ? data : 0;
}

const V8Positions *v8_function_positions(Process *process, V8Function *function) {
        _cleanup_(array_cleanup) Bytes buffer = {};
        const V8Layout *layout = v8_layout(process);
        uint64_t bytecode = function->has_positions ? 0 : v8_function_bytecode(process, function);

        if (bytecode) {
                Cursor table = v8_bytes(process, v8_field(process, bytecode, layout->bytecode_positions), &buffer);

                v8_positions_decode(&function->positions, layout, table);
                function->has_positions = !table.failed;
                process->state_bytes += function->positions.allocated * sizeof(V8PositionEntry);
        }
        return &function->positions;
}

SourceFrame v8_function_frame(const V8Function *function, int32_t position) {
        if (!function)
                return (SourceFrame){};
        return (SourceFrame){
                .name = function->name,
                .file = function->script->file,
                .line = v8_script_line(function->script, position),
                .start_line = function->start_line,
        };
}
