/* The checks of processes' memory. */
#include "client/analysis/cost.h"
#include "client/analysis/findings/check.h"
#include "client/analysis/memory-use.h"
#include "client/base/times.h"
#include "proto/base/clock.h"

/* Growth counts if it is this large, and this part of the process. */
#define GROWTH_MIN_BYTES (32 * MIB)
#define GROWTH_MIN_PART 0.2
/* Every program grows as it starts. A new one counts at this age if it went on growing, or if it is large. */
#define NEW_MIN_AGE_NS (3 * NS_PER_SEC)
#define START_UP_NS NS_PER_SEC
#define LATE_GROWTH_MIN_BYTES (16 * MIB)
#define NEW_GROWTH_MIN_BYTES (512 * MIB)
/* A question about now also hears of a kill this long before its range. */
#define KILL_MAX_AGE_NS (600 * NS_PER_SEC)
#define KILLS_MAX 3

#define NO_MEMORY "the source has no figures of memory"

static const char *bytes_text(Review *review, uint64_t bytes) {
        char buffer[AMOUNT_TEXT_MAX_BYTES];

        return review_text(review, "%s", amount_format(bytes, "bytes", buffer));
}

/* Sizes may be read seconds apart, so only the steps that begin after the start-up tell. */
static bool is_start_up(const Profile *growth, const Process *process, uint64_t bytes) {
        uint64_t late_bytes = 0;

        if (process->start_ns < growth->start_ns || bytes >= NEW_GROWTH_MIN_BYTES)
                return false;
        ARRAY_FOREACH(sample, &growth->samples)
                if (profile_thread_process(growth, sample->thread)->pid == process->pid &&
                    sample->time_ns >= process->start_ns + START_UP_NS)
                        late_bytes += sample->value;
        return late_bytes < LATE_GROWTH_MIN_BYTES || process->start_ns + NEW_MIN_AGE_NS > growth->end_ns;
}

/* The function of its own that first touched the most of its memory. */
static const char *find_toucher(const Profile *profile, uint32_t pid) {
        _cleanup_(table_deinit) Table bytes = TABLE_INIT(const char *, uint64_t);
        const char *toucher = NULL;
        uint64_t most = 0;

        ARRAY_FOREACH(sample, &profile->samples) {
                if (profile_thread_process(profile, sample->thread)->pid != pid ||
                    memory_event_of(profile, sample->event) != MEMORY_TOUCHED)
                        continue;

                const char *function = own_function(profile, sample);
                uint64_t sum = *(uint64_t *) table_put(&bytes, &function) += sample->value;
                if (function && sum > most)
                        most = sum, toucher = function;
        }
        return toucher;
}

const char *check_memory_growth(Review *review) {
        const Evidence *evidence = review->evidence;
        const Profile *profile = evidence->memory;

        if (!profile || !evidence->growth || profile->spans.n == 0)
                return NO_MEMORY;

        _cleanup_(array_cleanup) MemoryUses uses = memory_uses(profile, false);
        _cleanup_(table_deinit) Table programs = TABLE_INIT(StringId[3], bool);
        Stretch whole = { .start_ns = evidence->selected->start_ns, .end_ns = evidence->selected->end_ns };
        ARRAY_FOREACH(use, &uses) {
                const Process *process = profile_process(profile, use->process);
                uint64_t grown = (uint64_t) MAX(memory_use_growth(use), INT64_C(0)), limit = use->bytes[MEMORY_LIMIT];
                uint64_t size = memory_use_rss(use);

                /* Pages of files and shared memory that it has only looked at are no growth to worry about. */
                grown = MIN(grown, use->bytes[MEMORY_ANON] + use->bytes[MEMORY_SWAP]);
                if (grown < GROWTH_MIN_BYTES || (double) grown < GROWTH_MIN_PART * (double) size ||
                    is_start_up(evidence->growth, process, grown))
                        continue;
                /* The largest stands for the other processes of its program. */
                if (EXCHANGE(*(bool *) table_put(&programs, (StringId[]){ process_label(process), process->unit,
                                                                          process->container }),
                             true))
                        continue;

                const char *function = find_toucher(profile, process->pid);
                review_add(
                        review,
                        (Finding){
                                "memory-growth",
                                35 + 20 * (double) grown / (double) (grown + 1024 * MIB) +
                                        (limit ? 35 * MIN((double) size / (double) limit, 1.0) : 0),
                                review_text(
                                        review, "%s grew by %s to %s%s.%s", review_name(review, profile, use->process),
                                        bytes_text(review, grown), bytes_text(review, size),
                                        limit ? review_text(review, ", under a limit of %s", bytes_text(review, limit))
                                              : "",
                                        function ? review_text(review, " The most was first touched in %s.", function)
                                                 : ""),
                                review_command(review, "memory", profile, use->process, whole), .function = function,
                                .pid = process->pid },
                        profile, use->process, whole);
        }
        return NULL;
}

const char *check_kills(Review *review) {
        const Evidence *evidence = review->evidence;
        const Profile *profile = evidence->memory;
        size_t n = 0;

        if (!profile || (profile->spans.n == 0 && profile->samples.n == 0))
                return NO_MEMORY;

        _cleanup_(array_cleanup) Victims victims = memory_victims(profile);
        ARRAY_FOREACH(victim, &victims) {
                const Kill *kill = victim->kill;
                const char *function = victim->largest ? own_function(profile, victim->largest) : NULL;
                Stretch moment = { .start_ns = kill->time_ns, .end_ns = kill->time_ns + 1 };
                bool is_in_range = kill->time_ns >= evidence->selected->start_ns;
                char time[TIME_TEXT_MAX_BYTES];

                if (kill->time_ns + KILL_MAX_AGE_NS < evidence->selected->start_ns || n++ >= KILLS_MAX)
                        break;
                review_add(
                        review,
                        (Finding){
                                "oom-kill", 0,
                                review_text(
                                        review, "%s was killed at %s, holding %s, as %s.%s",
                                        review_name(review, profile, victim->process), time_format(kill->time_ns, time),
                                        bytes_text(review, kill->anon_bytes + kill->file_bytes + kill->shmem_bytes),
                                        kill->limit_bytes ? review_text(review, "its cgroup reached its limit of %s",
                                                                        bytes_text(review, kill->limit_bytes))
                                                          : "the machine ran out of memory",
                                        function ? review_text(review, " The most was first touched in %s.", function)
                                                 : ""),
                                review_command(review, "memory", profile, victim->process,
                                               evidence->is_now ? (Stretch){} : moment),
                                .function = function, .pid = profile_process(profile, victim->process)->pid },
                        profile, victim->process, moment);
                /* It is over as soon as it happens, and no less grave for that. */
                review->findings->list.items[review->findings->list.n - 1].gravity =
                        (is_in_range ? 100 : 50) - (double) n;
        }
        return NULL;
}
