/* `dump --svg`: a flame graph as one picture, with no script in it. Each box has its figures as a tooltip. */
#include <math.h>

#include "client/analysis/flat-stacks.h"
#include "client/formats/format.h"
#include "proto/base/memory.h"
#include "proto/base/table.h"
#include "proto/base/text.h"

/* In pixels. */
#define WIDTH 1200
#define MARGIN 10
#define ROW_HEIGHT 16
#define CHARACTER_WIDTH 7.3
#define BOX_MIN_WIDTH 0.2

#define HEADING_ROWS 3
#define LABEL_MIN_CHARACTERS 3

typedef struct Box {
        uint32_t function, depth;
        uint64_t start, end; /* in the event's unit */
} Box;

typedef ARRAY(Box) Boxes;

static double pixels(uint64_t value, uint64_t total) {
        return (WIDTH - 2 * MARGIN) * (double) value / (double) (total ?: 1);
}

/* The stacks are sorted, so a box lasts for as long as they begin alike. */
static Boxes boxes_of(const FlatStacks *flat, uint64_t total) {
        _cleanup_(array_cleanup) Boxes open = {};
        Boxes boxes = {};
        uint64_t at = 0;

        for (size_t i = 0; i <= flat->stacks.n; i++) {
                const FlatStack *stack = i < flat->stacks.n ? &flat->stacks.items[i] : &(FlatStack){};

                for (size_t shared = i > 0 && stack->n ? flat_stacks_shared(stack - 1, stack) : 0; open.n > shared;) {
                        Box box = open.items[--open.n];

                        box.end = at;
                        if (pixels(box.end - box.start, total) >= BOX_MIN_WIDTH)
                                array_push(&boxes, box);
                }
                while (open.n < stack->n) {
                        Box box = { flat->frames.items[stack->frames[open.n]].function, (uint32_t) open.n, at };

                        array_push(&open, box);
                }
                at += stack->value;
        }
        return boxes;
}

/* As text, whatever it holds, and cut to a number of characters. XML has no way to write U+FFFE and U+FFFF. */
static void write_text(const char *text, size_t max_characters, FILE *file) {
        size_t size = 4 * strlen(text) + 1,
               left = text_print(text, NULL) > max_characters ? max_characters - 1 : SIZE_MAX;
        _cleanup_free_ char *printable = memory_new(char, size);
        const char *rest = text_printable(text, printable, size);
        uint32_t c;

        for (size_t n; left > 0 && (n = text_decode(rest, strnlen(rest, 4), &c)) > 0; rest += n, left--)
                if (c == '&' || c == '<' || c == '>' || c == '"')
                        fprintf(file, "&#%u;", c);
                else if (c == 0xfffe || c == 0xffff)
                        fputc('?', file);
                else
                        fwrite(rest, 1, n, file);
        fputs(*rest ? "…" : "", file);
}

/* User code is green and the kernel red, as in the viewer. A name always has the same shade. */
static void write_fill(const FlatFunction *function, FILE *file) {
        static const unsigned colours[] = { [MODULE_NATIVE] = 0x7cc07c,
                                            [MODULE_KERNEL] = 0xdc7c6c,
                                            [MODULE_JIT] = 0x6cb8c8,
                                            [MODULE_INTERPRETED] = 0xdcc060 };
        unsigned shade = 0x010101 * (unsigned) (hash_bytes(function->name, strlen(function->name)) % 0x20);

        fprintf(file, "#%06x",
                shade + (function->heading || function->kind >= ELEMENTSOF(colours) ? 0xb8b8b8
                                                                                    : colours[function->kind]));
}

static void write_box(const FlatFunction *function, const Box *box, const Scale *scale, unsigned y, FILE *file) {
        uint64_t value = box->end - box->start, total = scale->busy.value;
        double x = MARGIN + pixels(box->start, total), width = pixels(value, total);
        size_t n_characters = (size_t) (fmax(width - 4, 0) / CHARACTER_WIDTH);
        char amount[AMOUNT_TEXT_MAX_BYTES];

        fputs("<g><title>", file);
        write_text(function->name, SIZE_MAX, file);
        fprintf(file, " (%s, %.2f%%)</title><rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" fill=\"",
                amount_format(value, scale->unit, amount), 100 * (double) value / (double) total, x, y, width,
                ROW_HEIGHT - 1);
        write_fill(function, file);
        fputs("\"/>", file);
        if (n_characters >= LABEL_MIN_CHARACTERS) {
                fprintf(file, "<text x=\"%.1f\" y=\"%u\">", x + 2, y + ROW_HEIGHT - 4);
                write_text(function->name, n_characters, file);
                fputs("</text>", file);
        }
        fputs("</g>\n", file);
}

static void write_heading(const char *text, unsigned row, FILE *file) {
        fprintf(file, "<text x=\"%d\" y=\"%u\">", MARGIN, (row + 1) * ROW_HEIGHT);
        write_text(text, (size_t) ((WIDTH - 2 * MARGIN) / CHARACTER_WIDTH), file);
        fputs("</text>\n", file);
}

int format_write_svg(const Dump *dump, FILE *file, Error *error) {
        const Profile *profile = dump->profile;
        Scale scale = scale_of(profile, dump->event);
        _cleanup_(flat_stacks_deinit) FlatStacks flat = flat_stacks_of_profile(profile, dump->event);
        _cleanup_(array_cleanup) Boxes boxes = boxes_of(&flat, scale.busy.value);
        _cleanup_free_ char *about = source_describe(dump->source, profile, dump->event);
        _cleanup_free_ char *title =
                string_format("%s on %s: %s", scale.event, profile_string(profile, profile->host), about);
        const Notice *gravest = dump->warnings->n > 0 ? dump->warnings->items : NULL;
        unsigned n_rows = 0;

        ARRAY_FOREACH(box, &boxes)
                n_rows = MAX(n_rows, box->depth + 1);

        unsigned bottom = (HEADING_ROWS + n_rows) * ROW_HEIGHT;
        fprintf(file,
                "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
                "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" viewBox=\"0 0 %d %u\" "
                "font-family=\"monospace\" font-size=\"12\">\n<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
                WIDTH, bottom + MARGIN, WIDTH, bottom + MARGIN);
        write_heading(title, 0, file);
        if (gravest && gravest->severity > SEVERITY_NAMES)
                write_heading(gravest->message, 1, file);
        ARRAY_FOREACH(box, &boxes)
                write_box(&flat.functions.items[box->function], box, &scale, bottom - (box->depth + 1) * ROW_HEIGHT,
                          file);
        fputs("</svg>\n", file);
        return 0;
}
