#include "client/commands/heap/print.h"

#include <inttypes.h>
#include <math.h>

#include "client/analysis/cost.h"
#include "client/formats/json-parts.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/model/heap-events.h"

typedef struct Estimate {
        uint64_t bytes;
        double variance;
} Estimate;

typedef struct HeapStack {
        const Sample *example;
        Estimate live, allocated;
} HeapStack;

typedef struct HeapStacks {
        ARRAY(HeapStack) list;
        HeapStack total;
} HeapStacks;

/* A sampled allocation adds at most the square of its interval, and one that is larger than that adds nothing. */
static void stack_add(HeapStack *stack, const Sample *sample, bool is_live) {
        Estimate *estimate = is_live ? &stack->live : &stack->allocated;
        double interval = (double) sample->max_value;

        estimate->bytes += sample->value;
        estimate->variance += interval * fmin(interval * (double) sample->count, (double) sample->value);
}

/* Two standard errors. */
static uint64_t estimate_error(Estimate estimate) {
        return (uint64_t) (2 * sqrt(estimate.variance));
}

static int compare_allocated(const void *left, const void *right) {
        const HeapStack *a = left, *b = right;

        return COMPARE(b->allocated.bytes, a->allocated.bytes) ?: COMPARE(a->example, b->example);
}

static int compare_live(const void *left, const void *right) {
        const HeapStack *a = left, *b = right;

        return COMPARE(b->live.bytes, a->live.bytes) ?: compare_allocated(a, b);
}

static HeapStacks stacks_sum(const HeapPrint *print) {
        _cleanup_(table_deinit) Table positions = TABLE_INIT(uint64_t[3], uint32_t);
        const Profile *profile = print->profile;
        HeapStacks stacks = {};

        ARRAY_FOREACH(sample, &profile->samples) {
                const Process *process = profile_thread_process(profile, sample->thread);
                const uint64_t key[] = { process->pid, process->start_ns, sample->user_stack };
                bool is_live = strcmp(event_name(profile, sample->event), HEAP_LIVE_NAME) == 0;

                stack_add(array_find_or_push(&stacks.list, &positions, key, (HeapStack){ sample }), sample, is_live);
                stack_add(&stacks.total, sample, is_live);
        }
        array_sort(&stacks.list, print->by_allocated ? compare_allocated : compare_live);
        return stacks;
}

static void json_amounts(JsonWriter *json, const HeapStack *stack) {
        json_uint(json_key(json, "live_bytes"), stack->live.bytes);
        json_uint(json_key(json, "live_error_bytes"), estimate_error(stack->live));
        json_uint(json_key(json, "allocated_bytes"), stack->allocated.bytes);
        json_uint(json_key(json, "allocated_error_bytes"), estimate_error(stack->allocated));
}

void heap_print_json(const HeapPrint *print, FILE *file) {
        const Profile *profile = print->profile;
        HeapStacks stacks = stacks_sum(print);
        JsonWriter json = { file };

        JSON_OBJECT(&json) {
                json_profile_header(&json, profile);
                json_uint(json_key(&json, "interval_bytes"), profile_event(profile, 1)->period);
                json_amounts(&json, &stacks.total);
                JSON_ARRAY(json_key(&json, "stacks"))
                        for (size_t i = 0; i < MIN(stacks.list.n, print->max_stacks); i++)
                                JSON_OBJECT(&json) {
                                        const Sample *example = stacks.list.items[i].example;
                                        const Process *process = profile_thread_process(profile, example->thread);

                                        json_uint(json_key(&json, "pid"), process->pid);
                                        json_string(json_key(&json, "process"), profile_string(profile, process->name));
                                        json_amounts(&json, &stacks.list.items[i]);
                                        json_boolean(json_key(&json, "complete"), !example->cut);
                                        json_stack_members(&json, profile, 0, example->user_stack);
                                }
                warnings_write_json(print->warnings, json_key(&json, "warnings"));
        }
        array_deinit(&stacks.list);
}

static char *estimate_describe(Estimate estimate) {
        char bytes[AMOUNT_TEXT_MAX_BYTES], error[AMOUNT_TEXT_MAX_BYTES];

        return estimate.bytes ? string_format("%s (+-%s)", amount_format(estimate.bytes, "bytes", bytes),
                                              amount_format(estimate_error(estimate), "bytes", error))
                              : string_copy("none");
}

static char *stack_describe(const HeapStack *stack) {
        _cleanup_free_ char *live = estimate_describe(stack->live), *allocated = estimate_describe(stack->allocated);

        return string_format("%s live, %s allocated", live, allocated);
}

static void stack_print(const HeapPrint *print, const HeapStack *stack, FILE *file) {
        const Profile *profile = print->profile;
        const Process *process = profile_thread_process(profile, stack->example->thread);
        Stack frames = profile_stack(profile, stack->example->user_stack);
        _cleanup_free_ char *amounts = stack_describe(stack);

        fputc('\n', file);
        print_line(file, "%s  in %s (%u)", amounts, profile_string(profile, process_label(process)), process->pid);
        for (size_t i = 0; i < MIN(frames.n, print->max_frames); i++) {
                const Frame *frame = profile_frame(profile, frames.frames[i]);
                const char *name = profile_frame_qualified(profile, frames.frames[i]);

                if (frame->line)
                        print_line(file, "    %s  %s:%u", name, basename(profile_string(profile, frame->file)),
                                   frame->line);
                else
                        print_line(file, "    %s", name);
        }
        if (frames.n > print->max_frames)
                fprintf(file, "    (%" PRIu64 " more)\n", frames.n - print->max_frames);
}

void heap_print_text(const HeapPrint *print, FILE *file) {
        const Profile *profile = print->profile;
        HeapStacks stacks = stacks_sum(print);
        _cleanup_free_ char *total = stack_describe(&stacks.total);
        char interval[AMOUNT_TEXT_MAX_BYTES];

        print_line(file, "# Heap of %s over %.1f s: %s", print->subject,
                   ns_to_seconds(profile->end_ns - profile->start_ns), total);
        fprintf(file,
                "# Live is not freed by the end. Allocations from before the start are not seen.\n"
                "# Estimated from up to one sample in each %s; 19 times in 20, the error is within the +-.\n",
                amount_format(profile_event(profile, 1)->period, "bytes", interval));
        for (size_t i = 0; i < MIN(stacks.list.n, print->max_stacks); i++)
                stack_print(print, &stacks.list.items[i], file);
        if (stacks.list.n > print->max_stacks)
                fprintf(file, "\n# %" PRIu64 " more; --limit or --json gives them\n",
                        stacks.list.n - print->max_stacks);
        array_deinit(&stacks.list);
}
