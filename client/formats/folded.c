/* `dump --folded`: "THREAD;OUTERMOST;...;INNERMOST WEIGHT", the heaviest first. */
#include <inttypes.h>

#include "client/analysis/cost.h"
#include "client/formats/format.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"

typedef struct Line {
        const char *text;
        uint64_t weight;
} Line;

/* The format has no escapes, so a name's semicolons become colons. */
static void append_text(Bytes *line, const char *text) {
        size_t room = 4 * strlen(text) + 1;

        array_reserve(line, room);
        text_printable(text, line->items + line->n, room);
        for (; line->items[line->n]; line->n++)
                if (line->items[line->n] == ';')
                        line->items[line->n] = ':';
}

static void append_stack(Bytes *line, const Dump *dump, StackId id) {
        const Profile *profile = dump->profile;
        Stack stack = profile_stack(profile, id);

        for (size_t i = stack.n; i-- > 0;) {
                const Frame *frame = profile_frame(profile, stack.frames[i]);
                char place[4 * KIB];

                array_push(line, ';');
                append_text(line, profile_string(profile,
                                                 symbol_name(profile_symbol(profile, frame->symbol), dump->qualified)));
                if (frame->file) {
                        snprintf(place, sizeof(place), " (%s:%u)", profile_string(profile, frame->file), frame->line);
                        append_text(line, place);
                }
        }
}

static int compare_lines(const void *left, const void *right) {
        const Line *a = left, *b = right;

        return COMPARE(b->weight, a->weight) ?: strcmp(a->text, b->text);
}

/* A weight is microseconds of waiting, the amount of an event that is not time, or else samples. */
int format_write_folded(const Dump *dump, FILE *file, Error *error) {
        const Profile *profile = dump->profile;
        uint64_t value_per_weight =
                profile_end(profile, ROW_WAIT) > 1 ? NS_PER_USEC : !scale_of(profile, dump->event).is_time;
        _cleanup_(array_cleanup) ARRAY(Line) lines = {};
        _cleanup_(array_cleanup) Bytes text = {};
        _cleanup_(pool_deinit) Pool texts = {};

        array_reserve(&lines, profile->samples.n);
        ARRAY_FOREACH(sample, &profile->samples) {
                const char *comm = profile_string(profile, profile_thread(profile, sample->thread)->comm);

                if (dump->event && sample->event != dump->event)
                        continue;
                text.n = 0;
                append_text(&text, comm[strspn(comm, " ")] ? comm : "[unnamed]");
                append_stack(&text, dump, sample->user_stack);
                append_stack(&text, dump, sample->kernel_stack);

                uint32_t id = pool_add(&texts, text.items, text.n);
                if (id > lines.n)
                        array_push(&lines, (Line){ pool_get(&texts, id) });
                lines.items[id - 1].weight += value_per_weight ? sample->value : sample->count;
        }

        array_sort(&lines, compare_lines);
        ARRAY_FOREACH(line, &lines)
                fprintf(file, "%s %" PRIu64 "\n", line->text, line->weight / (value_per_weight ?: 1));
        return 0;
}
