#include "client/top/scene.h"

#include "proto/base/clock.h"
#include "proto/base/parse.h"
#include "proto/model/profile-copy.h"

void scene_init(Scene *scene, const Catalog *catalog, const Settings *settings, const Reel *reel, const char *event) {
        const Profile *rows = catalog->rows;

        *scene = (Scene){ .catalog = catalog, .settings = settings, .reel = reel };
        ARRAY_FOREACH(id, &reel->events)
                if (!scene->event && (!event || strcmp(event_name(rows, *id), event) == 0))
                        scene->event = *id;
        scene->is_time = event_is_time(rows, scene->event);
}

void scene_deinit(Scene *scene) {
        array_deinit(&scene->cpus);
}

static CpuUse *scene_cpu(Scene *scene, uint32_t cpu) {
        return cpu < CPUS_MAX ? array_reach(&scene->cpus, cpu) : &scene->any_cpu;
}

static bool scene_takes(const Scene *scene, FocusMatcher *matcher, const Sample *sample) {
        return scene->settings->space != (sample->kernel_stack ? SPACE_USER : SPACE_KERNEL) &&
               focus_matcher_takes(matcher, sample);
}

static void scene_count_sample(Scene *scene, const Sample *sample, uint64_t n_samples) {
        CpuUse *cpu = scene_cpu(scene, sample->cpu);

        *(sample->kernel_stack ? &scene->kernel : &scene->user) += sample->count;
        *(sample->kernel_stack ? &cpu->kernel : &cpu->user) += sample->count;
        scene->n_samples += n_samples;
        scene->incomplete += sample->cut ? n_samples : 0;
        scene->value += sample->value;
}

static void scene_count_machine(Scene *scene, const Slice *slice, int sign) {
        uint64_t factor = (uint64_t) sign;

        span_add(&scene->span, &slice->span, sign);
        ARRAY_FOREACH(total, &slice->cpus) {
                if (total->event != scene->event)
                        continue;

                CpuUse *cpu = scene_cpu(scene, total->cpu);
                cpu->all_user += factor * total->user;
                cpu->all_kernel += factor * total->kernel;
                cpu->hidden += factor * total->hidden;
                cpu->idle += factor * total->idle;
                scene->idle += factor * total->idle;
                scene->hidden += factor * total->hidden;
        }
}

/* The samples of an event that is not time differ in weight, so the views count what they stand for. */
static Sample scene_weigh(const Scene *scene, const Sample *stored) {
        Sample sample = *stored;

        if (sample.event == scene->event ? !scene->is_time : !event_is_time(scene->catalog->rows, sample.event))
                sample.count = sample.value ?: sample.count;
        return sample;
}

void scene_move(Scene *scene, TimeRange range, SampleVisitor visit, void *userdata) {
        _cleanup_(focus_matcher_deinit) FocusMatcher matcher;

        focus_matcher_init(&matcher, &scene->settings->focus, scene->catalog->rows);
        ARRAY_FOREACH(slice, &scene->reel->slices) {
                int sign = range_holds(range, slice) - range_holds(scene->range, slice);

                if (sign == 0)
                        continue;
                scene_count_machine(scene, slice, sign);
                *(sign > 0 ? &scene->n_entered : &scene->n_left) += slice->samples.n;
                ARRAY_FOREACH(stored, &slice->samples) {
                        if (!scene_takes(scene, &matcher, stored))
                                continue;

                        Sample sample = scene_weigh(scene, stored);
                        sample.count *= (uint64_t) sign;
                        sample.value *= (uint64_t) sign;
                        if (sample.event == scene->event)
                                scene_count_sample(scene, &sample, stored->count * (uint64_t) sign);
                        if (visit)
                                visit(userdata, scene, &sample);
                }
        }
        scene->range = range;
}

void scene_visit(const Scene *scene, SampleVisitor visit, void *userdata) {
        _cleanup_(focus_matcher_deinit) FocusMatcher matcher;

        focus_matcher_init(&matcher, &scene->settings->focus, scene->catalog->rows);
        ARRAY_FOREACH(slice, &scene->reel->slices) {
                if (!range_holds(scene->range, slice))
                        continue;
                ARRAY_FOREACH(stored, &slice->samples)
                        if (stored->event == scene->event && scene_takes(scene, &matcher, stored)) {
                                Sample sample = scene_weigh(scene, stored);

                                visit(userdata, scene, &sample);
                        }
        }
}

static void copy_leaf(void *userdata, const Scene *scene, const Sample *sample) {
        ProfileCopy *copy = userdata;
        FrameId leaf = profile_copy_row(copy, ROW_FRAME, profile_leaf(copy->from, sample));
        Sample copied = { .time_ns = copy->to->start_ns, .cpu = PROFILE_CPU_ANY, .count = sample->count };

        copied.value = sample->value;
        copied.thread = profile_copy_row(copy, ROW_THREAD, sample->thread);
        copied.event = profile_copy_row(copy, ROW_EVENT, sample->event);
        *(sample->kernel_stack ? &copied.kernel_stack : &copied.user_stack) =
                profile_add_stack(copy->to, &leaf, !!leaf);
        profile_add_sample(copy->to, &copied);
}

Profile *scene_to_profile(const Scene *scene) {
        _cleanup_(profile_copy_deinit) ProfileCopy copy;
        Profile *profile = profile_new(0);
        Span span = scene->span;

        profile->start_ns = span.start_ns = scene->range.since_ns;
        profile->end_ns = span.end_ns = scene->range.until_ns;
        profile_add_span(profile, &span);
        profile_copy_init(&copy, profile, scene->catalog->rows);
        EventId event = profile_copy_row(&copy, ROW_EVENT, scene->event);
        ARRAY_FOREACH(cpu, &scene->cpus)
                profile_add_cpu(profile, &(CpuTotal){ span.start_ns, event, (uint32_t) (cpu - scene->cpus.items),
                                                      cpu->user, cpu->kernel, cpu->idle, cpu->hidden });
        scene_visit(scene, copy_leaf, &copy);
        return profile;
}

double scene_share(const Scene *scene, uint64_t count) {
        return scene_busy(scene) ? 100 * (double) count / (double) scene_busy(scene) : 0;
}

double scene_sample_ns(const Scene *scene) {
        const Profile *rows = scene->catalog->rows;
        const Event *event = profile_event(rows, scene->event);

        if (!scene->is_time)
                return 0;
        /* The samples know best, as the rate may have changed within the range. */
        if (scene_busy(scene))
                return (double) scene->value / (double) scene_busy(scene);
        return event->frequency ? (double) NS_PER_SEC / (double) event->frequency : (double) event->period;
}

double scene_cpu_percent(const Scene *scene, uint64_t count) {
        return scene->span.covered_ns ? 100 * (double) count * scene_sample_ns(scene) / (double) scene->span.covered_ns
                                      : 0;
}

void scene_add_amount(const Scene *scene, EventId event, Line *line, Style style, uint64_t count) {
        char text[AMOUNT_TEXT_MAX_BYTES];

        if (strcmp(event_unit(scene->catalog->rows, event), "bytes") == 0)
                line_add(line, count ? style : ROLE_FAINT, amount_format(count, "bytes", text));
        else
                line_add_count(line, style, count);
}

void scene_add_cost(const Scene *scene, Line *line, Style style, uint64_t count) {
        if (scene->is_time)
                line_add_percent(line, style, scene_cpu_percent(scene, count));
        else
                scene_add_amount(scene, scene->event, line, style, count);
}
