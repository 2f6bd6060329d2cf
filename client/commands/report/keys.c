#include "client/commands/report/keys.h"

#include <pwd.h>
#include <sys/utsname.h>

#include "client/base/command.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"

void key_finder_deinit(KeyFinder *finder) {
        if (finder->dictionary)
                dictionary_free(finder->dictionary);
        table_deinit(&finder->users);
}

static const Process *process_of(const KeyFinder *finder, const Sample *sample) {
        return profile_thread_process(finder->profile, sample->thread);
}

static uint32_t find_comm(KeyFinder *finder, const Sample *sample, FrameId frame) {
        return profile_thread(finder->profile, sample->thread)->comm;
}

static uint32_t find_process(KeyFinder *finder, const Sample *sample, FrameId frame) {
        return process_of(finder, sample)->name;
}

static uint32_t find_pid(KeyFinder *finder, const Sample *sample, FrameId frame) {
        return process_of(finder, sample)->pid;
}

static uint32_t find_tid(KeyFinder *finder, const Sample *sample, FrameId frame) {
        return profile_thread(finder->profile, sample->thread)->tid;
}

/* This machine's names would be wrong for another's users, so those stay numbers. */
static StringId name_user(Profile *profile, uint32_t uid) {
        struct utsname here;
        bool is_local = uname(&here) == 0 && strcmp(here.nodename, profile_string(profile, profile->host)) == 0;
        const struct passwd *user = is_local || uid == 0 ? getpwuid(uid) : NULL;
        char number[16];

        snprintf(number, sizeof(number), "%u", uid);
        return profile_add_string(profile, user ? user->pw_name : number);
}

static uint32_t find_user(KeyFinder *finder, const Sample *sample, FrameId frame) {
        uint32_t uid = process_of(finder, sample)->uid;

        if (finder->users.n == 0)
                finder->users = TABLE_INIT(uint32_t, StringId);

        StringId *name = table_put(&finder->users, &uid);
        return *name = *name ?: name_user(finder->profile, uid);
}

static uint32_t find_unit(KeyFinder *finder, const Sample *sample, FrameId frame) {
        return process_of(finder, sample)->unit;
}

static uint32_t find_cgroup(KeyFinder *finder, const Sample *sample, FrameId frame) {
        return process_of(finder, sample)->cgroup;
}

static uint32_t find_container(KeyFinder *finder, const Sample *sample, FrameId frame) {
        return process_of(finder, sample)->container;
}

static uint32_t find_module(KeyFinder *finder, const Sample *sample, FrameId frame) {
        return profile_module(finder->profile, profile_frame_symbol(finder->profile, frame)->module)->name;
}

static uint32_t find_symbol(KeyFinder *finder, const Sample *sample, FrameId frame) {
        return profile_frame_symbol(finder->profile, frame)->name;
}

static uint32_t find_category(KeyFinder *finder, const Sample *sample, FrameId frame) {
        Stack stack = profile_stack(finder->profile, sample->kernel_stack);
        Error problem;

        if (!finder->dictionary) {
                finder->dictionary = dictionary_load(&problem);
                if (*problem.message)
                        log_warning("%s", problem.message);
        }
        return profile_add_string(
                finder->profile,
                category_name(stack.n ? dictionary_stack_category(finder->dictionary, finder->profile, stack)
                                      : CATEGORY_USER));
}

static uint32_t find_cpu(KeyFinder *finder, const Sample *sample, FrameId frame) {
        return sample->cpu;
}

/* Code with no line goes by its function. */
static uint32_t find_line(KeyFinder *finder, const Sample *sample, FrameId id) {
        Profile *profile = finder->profile;
        const Frame *frame = profile_frame(profile, id);

        if (!frame->file)
                return profile_frame_symbol(profile, id)->name;

        _cleanup_free_ char *place = string_format("%s:%u", profile_string(profile, frame->file), frame->line);
        return profile_add_string(profile, place);
}

static const SortKey sort_keys[] = {
        { "comm", "Thread", find_comm },
        { "process", "Program", find_process },
        { "pid", "PID", find_pid, .is_number = true },
        { "tid", "TID", find_tid, .is_number = true },
        { "user", "User", find_user },
        { "unit", "Unit", find_unit },
        { "cgroup", "Cgroup", find_cgroup },
        { "container", "Container", find_container },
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

static void sort_keys_add(SortKeys *keys, const SortKey *key) {
        for (size_t i = 0; i < keys->n; i++)
                if (keys->items[i] == key)
                        return;
        keys->items[keys->n++] = key;
}

int sort_keys_parse(SortKeys *keys, const char *list, Error *error) {
        _cleanup_free_ char *copy = string_copy(list);

        for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
                const SortKey *key = sort_keys;

                while (strcmp(key->name, name) != 0)
                        if (++key == sort_keys + ELEMENTSOF(sort_keys))
                                return error_usage(error, "'%s' is not one of: " SORT_KEY_NAMES, name);
                sort_keys_add(keys, key);
        }
        return 0;
}

bool sort_keys_have_frames(const SortKeys *keys) {
        for (size_t i = 0; i < keys->n; i++)
                if (keys->items[i]->of_frame)
                        return true;
        return false;
}

unsigned sort_keys_detail(const SortKeys *keys) {
        unsigned detail = 0;

        for (size_t i = 0; i < keys->n; i++)
                detail |= keys->items[i]->detail;
        return detail;
}
