#include "client/analysis/annotate/source-text.h"

#include <sys/stat.h>

#include "client/analysis/annotate/binary.h"
#include "proto/base/memory.h"

#define SOURCE_MAX_BYTES (32 * MIB)
#define SOURCES_MAX 256

void source_texts_deinit(SourceTexts *texts) {
        ARRAY_FOREACH(source, texts) {
                free(source->path);
                free(source->text);
                array_deinit(&source->lines);
        }
        array_deinit(texts);
}

/* Only as much as the file says it has, which for those in /proc is nothing. */
static char *read_source(const char *path) {
        _cleanup_close_ int fd = open_regular(path);
        struct stat status;

        if (fd < 0 || fstat(fd, &status) < 0 || (size_t) status.st_size > SOURCE_MAX_BYTES)
                return NULL;

        _cleanup_free_ char *text = memory_new(char, (size_t) status.st_size + 1);
        return read(fd, text, (size_t) status.st_size) > 0 ? TAKE_PTR(text) : NULL;
}

static const SourceText *source_texts_find(SourceTexts *texts, const char *path) {
        ARRAY_FOREACH(known, texts)
                if (strcmp(known->path, path) == 0)
                        return known;
        if (texts->n == SOURCES_MAX)
                return NULL;

        SourceText source = { string_copy(path), read_source(path) };
        for (char *rest = source.text, *line; (line = strsep(&rest, "\n"));) {
                *strchrnul(line, '\r') = 0;
                for (char *tab = line; (tab = strchr(tab, '\t'));)
                        *tab = ' ';
                array_push(&source.lines, line + strspn(line, " "));
        }
        array_push(texts, source);
        return array_last(texts);
}

const char *source_texts_line(SourceTexts *texts, const char *path, uint32_t line) {
        const SourceText *source = source_texts_find(texts, path);

        return source && line >= 1 && line <= source->lines.n ? source->lines.items[line - 1] : NULL;
}
