/* What the page says about its profile: the instrument's words, where and when, and what is missing. */
#include <time.h>

#include "client/formats/html.h"
#include "client/formats/json-parts.h"
#include "client/source/hosts.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/model/waits.h"

#define NAMES_WARNING_MIN_PERCENT 5

typedef struct Wording {
        const char *event, *title;
        const char *measure; /* follows an amount */
        const char *palette; /* in data/page/colours.js */
} Wording;

static const Wording wordings[] = {
        { PROFILE_DEFAULT_EVENT, "CPU time", "of CPU time", "cpu" },
        { "task-clock", "CPU time", "of CPU time", "cpu" },
        { EVENT_OFF_CPU, "Time asleep", "asleep", "sleep" },
        { EVENT_RUNQUEUE, "Time waiting for a CPU", "waiting for a CPU", "sleep" },
        { EVENT_LOCK_WAIT, "Time waiting for locks", "waiting for locks", "lock" },
        { "memory", "Resident memory", "resident", "memory" },
        { "oom-kill", "Memory of killed processes", "held when killed", "memory" },
        { "page-faults", "Page faults", "mapped by page faults", "memory" },
        { HEAP_LIVE_NAME, "Heap not freed", "allocated and not freed", "memory" },
        { HEAP_ALLOCATED_NAME, "Heap allocated", "allocated", "memory" },
};

static Wording wording_of(const Scale *scale) {
        for (size_t i = 0; i < ELEMENTSOF(wordings); i++)
                if (strcmp(wordings[i].event, scale->event) == 0)
                        return wordings[i];
        return (Wording){ scale->event, scale->event, scale->event,
                          strcmp(scale->unit, "bytes") == 0 ? "memory" : "cpu" };
}

static void write_pair(JsonWriter *json, const char *first, const char *second) {
        JSON_ARRAY(json) {
                json_printable(json, first);
                json_printable(json, second);
        }
}

/* Allocated: "CET (UTC+0100)", and the zone at the end too if the clocks have changed. */
static char *describe_zone(const Profile *profile) {
        const time_t ends[] = { (time_t) (profile->start_ns / NS_PER_SEC), (time_t) (profile->end_ns / NS_PER_SEC) };
        char zones[2][64] = {};

        for (size_t i = 0; i < ELEMENTSOF(ends); i++)
                strftime(zones[i], sizeof(zones[i]), "%Z (UTC%z)", localtime_r(&ends[i], &(struct tm){}));
        return strcmp(zones[0], zones[1]) == 0 ? string_copy(zones[0])
                                               : string_format("%s, then %s", zones[0], zones[1]);
}

/* The lines "# Label: text" with which a text report begins. */
static void write_heading(JsonWriter *json, const Dump *side) {
        _cleanup_free_ char *heading = NULL;
        FILE *file = open_memstream(&heading, &(size_t){ 0 });

        if (!file)
                memory_exhausted();
        source_print_heading(side->source, side->profile, file);
        fclose(file);
        for (char *rest = heading, *text; (text = strsep(&rest, "\n"));) {
                const char *label = text_after(strsep(&text, ":"), "# ");

                if (label && text)
                        write_pair(json, label, text + strspn(text, " "));
        }
}

/* The command that was recorded, or else that of the process with the greatest amount. */
static void write_command(JsonWriter *json, const Dump *side) {
        const Profile *profile = side->profile;
        _cleanup_(table_deinit) Table amounts = TABLE_INIT(StringId, uint64_t);
        StringId greatest = 0;
        uint64_t most = 0;

        ARRAY_FOREACH(sample, &profile->samples) {
                StringId cmdline = profile_thread_process(profile, sample->thread)->cmdline;
                uint64_t *amount = table_put(&amounts, &cmdline);

                if (sample->event == side->event && !(sample->wait && wait_is_rest(profile, sample->wait)) &&
                    (*amount += sample->value) > most) {
                        most = *amount;
                        greatest = cmdline;
                }
        }
        if (greatest)
                write_pair(json, amounts.n > 1 ? "Top command" : "Command", profile_string(profile, greatest));
}

static void write_facts(JsonWriter *json, const Dump sides[SIDES]) {
        _cleanup_free_ char *zone = describe_zone(sides[AFTER].profile);

        if (sides[BEFORE].profile)
                for (Side side = 0; side < SIDES; side++) {
                        _cleanup_free_ char *about =
                                source_describe(sides[side].source, sides[side].profile, sides[side].event);

                        write_pair(json, side == BEFORE ? "Before" : "After", about);
                }
        write_command(json, &sides[AFTER]);
        if (!sides[BEFORE].profile)
                write_heading(json, &sides[AFTER]);
        write_pair(json, "Time zone", zone);
}

static void write_warnings(JsonWriter *json, const Dump sides[SIDES], bool of_names) {
        JSON_ARRAY(json)
                for (const Dump *side = sides; side < sides + SIDES; side++)
                        ARRAY_FOREACH(notice, side->warnings ?: &(Warnings){})
                                if ((notice->severity == SEVERITY_NAMES) == of_names &&
                                    (!of_names || notice->percent >= NAMES_WARNING_MIN_PERCENT))
                                        write_pair(json, notice->message, notice->fix);
}

void html_write_header(JsonWriter *json, const Dump sides[SIDES], const char *const *names) {
        const Dump *after = &sides[AFTER];
        Scale scale = scale_of(after->profile, after->event);
        Wording wording = wording_of(&scale);
        _cleanup_free_ char *title =
                names ? string_format("%s from %s to %s", wording.title, names[BEFORE], names[AFTER])
                      : string_format("%s on %s", wording.title, profile_host_name(after->profile, 0));

        json_printable(json_key(json, "title"), title);
        json_printable(json_key(json, "measure"), wording.measure);
        json_string(json_key(json, "palette"), wording.palette);
        json_boolean(json_key(json, "is_gauge"), profile_event(after->profile, after->event)->is_gauge);
        json_boolean(json_key(json, "is_wait"), profile_end(after->profile, ROW_WAIT) > 1);
        JSON_ARRAY(json_key(json, "facts"))
                write_facts(json, sides);
        write_warnings(json_key(json, "warnings"), sides, /* of_names= */ false);
        write_warnings(json_key(json, "unnamed"), sides, /* of_names= */ true);
}
