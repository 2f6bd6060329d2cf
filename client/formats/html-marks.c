/* What the page marks on its timeline: kills by the OOM killer, and throttling by CPU limits. */
#include "client/analysis/time-steps.h"
#include "client/formats/html.h"
#include "client/formats/json-parts.h"
#include "proto/base/memory.h"

#define THROTTLED_MIN_PERCENT 1
/* In each step, the most throttled. */
#define THROTTLED_CGROUPS_MAX 8

typedef struct Throttle {
        uint32_t step;
        StringId cgroup, host;
        uint64_t limit_millicores, throttled_ns;
} Throttle;

static void write_mark(JsonWriter *json, const char *kind, uint64_t start_ns, uint64_t end_ns, const char *text,
                       const char *more) {
        JSON_ARRAY(json) {
                json_string(json, kind);
                json_seconds(json, start_ns);
                json_seconds(json, end_ns);
                json_printable(json, text);
                json_printable(json, more);
        }
}

static void write_kills(JsonWriter *json, const Profile *kills, const Profile *profile, uint64_t origin_ns) {
        _cleanup_free_ bool *is_written = memory_new(bool, profile_end(kills, ROW_KILL));

        ARRAY_FOREACH(sample, &kills->samples) {
                const Kill *kill = profile_kill(kills, sample->kill);
                const Process *victim = profile_thread_process(kills, sample->thread);
                char size[AMOUNT_TEXT_MAX_BYTES];

                if (!sample->kill || kill->time_ns < profile->start_ns || kill->time_ns > profile->end_ns ||
                    EXCHANGE(is_written[sample->kill], true))
                        continue;

                _cleanup_free_ char *text = string_format("%s (%u) was killed for lack of memory",
                                                          profile_string(kills, process_label(victim)), victim->pid);
                _cleanup_free_ char *more =
                        string_format("holding %s", amount_format(kill_rss_bytes(kill), "bytes", size));
                write_mark(json, "kill", kill->time_ns - origin_ns, kill->time_ns - origin_ns, text, more);
        }
}

static int compare_throttles(const void *left, const void *right) {
        const Throttle *a = left, *b = right;

        return COMPARE(a->step, b->step) ?: COMPARE(b->throttled_ns, a->throttled_ns);
}

static void write_throttles(JsonWriter *json, const Profile *profile, uint64_t origin_ns, size_t max_steps) {
        _cleanup_(array_cleanup) TimeSteps steps = time_steps_of(profile, 0, max_steps);
        _cleanup_(table_deinit) Table positions = TABLE_INIT(uint32_t[3], uint32_t);
        _cleanup_(array_cleanup) ARRAY(Throttle) throttles = {};

        ARRAY_FOREACH(total, &profile->process_totals) {
                uint32_t key[] = { (uint32_t) time_steps_find(&steps, total->time_ns), total->cgroup,
                                   profile_process(profile, total->process)->host };
                Throttle first = { key[0], key[1], key[2], total->limit_millicores };

                if (total->throttled_ns)
                        array_find_or_push(&throttles, &positions, key, first)->throttled_ns += total->throttled_ns;
        }
        array_sort(&throttles, compare_throttles);
        ARRAY_FOREACH(throttle, &throttles) {
                const TimeStep *step = &steps.items[throttle->step];
                const char *cgroup = profile_string(profile, throttle->cgroup), *slash = strrchr(cgroup, '/');
                double percent = 100 * (double) throttle->throttled_ns / (double) (step->covered_ns ?: 1);

                if (percent < THROTTLED_MIN_PERCENT || (throttle - throttles.items >= THROTTLED_CGROUPS_MAX &&
                                                        throttle[-THROTTLED_CGROUPS_MAX].step == throttle->step))
                        continue;

                _cleanup_free_ char *text =
                        string_format("%s%s%s was throttled", slash && slash[1] ? slash + 1 : cgroup,
                                      throttle->host ? " on " : "", profile_string(profile, throttle->host));
                _cleanup_free_ char *more =
                        string_format("for %.0f%% of the time, by its CPU limit of %g cores", MIN(percent, 100.0),
                                      (double) throttle->limit_millicores / 1000);
                write_mark(json, "throttled", step->start_ns - origin_ns, step->end_ns - origin_ns, text, more);
        }
}

void html_write_marks(JsonWriter *json, const Dump *side, uint64_t origin_ns, size_t max_steps) {
        JSON_ARRAY(json_key(json, "marks")) {
                if (side->kills)
                        write_kills(json, side->kills, side->profile, origin_ns);
                write_throttles(json, side->profile, origin_ns, max_steps);
        }
}
