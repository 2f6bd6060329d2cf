#include "client/top/line.h"

#include <inttypes.h>
#include <langinfo.h>
#include <limits.h>
#include <stdarg.h>
#include <wchar.h>

#include "proto/base/clock.h"
#include "proto/base/macro.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#define TEXT_MAX_BYTES 4096

static const struct {
        wchar_t character;
        const char *ascii;
} ascii_fallbacks[] = {
        { L'█', "|" },  { L'▓', "#" },  { L'░', ":" },  { L'·', "." }, { L'…', "~" }, { L'■', "*" }, { L'▁', "_" },
        { L'▂', "." },  { L'▃', "," },  { L'▄', "-" },  { L'▅', "=" }, { L'▆', "+" }, { L'▇', "*" }, { L'▏', "|" },
        { L'│', "|" },  { L'─', "-" },  { L'├', "|" },  { L'└', "`" }, { L'▸', "+" }, { L'▾', "-" }, { L'▴', "^" },
        { L'←', "<-" }, { L'→', "->" }, { L'⇐', "<=" }, { L'›', ">" }, { L'µ', "u" },
};

void line_deinit(Line *line) {
        array_deinit(&line->glyphs);
        line->width = 0;
}

static void line_push(Line *line, Glyph glyph) {
        array_push(&line->glyphs, glyph);
        line->width += glyph.columns;
}

static void line_add_character(Line *line, Style style, uint32_t character) {
        int columns = strcmp(nl_langinfo(CODESET), "UTF-8") == 0 ? wcwidth((wchar_t) character) : -1;

        /* A combining mark needs something to combine with. */
        if (columns > 0 || (columns == 0 && line->width > 0)) {
                line_push(line, (Glyph){ character, style, (uint8_t) columns });
                return;
        }
        for (size_t i = 0; i < ELEMENTSOF(ascii_fallbacks); i++)
                if ((uint32_t) ascii_fallbacks[i].character == character) {
                        line_add(line, style, ascii_fallbacks[i].ascii);
                        return;
                }
        line_format(line, style, "\\u%04" PRIx32, character);
}

void line_add(Line *line, Style style, const char *text) {
        char buffer[TEXT_MAX_BYTES];
        uint32_t character;

        text = text_printable(text, buffer, sizeof(buffer));
        for (size_t left = strlen(text), n; (n = text_decode(text, left, &character)); text += n, left -= n)
                if (character < 0x80)
                        line_push(line, (Glyph){ character, style, 1 });
                else
                        line_add_character(line, style, character);
}

void line_format(Line *line, Style style, const char *format, ...) {
        char text[TEXT_MAX_BYTES];
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(text, sizeof(text), format, arguments);
        va_end(arguments);
        line_add(line, style, text);
}

void line_repeat(Line *line, Style style, const char *text, int n) {
        _cleanup_(line_deinit) Line once = {};

        line_add(&once, style, text);
        for (int i = 0; i < n; i++)
                line_append(line, &once);
}

void line_append(Line *line, const Line *other) {
        array_append(&line->glyphs, other->glyphs.items, other->glyphs.n);
        line->width += other->width;
}

void line_break(Line *line) {
        line_push(line, (Glyph){ '\n' });
}

void line_pad(Line *line, int width) {
        while (line->width < width)
                line_push(line, (Glyph){ ' ', ROLE_PLAIN, 1 });
}

void line_cut(Line *line, int width) {
        Glyph last = {};

        if (line->width <= width)
                return;
        while (line->glyphs.n > 0 && line->width >= width) {
                last = line->glyphs.items[--line->glyphs.n];
                line->width -= last.columns;
        }
        if (width > 0)
                line_add(line, last.style, "…");
}

void line_keep_end(Line *line, int width) {
        size_t n = 0;

        while (n < line->glyphs.n && (line->width > width || line->glyphs.items[n].columns == 0))
                line->width -= line->glyphs.items[n++].columns;
        array_remove(&line->glyphs, 0, n);
}

void line_restyle(Line *line, Style style) {
        ARRAY_FOREACH(glyph, &line->glyphs)
                if (!(glyph->style & STYLE_BAR))
                        glyph->style = style;
}

void line_add_bar(Line *line, int width, const BarPart *parts, size_t n_parts, const char *rest) {
        double reached = 0;
        int drawn = 0;

        /* The ends are rounded, not the lengths, so that errors do not add up. */
        for (size_t i = 0; i < n_parts; i++) {
                reached += parts[i].fraction > 0 ? parts[i].fraction : 0;
                int end = (int) (MIN(reached, 1.0) * width + 0.5);

                line_repeat(line, parts[i].style | STYLE_BAR, parts[i].glyph, end - drawn);
                drawn = end;
        }
        line_repeat(line, ROLE_FAINT | STYLE_BAR, rest, width - drawn);
}

void line_add_count(Line *line, Style style, uint64_t count) {
        const char *unit = "MGTPE";
        double scaled = (double) count / 1e6;

        if (scaled < 10) {
                line_format(line, count ? style : ROLE_FAINT, "%" PRIu64, count);
                return;
        }
        for (; scaled >= 1000; unit++)
                scaled /= 1000;
        line_format(line, style, "%.1f%c", scaled, *unit);
}

void line_add_percent(Line *line, Style style, double percent) {
        line_format(line, percent > 0 ? style : ROLE_FAINT, "%.*f", percent < 999.95, percent);
}

void line_add_duration(Line *line, Style style, uint64_t duration_ns) {
        uint64_t seconds = (duration_ns + NS_PER_SEC / 2) / NS_PER_SEC, minutes = seconds / 60, hours = minutes / 60;

        if (seconds < 10)
                line_format(line, style, "%.2gs", ns_to_seconds(duration_ns));
        else if (seconds < 120)
                line_format(line, style, "%" PRIu64 "s", seconds);
        else if (hours == 0)
                line_format(line, style, "%" PRIu64 "m%02" PRIu64 "s", minutes, seconds % 60);
        else if (hours < 48)
                line_format(line, style, "%" PRIu64 "h%02" PRIu64 "m", hours, minutes % 60);
        else
                line_format(line, style, "%" PRIu64 "d%02" PRIu64 "h", hours / 24, hours % 24);
}

char *line_text(const Line *line) {
        char *text = memory_new(char, line->glyphs.n *MB_CUR_MAX + 1), *end = text;
        mbstate_t state = {};

        ARRAY_FOREACH(glyph, &line->glyphs) {
                size_t n = wcrtomb(end, (wchar_t) glyph->character, &state);

                end += n == (size_t) -1 ? 0 : n;
        }
        while (end > text && end[-1] == ' ')
                *--end = 0;
        return text;
}

void lines_deinit(Lines *lines) {
        ARRAY_FOREACH(line, lines)
                line_deinit(line);
        array_deinit(lines);
}

Line *lines_add(Lines *lines) {
        return array_reach(lines, lines->n);
}

/* The position of the first glyph that does not belong on the line that starts at `start`. */
static size_t wrap_point(const Line *text, size_t start, int width) {
        size_t space = start;
        int used = 0;

        for (size_t i = start; i < text->glyphs.n; i++) {
                const Glyph *glyph = &text->glyphs.items[i];

                if (glyph->character == '\n')
                        return i;
                if (glyph->character == ' ')
                        space = i;
                used += glyph->columns;
                if (used > width)
                        return space > start ? space : MAX(i, start + 1);
        }
        return text->glyphs.n;
}

void lines_wrap(Lines *lines, const Line *text, int width, int max_lines) {
        const Glyph *glyphs = text->glyphs.items;

        for (size_t at = 0; at < text->glyphs.n && max_lines > 0; max_lines--) {
                size_t end = wrap_point(text, at, max_lines > 1 ? width : INT_MAX);
                Line *line = lines_add(lines);

                for (; at < end; at++)
                        line_push(line, glyphs[at]);
                line_cut(line, width);
                at += at < text->glyphs.n && (glyphs[at].character == ' ' || glyphs[at].character == '\n');
        }
}
