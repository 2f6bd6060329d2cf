#include "client/commands/dict/collect.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/stat.h>

#include "client/analysis/cost.h"
#include "client/base/output.h"
#include "proto/base/clock.h"
#include "proto/base/file.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/model/profile-select.h"
#include "proto/wire/profile-codec.h"
#include "proto/wire/query-codec.h"

#define INTERVAL_NS (250 * NS_PER_MSEC)
#define BAR_WIDTH 30

/* A terminal gets one line that is drawn over and over; a log gets a line for each tenth. */
static void progress_draw(double before, double now, uint64_t duration_ns, uint64_t n_samples) {
        bool is_terminal = isatty(STDERR_FILENO);
        char bar[BAR_WIDTH + 1] = {};

        if (!is_terminal && (int) (before * 10) == (int) (now * 10))
                return;
        for (int i = 0; i < BAR_WIDTH; i++)
                bar[i] = i < (int) (now * BAR_WIDTH) ? '#' : '.';
        fprintf(stderr, "%s[%s] %3.0f%%  %3.0f s left  %" PRIu64 " kernel samples%s", is_terminal ? "\r" : "", bar,
                100 * now, (1 - now) * ns_to_seconds(duration_ns), n_samples, is_terminal ? "" : "\n");
}

static int subscribe(Connection *connection, Error *error) {
        _cleanup_(packer_deinit) Packer params = params_new();
        const msgpack_object *past;

        query_encode(&(Query){ .last_ns = 1, .kernel_only = true }, &params);
        pack_uint(pack_key(&params, "interval_ns"), INTERVAL_NS);
        return connection_call(connection, "subscribe", &params, &past, error);
}

static int take_update(Connection *connection, Profile *sum, Error *error) {
        _cleanup_(profile_freep) Profile *update = NULL;
        Incoming incoming;
        int r = connection_receive(connection, true, &incoming, error);

        if (r >= 0)
                r = profile_decode(incoming.body, &update, error);
        if (r >= 0)
                profile_add(sum, update, &(Query){});
        return r;
}

int collect_samples(Connection *connection, uint64_t duration_ns, Profile **ret_profile, Error *error) {
        _cleanup_(profile_freep) Profile *sum = profile_new(0);
        uint64_t start_ns = clock_now_ns(CLOCK_MONOTONIC);
        sigset_t interrupt, earlier;
        double done = 0;
        int r;

        sigemptyset(&interrupt);
        sigaddset(&interrupt, SIGINT);
        sigprocmask(SIG_BLOCK, &interrupt, &earlier);
        r = subscribe(connection, error);
        while (r >= 0 && done < 1 && sigtimedwait(&interrupt, NULL, &(struct timespec){}) < 0) {
                r = take_update(connection, sum, error);

                double now = MIN((double) (clock_now_ns(CLOCK_MONOTONIC) - start_ns) / (double) duration_ns, 1.0);
                progress_draw(EXCHANGE(done, now), now, duration_ns, profile_totals(sum, 0).kernel);
        }
        sigprocmask(SIG_SETMASK, &earlier, NULL);
        if (done > 0 && isatty(STDERR_FILENO))
                fputc('\n', stderr);

        if (r < 0 && sum->samples.n == 0)
                return r;
        if (r < 0)
                log_warning("stopped early: %s", error->message);
        *ret_profile = TAKE_PTR(sum);
        return 0;
}

/* The category that each function has where it is first met, which may be a caller's. The caller frees the array. */
static Category *categories_in_use(const Dictionary *dictionary, const Profile *profile) {
        Category *categories = memory_new(Category, profile_end(profile, ROW_SYMBOL));

        ARRAY_FOREACH(sample, &profile->samples)
                for (Stack stack = profile_stack(profile, sample->kernel_stack); stack.n > 0;
                     stack.frames++, stack.n--) {
                        Category *category = &categories[profile_frame(profile, stack.frames[0])->symbol];

                        *category = *category ?: dictionary_stack_category(dictionary, profile, stack);
                }
        return categories;
}

void collect_missing(const Dictionary *dictionary, const Profile *profile, ParsedDictionary *missing) {
        _cleanup_(array_cleanup) SymbolCosts costs = symbol_costs(profile, 1);
        _cleanup_free_ Category *categories = categories_in_use(dictionary, profile);
        _cleanup_(pool_deinit) Pool seen = {};

        ARRAY_FOREACH(cost, &costs) {
                const Symbol *symbol = profile_symbol(profile, cost->symbol);
                char buffer[DICTIONARY_KEY_MAX_BYTES];
                const char *key = dictionary_key(profile_string(profile, symbol->name), buffer);

                /* A BPF program's name holds a hash of its code, and means nothing on another day. */
                if (profile_module(profile, symbol->module)->kind != MODULE_KERNEL || symbol->unnamed ||
                    text_after(key, "bpf_prog_") || dictionary_find(dictionary, key) ||
                    pool_refs(&seen, pool_add(&seen, key, strlen(key))) != 1)
                        continue;
                array_push(&missing->entries,
                           (ParsedEntry){ string_copy(key), string_copy(""), categories[cost->symbol] });
        }
}

/* A failure shows when the file is opened. */
static void make_folders(const char *path) {
        _cleanup_free_ char *copy = string_copy(path);

        for (char *slash = copy; (slash = strchr(slash + 1, '/')); *slash = '/') {
                *slash = 0;
                (void) mkdir(copy, 0777);
        }
}

int collect_save(const char *path, const ParsedDictionary *missing, Error *error) {
        _cleanup_(output_deinit) Output output = {};
        _cleanup_(array_cleanup) Bytes after = {};
        _cleanup_free_ char *before = NULL;
        size_t size = 0;
        Error cause;
        int r;

        r = file_read(AT_FDCWD, path, DICTIONARY_MAX_BYTES, &before, &size);
        if (r < 0 && r != -ENOENT)
                return error_set(error, r, "bad-dictionary", "cannot read your dictionary %s: %m", path);
        r = dictionary_append(before ?: "", size, missing, &after, &cause);
        if (r < 0)
                return error_set(error, r, cause.code, "%s: %s", path, cause.message);

        make_folders(path);
        r = output_open(&output, path, error);
        if (r < 0)
                return r;
        fwrite(after.items, 1, after.n, output.file);
        return output_commit(&output, error);
}
