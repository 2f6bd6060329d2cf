#include "client/top/selection.h"

#include "proto/base/clock.h"
#include "proto/base/parse.h"
#include "proto/model/profile-copy.h"

void selection_init(Selection *selection, const RowStore *store, const Settings *settings, const SliceBuffer *buffer,
                    const char *event) {
        const Profile *rows = store->rows;

        *selection = (Selection){ .store = store, .rows = rows, .settings = settings, .buffer = buffer };
        ARRAY_FOREACH(id, &buffer->events)
                if (!selection->event && (!event || strcmp(event_name(rows, *id), event) == 0))
                        selection->event = *id;
        selection->is_time = event_is_time(rows, selection->event);
}

void selection_deinit(Selection *selection) {
        array_deinit(&selection->cpus);
}

static CpuUse *selection_cpu(Selection *selection, uint32_t cpu) {
        return cpu < CPUS_MAX ? array_reach(&selection->cpus, cpu) : &selection->any_cpu;
}

static void selection_count_sample(Selection *selection, const Sample *sample, uint64_t n_samples) {
        CpuUse *cpu = selection_cpu(selection, sample->cpu);

        *(sample->kernel_stack ? &selection->kernel : &selection->user) += sample->count;
        *(sample->kernel_stack ? &cpu->kernel : &cpu->user) += sample->count;
        selection->n_samples += n_samples;
        selection->incomplete += sample->cut ? n_samples : 0;
        selection->value += sample->value;
}

static void selection_count_machine(Selection *selection, const Slice *slice, int sign) {
        uint64_t factor = (uint64_t) sign;

        span_add(&selection->span, &slice->span, sign);
        ARRAY_FOREACH(total, &slice->cpus) {
                if (total->event != selection->event)
                        continue;

                CpuUse *cpu = selection_cpu(selection, total->cpu);
                cpu->all_user += factor * total->user;
                cpu->all_kernel += factor * total->kernel;
                cpu->hidden += factor * total->hidden;
                cpu->idle += factor * total->idle;
                selection->idle += factor * total->idle;
                selection->hidden += factor * total->hidden;
        }
}

/* The samples of an event that is not time differ in weight, so the views count their values. */
static Sample selection_weigh(const Selection *selection, const Sample *stored) {
        Sample sample = *stored;

        if (sample.event == selection->event ? !selection->is_time : !event_is_time(selection->rows, sample.event))
                sample.count = sample.value ?: sample.count;
        return sample;
}

void selection_move(Selection *selection, TimeRange range, SampleVisitor visit, void *userdata) {
        _cleanup_(focus_matcher_deinit) FocusMatcher matcher;

        focus_matcher_init(&matcher, &selection->settings->focus, selection->rows);
        ARRAY_FOREACH(slice, &selection->buffer->slices) {
                int sign = range_holds(range, slice) - range_holds(selection->range, slice);

                if (sign == 0)
                        continue;
                selection_count_machine(selection, slice, sign);
                *(sign > 0 ? &selection->n_entered : &selection->n_left) += slice->samples.n;
                ARRAY_FOREACH(stored, &slice->samples) {
                        Sample sample = selection_weigh(selection, stored);

                        if (!selection->settings->unfold)
                                sample.user_stack = selection->store->folder.folded.items[sample.user_stack];
                        if (selection->settings->space == (sample.kernel_stack ? SPACE_USER : SPACE_KERNEL) ||
                            !focus_matcher_takes(&matcher, &sample))
                                continue;

                        sample.count *= (uint64_t) sign;
                        sample.value *= (uint64_t) sign;
                        if (sample.event == selection->event)
                                selection_count_sample(selection, &sample, stored->count * (uint64_t) sign);
                        if (visit)
                                visit(userdata, selection, &sample);
                }
        }
        selection->range = range;
}

void selection_visit(const Selection *selection, TimeRange range, SampleVisitor visit, void *userdata) {
        _cleanup_(selection_deinit)
                Selection empty = { selection->store,  selection->rows,           selection->settings,
                                    selection->buffer, .event = selection->event, .is_time = selection->is_time };

        selection_move(&empty, range, visit, userdata);
}

static void copy_leaf(void *userdata, const Selection *selection, const Sample *sample) {
        ProfileCopy *copy = userdata;

        if (sample->event != selection->event)
                return;
        FrameId leaf = profile_copy_row(copy, ROW_FRAME, profile_leaf(copy->from, sample));
        Sample copied = { .time_ns = copy->to->start_ns, .cpu = PROFILE_CPU_ANY, .count = sample->count };

        copied.value = sample->value;
        copied.thread = profile_copy_row(copy, ROW_THREAD, sample->thread);
        copied.event = profile_copy_row(copy, ROW_EVENT, sample->event);
        *(sample->kernel_stack ? &copied.kernel_stack : &copied.user_stack) =
                profile_add_stack(copy->to, &leaf, !!leaf);
        profile_add_sample(copy->to, &copied);
}

Profile *selection_to_profile(const Selection *selection) {
        _cleanup_(profile_copy_deinit) ProfileCopy copy;
        Profile *profile = profile_new(0);
        Span span = selection->span;

        profile->start_ns = span.start_ns = selection->range.since_ns;
        profile->end_ns = span.end_ns = selection->range.until_ns;
        profile_add_span(profile, &span);
        profile_copy_init(&copy, profile, selection->rows);
        EventId event = profile_copy_row(&copy, ROW_EVENT, selection->event);
        ARRAY_FOREACH(cpu, &selection->cpus)
                profile_add_cpu(profile, &(CpuTotal){ .time_ns = span.start_ns,
                                                      .event = event,
                                                      .cpu = (uint32_t) (cpu - selection->cpus.items),
                                                      .user = cpu->user,
                                                      .kernel = cpu->kernel,
                                                      .idle = cpu->idle,
                                                      .hidden = cpu->hidden });
        selection_visit(selection, selection->range, copy_leaf, &copy);
        return profile;
}

double selection_share(const Selection *selection, uint64_t count) {
        return selection_busy(selection) ? 100 * (double) count / (double) selection_busy(selection) : 0;
}

double selection_sample_ns(const Selection *selection) {
        const Profile *rows = selection->rows;
        const Event *event = profile_event(rows, selection->event);

        if (!selection->is_time)
                return 0;
        /* Not from the event's rate, which may have changed within the range. */
        if (selection_busy(selection))
                return (double) selection->value / (double) selection_busy(selection);
        return event->frequency ? (double) NS_PER_SEC / (double) event->frequency : (double) event->period;
}

double selection_cpu_percent(const Selection *selection, uint64_t count) {
        return selection->span.covered_ns
                       ? 100 * (double) count * selection_sample_ns(selection) / (double) selection->span.covered_ns
                       : 0;
}

void selection_add_amount(const Selection *selection, EventId event, Line *line, Style style, uint64_t count) {
        char text[AMOUNT_TEXT_MAX_BYTES];

        if (strcmp(event_unit(selection->rows, event), "bytes") == 0)
                line_add(line, count ? style : ROLE_FAINT, amount_format(count, "bytes", text));
        else
                line_add_count(line, style, count);
}

void selection_add_cost(const Selection *selection, Line *line, Style style, uint64_t count) {
        if (selection->is_time)
                line_add_percent(line, style, selection_cpu_percent(selection, count));
        else
                selection_add_amount(selection, selection->event, line, style, count);
}
