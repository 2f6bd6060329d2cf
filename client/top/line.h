/* Styled text, measured in a terminal's columns. All text enters through line_add(), so whatever a name holds, a line
 * has only characters that the locale can show. All zeroes is an empty line. */
#pragma once

#include <stdbool.h>

#include "client/top/role.h"
#include "proto/base/array.h"

typedef struct Glyph {
        uint32_t character;
        Style style;
        uint8_t columns;
} Glyph;

typedef struct Line {
        ARRAY(Glyph) glyphs;
        int width;
} Line;

typedef ARRAY(Line) Lines;

typedef struct BarPart {
        Style style;
        const char *glyph;
        double fraction; /* of the whole bar */
} BarPart;

/* Each kind of time has its own shape, so that a bar can be read without colour. */
#define BAR_USER "█"
#define BAR_KERNEL "▓"
#define BAR_OTHERS "░"
#define BAR_REST "·"

void line_deinit(Line *line);
void line_add(Line *line, Style style, const char *text);
__attribute__((format(printf, 3, 4))) void line_format(Line *line, Style style, const char *format, ...);
void line_repeat(Line *line, Style style, const char *text, int n);
void line_append(Line *line, const Line *other);
/* Where lines_wrap() must start a new line. */
void line_break(Line *line);

/* Adds spaces up to `width`. */
void line_pad(Line *line, int width);
/* Ends in "…" if anything had to go. */
void line_cut(Line *line, int width);
/* Drops characters from the start instead. */
void line_keep_end(Line *line, int width);
/* Bars stay as they are. */
void line_restyle(Line *line, Style style);

/* What the parts leave of `width` is filled with `rest`. */
void line_add_bar(Line *line, int width, const BarPart *parts, size_t n_parts, const char *rest);
/* At most 7 columns: "9999999", "12.3M". */
void line_add_count(Line *line, Style style, uint64_t count);
/* With one decimal, and faint if it is 0. */
void line_add_percent(Line *line, Style style, double percent);
/* "0.5s", "60s", "12m30s", "3h05m", "2d04h". */
void line_add_duration(Line *line, Style style, uint64_t duration_ns);

/* Allocated UTF-8, without the spaces at the end. */
char *line_text(const Line *line);

void lines_deinit(Lines *lines);
/* The new line holds until the next one is added. */
Line *lines_add(Lines *lines);
/* Adds `text` as at most `max_lines` lines, broken at spaces where there are any. */
void lines_wrap(Lines *lines, const Line *text, int width, int max_lines);
