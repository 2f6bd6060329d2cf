#include "daemon/resolver/runtimes/v8/script.h"

#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/search.h"
#include "proto/base/text.h"

#define SCRIPT_SOURCE 8
#define SCRIPT_NAME 16
#define SCRIPT_LINE_OFFSET 24

#define SOURCE_MAX_CHARACTERS (16 * MIB)
#define LINES_MAX 500000

/* Keeps only what tells lines and tokens apart, in a byte for each character. */
static void source_append(Cursor characters, unsigned width, Bytes *source) {
        size_t n = characters.left / width;

        array_reserve(source, n);
        for (size_t i = 0; i < n; i++) {
                unsigned c = characters.bytes[i * width] | (width == 2 ? characters.bytes[i * 2 + 1] << 8 : 0);

                source->items[source->n + i] = (char) (c - 1 < 0x7f ? c : c == 0x2028 || c == 0x2029 ? '\n' : 0x80);
        }
        source->n += n;
}

static void script_find_lines(V8Script *script, const char *source) {
        for (const char *at = source; at && script->line_starts.n < LINES_MAX;) {
                array_push(&script->line_starts, (uint32_t) (at - source));
                at = strpbrk(at, "\r\n");
                if (at)
                        at += at[0] == '\r' && at[1] == '\n' ? 2 : 1;
        }
        if (script->line_starts.n == LINES_MAX)
                array_deinit(&script->line_starts);
}

V8Script *v8_script_read(Process *process, uint64_t object) {
        _cleanup_(array_cleanup) Bytes source = {};
        _cleanup_free_ char *name = v8_string_copy(process, v8_field(process, object, SCRIPT_NAME));
        int32_t first_line = v8_small_integer(process, object, SCRIPT_LINE_OFFSET);
        bool has_source = v8_string_read(process, v8_field(process, object, SCRIPT_SOURCE), 0, SOURCE_MAX_CHARACTERS,
                                         source_append, &source);

        if (!name || process->failed)
                return NULL;

        V8Script *script = memory_new(V8Script, 1);
        script->file = string_copy(text_after(name, "file://") ?: name);
        script->known_ns = clock_now_ns(CLOCK_BOOTTIME);
        script->first_line = first_line;
        if (has_source && source.n < SOURCE_MAX_CHARACTERS) {
                array_push(&source, '\0');
                script_find_lines(script, source.items);
                v8_classes_init(&script->classes, source.items);
        }
        process->state_bytes += sizeof(*script) + strlen(name) + script->line_starts.n * sizeof(uint32_t) +
                                script->classes.spans.n * sizeof(V8ClassSpan) + script->classes.names.n;
        return script;
}

bool v8_script_has_word_near(Process *process, uint64_t object, const char *word, uint32_t position) {
        uint32_t length = MIN((uint32_t) (strlen(word) + strlen(" = async function* ")), position);
        uint32_t after = (uint32_t) (strlen("class ") + strlen(word)); /* where a default constructor starts */
        _cleanup_free_ char *text = v8_string_copy_part(process, v8_field(process, object, SCRIPT_SOURCE),
                                                        position - length, length + after);

        return text && strstr(text, word);
}

void v8_script_free(V8Script *script) {
        v8_classes_deinit(&script->classes);
        array_deinit(&script->line_starts);
        free(script->file);
        free(script);
}

uint32_t v8_script_line(const V8Script *script, int32_t position) {
        size_t n = COUNT_WHILE(i, script->line_starts.n, script->line_starts.items[i] <= (int64_t) position);

        return n > 0 ? (uint32_t) MAX((int64_t) n + script->first_line, INT64_C(0)) : 0;
}
