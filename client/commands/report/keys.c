#include "client/commands/report/keys.h"

#include "client/base/command.h"
#include "proto/base/memory.h"

void key_finder_deinit(KeyFinder *finder) {
        dictionary_free(finder->dictionary);
        user_names_deinit(&finder->users);
}

static uint32_t find_host(KeyFinder *finder, const Sample *sample, FrameId frame) {
        return profile_thread_process(finder->profile, sample->thread)->host ?: finder->profile->host;
}

static uint32_t find_comm(KeyFinder *finder, const Sample *sample, FrameId frame) {
        return profile_thread(finder->profile, sample->thread)->comm;
}

static uint32_t find_tid(KeyFinder *finder, const Sample *sample, FrameId frame) {
        return profile_thread(finder->profile, sample->thread)->tid;
}

static const Process *process_of(const KeyFinder *finder, const Sample *sample) {
        return profile_thread_process(finder->profile, sample->thread);
}

static uint32_t find_process(KeyFinder *finder, const Sample *sample, FrameId frame) {
        return finder->for_people ? process_label(process_of(finder, sample)) : process_of(finder, sample)->name;
}

static uint32_t find_name(KeyFinder *finder, const Sample *sample, FrameId frame) {
        return process_started(process_of(finder, sample));
}

static uint32_t find_title(KeyFinder *finder, const Sample *sample, FrameId frame) {
        return process_title(process_of(finder, sample));
}

static uint32_t find_container(KeyFinder *finder, const Sample *sample, FrameId frame) {
        return finder->for_people ? process_container(process_of(finder, sample))
                                  : process_of(finder, sample)->container;
}

static uint32_t find_user(KeyFinder *finder, const Sample *sample, FrameId frame) {
        uint32_t uid = profile_thread_process(finder->profile, sample->thread)->uid;

        if (EXCHANGE(finder->last_uid, uid) != uid || !finder->last_user)
                finder->last_user =
                        profile_add_string(finder->profile, user_names_get(&finder->users, uid, finder->is_local));
        return finder->last_user;
}

static uint32_t find_module(KeyFinder *finder, const Sample *sample, FrameId frame) {
        return profile_module(finder->profile, profile_frame_symbol(finder->profile, frame)->module)->name;
}

static uint32_t find_symbol(KeyFinder *finder, const Sample *sample, FrameId frame) {
        return symbol_name(profile_frame_symbol(finder->profile, frame), finder->qualified);
}

static uint32_t find_category(KeyFinder *finder, const Sample *sample, FrameId frame) {
        Stack stack = profile_stack(finder->profile, sample->kernel_stack);

        finder->dictionary = finder->dictionary ?: dictionary_load_and_warn(&(Error){});
        return profile_add_string(finder->profile,
                                  category_name(dictionary_stack_category(finder->dictionary, finder->profile, stack)));
}

static uint32_t find_cpu(KeyFinder *finder, const Sample *sample, FrameId frame) {
        return sample->cpu;
}

/* Code with no line gets its function's name. */
static uint32_t find_line(KeyFinder *finder, const Sample *sample, FrameId id) {
        Profile *profile = finder->profile;
        const Frame *frame = profile_frame(profile, id);

        if (!frame->file)
                return find_symbol(finder, sample, id);

        _cleanup_free_ char *place = string_format("%s:%u", profile_string(profile, frame->file), frame->line);
        return profile_add_string(profile, place);
}

static const SortKey sort_keys[] = {
        { "host", "Host", find_host },
        { "comm", "Thread", find_comm },
        { "process", "Program", find_process },
        { "name", "Started as", find_name },
        { "script", "Script", .process_field = offsetof(Process, script) },
        { "title", "Title", find_title },
        { "pid", "PID", .process_field = offsetof(Process, pid), .is_number = true },
        { "tid", "TID", find_tid, .is_number = true },
        { "user", "User", find_user },
        { "unit", "Unit", .process_field = offsetof(Process, unit) },
        { "cgroup", "Cgroup", .process_field = offsetof(Process, cgroup) },
        { "container", "Container", find_container },
        { "container_name", "Container", .process_field = offsetof(Process, container_name) },
        { "pod", "Pod", .process_field = offsetof(Process, pod) },
        { "namespace", "Namespace", .process_field = offsetof(Process, pod_namespace) },
        { "dso", "Module", find_module, .of_frame = true },
        { "sym", "Symbol", find_symbol, .of_frame = true },
        { "category", "Category", find_category },
        { "cpu", "CPU", find_cpu, .is_number = true, .detail = DETAIL_CPU },
        { "srcline", "Source line", find_line, .of_frame = true, .detail = DETAIL_LINES },
        /* As perf and `dump --json` spell them. */
        { "symbol", "Symbol", find_symbol, .of_frame = true },
        { "module", "Module", find_module, .of_frame = true },
};
_Static_assert(ELEMENTSOF(sort_keys) <= SORT_KEYS_MAX, "a list can hold every key");

uint32_t sort_key_find(const SortKey *key, KeyFinder *finder, const Sample *sample, FrameId frame) {
        if (key->find)
                return key->find(finder, sample, frame);
        return *(const uint32_t *) ((const char *) profile_thread_process(finder->profile, sample->thread) +
                                    key->process_field);
}

bool sort_keys_have(const SortKeys *keys, const char *name) {
        for (size_t i = 0; i < keys->n; i++)
                if (strcmp(keys->items[i]->name, name) == 0)
                        return true;
        return false;
}

int sort_keys_parse(SortKeys *keys, const char *list, Error *error) {
        _cleanup_free_ char *copy = string_copy(list);

        for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
                const SortKey *key = sort_keys;
                size_t i = 0;

                while (strcmp(key->name, name) != 0)
                        if (++key == sort_keys + ELEMENTSOF(sort_keys))
                                return error_usage(error, "'%s' is not one of: " SORT_KEY_NAMES, name);
                while (i < keys->n && keys->items[i] != key)
                        i++;
                keys->items[i] = key;
                keys->n += i == keys->n;
                keys->have_frames |= key->of_frame;
                keys->detail |= key->detail;
        }
        return 0;
}
