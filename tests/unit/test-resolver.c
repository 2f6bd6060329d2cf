/* The real resolver and its child, without BPF: the process that it looks at is this one. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <libgen.h>
#include <link.h>
#include <signal.h>
#include <sys/wait.h>

#include "daemon/broker/place-export.h"
#include "daemon/broker/procfs.h"
#include "daemon/broker/state.h"
#include "proto/base/file.h"

typedef struct Fixture {
        sd_event *event;
        Resolver *resolver;
        Space *space;
        struct record_task task;
        ARRAY(PlaceId) leaves; /* of each stack that was reported; 0 for one with no frame */
        size_t n_lost;
        bool synced, names_are_late;
        Profile *profile;
} Fixture;

int global_lock[16];

static void on_unwound(void *userdata, const Unwound *unwound) {
        Fixture *fixture = userdata;

        array_push(&fixture->leaves, unwound->n_places > 0 ? unwound->places[0] : 0);
        if (unwound->n_places > 0)
                place_ref(fixture->resolver, unwound->places[0]);
        fixture->n_lost += unwound->lost;
}

static void on_hint(void *userdata, pid_t pid, const struct process_hint *hint) {
}

static void on_synced(void *userdata, bool names_are_late) {
        Fixture *fixture = userdata;

        fixture->synced = true;
        fixture->names_are_late = names_are_late;
}

static int set_up(void **state) {
        Fixture *fixture = *state = memory_new(Fixture, 1);
        _cleanup_free_ char *maps = NULL, *self = realpath("/proc/self/exe", NULL);
        _cleanup_free_ char *bin_dir = string_format("%s/../../daemon", dirname(self));
        MapEvent mapping;
        Error error;

        if (sd_event_new(&fixture->event) < 0 || file_read(AT_FDCWD, "/proc/self/maps", MIB, &maps, NULL) < 0 ||
            resolver_new(fixture->event, &(Config){}, bin_dir,
                         &(ResolverHooks){ on_unwound, on_hint, .userdata = fixture }, &fixture->resolver, &error) < 0)
                return -1;

        fixture->task = (struct record_task){ .pid = getpid(), .tid = getpid(), .uid = getuid() };
        fixture->space = space_new(fixture->resolver, getpid(), NULL);
        for (MapsCursor cursor = { maps }; procfs_next_mapping(&cursor, &mapping);)
                space_map(fixture->space, &mapping);
        fixture->profile = profile_new(DETAIL_ADDRESSES);
        return 0;
}

static int tear_down(void **state) {
        Fixture *fixture = *state;

        ARRAY_FOREACH(place, &fixture->leaves)
                if (*place)
                        place_unref(fixture->resolver, *place);
        space_free(fixture->space);
        resolver_free(fixture->resolver);
        sd_event_unref(fixture->event);
        profile_free(fixture->profile);
        array_deinit(&fixture->leaves);
        free(fixture);
        return 0;
}

static int submit(Fixture *fixture, Space *space, const void *pc, size_t size_bytes) {
        _cleanup_free_ struct record_user_stack *stack = memory_zeroed(1, sizeof(*stack) + size_bytes);

        stack->registers[REGISTER_PC] = (uintptr_t) pc;
        stack->ranges[0].size_bytes = size_bytes;
        return resolver_submit(fixture->resolver, space, &fixture->task, 0, stack, sizeof(*stack) + size_bytes);
}

/* More than once, as a loaded machine may not name everything within one sync's time. */
static void settle(Fixture *fixture) {
        do {
                fixture->synced = false;
                resolver_sync(fixture->resolver, true, 0, on_synced, fixture);
                while (!fixture->synced)
                        assert_true(sd_event_run(fixture->event, 60000000) > 0);
        } while (fixture->names_are_late);
        assert_true(places_are_named(&fixture->resolver->places, LEVEL_INLINES));
}

static const Symbol *leaf(Fixture *fixture, size_t index) {
        _cleanup_(table_deinit) Table modules = TABLE_INIT(void *, ModuleId);
        FrameId frames[PLACE_FRAMES_MAX];

        settle(fixture);

        PlaceNames *names = place_names_new(fixture->resolver, false);
        size_t n = place_export(names, fixture->leaves.items[index], fixture->profile, &modules, frames);
        place_names_free(names);
        return profile_frame_symbol(fixture->profile, frames[n - 1]);
}

static const char *leaf_name(Fixture *fixture, size_t index) {
        return profile_string(fixture->profile, leaf(fixture, index)->name);
}

static void test_a_global_variable_has_a_name_and_a_local_one_no_place(void **state) {
        Fixture *fixture = *state;
        const void *addresses[] = { &global_lock[3], fixture };

        for (size_t i = 0; i < ELEMENTSOF(addresses); i++)
                assert_int_equal(resolver_submit_variable(fixture->resolver, fixture->space, &fixture->task,
                                                          (uintptr_t) addresses[i]),
                                 0);
        assert_string_equal(leaf_name(fixture, 0), "global_lock");
        assert_int_equal(fixture->leaves.items[1], 0);
}

static void test_a_stack_has_the_mappings_of_its_own_time(void **state) {
        Fixture *fixture = *state;
        Space *forked = space_new(fixture->resolver, getpid(), fixture->space);
        Space *reused = space_new(fixture->resolver, getpid(), NULL);

        submit(fixture, forked, on_synced, 0);
        space_map(forked,
                  &(MapEvent){
                          .start = (uintptr_t) on_synced, .size_bytes = 1, .inode = 1, .path = "/nonexistent/other" });
        submit(fixture, forked, on_synced, 0);
        submit(fixture, fixture->space, on_synced, 0);
        submit(fixture, reused, on_synced, 0);
        space_free(forked);
        space_free(reused);

        assert_string_equal(leaf_name(fixture, 0), "on_synced");
        assert_string_equal(leaf_name(fixture, 1), "other+0x0");
        assert_string_equal(leaf_name(fixture, 2), "on_synced");
        assert_string_equal(leaf_name(fixture, 3), "[unknown]");
}

static void test_the_cipher_of_the_vdso_is_named_after_getrandom(void **state) {
        const char *function = dlsym(dlopen("linux-vdso.so.1", RTLD_NOW | RTLD_NOLOAD), "__vdso_getrandom");
        const Elf64_Sym *symbol;
        Fixture *fixture = *state;
        Dl_info info;

        if (!function) /* before Linux 6.11 */
                skip();
        assert_true(dladdr1(function, &info, (void **) &symbol, RTLD_DL_SYMENT));
        submit(fixture, fixture->space, function + symbol->st_size + 64, 0);
        assert_string_equal(leaf_name(fixture, 0), "__vdso_getrandom");
}

static void test_a_full_ring_refuses_stacks_and_loses_none(void **state) {
        Fixture *fixture = *state;
        size_t n = 0;

        while (submit(fixture, fixture->space, on_synced, 256 * KIB) == 0)
                assert_true(++n <= SHARED_RING_BYTES / (256 * KIB));
        settle(fixture);
        assert_int_equal(fixture->leaves.n, n);
        assert_int_equal(fixture->n_lost, 0);
        assert_int_equal(submit(fixture, fixture->space, on_synced, 256 * KIB), 0);
}

static void test_a_sync_that_runs_out_of_time_says_so(void **state) {
        Fixture *fixture = *state;
        Resolver *resolver = fixture->resolver;

        submit(fixture, fixture->space, on_hint, 0);
        settle(fixture);
        places_rename(resolver->places.places.items[fixture->leaves.items[0]].file);
        resolver_sync(resolver, true, DETAIL_LINES, on_synced, fixture);
        resolver->syncs.waiters.items[resolver->syncs.waiters.first].deadline_ns = 1;

        assert_true(syncs_advance(resolver));
        assert_true(fixture->names_are_late);
        assert_string_equal(leaf_name(fixture, 0), "on_hint");
}

static void test_an_idle_file_stays_open_until_its_places_have_lines(void **state) {
        Fixture *fixture = *state;
        Resolver *resolver = fixture->resolver;

        submit(fixture, fixture->space, on_hint, 0);
        settle(fixture);
        space_free(TAKE_PTR(fixture->space));

        const Place *place = &resolver->places.places.items[fixture->leaves.items[0]];
        places_rename(place->file);
        place->file->close_ns = 1;
        files_close_idle(resolver);
        assert_int_equal(place->file->stage, STAGE_READY);

        resolver_flush(resolver);
        while (place->file->stage != STAGE_CLOSED)
                assert_true(sd_event_run(fixture->event, 60000000) > 0);
        assert_true(places_are_named(&resolver->places, LEVEL_LINES));
}

static void test_any_number_of_places_in_a_missing_file_are_settled_at_once(void **state) {
        Fixture *fixture = *state;
        _cleanup_(file_unrefp) File *file = file_get_missing(fixture->resolver, 0, REASON_FILE_GONE);

        for (uint64_t offset = 0; offset < 5000; offset++)
                array_push(&fixture->leaves, place_get(file, FRAME_NATIVE, offset, 0, false, 0));
        places_name(fixture->resolver, LEVEL_LINES);
        assert_true(places_are_named(&fixture->resolver->places, LEVEL_LINES));
}

/* As if it had crashed over that file. */
static void kill_child(Fixture *fixture, FileId culprit) {
        Supervisor *supervisor = &fixture->resolver->supervisor;
        uint64_t n_restarts = supervisor->n_restarts;
        siginfo_t info;

        assert_int_equal(kill(supervisor->child.pid, SIGKILL), 0);
        assert_int_equal(waitid(P_PID, (id_t) supervisor->child.pid, &info, WEXITED | WNOWAIT), 0);
        supervisor->status->file = culprit;
        supervisor->status->in_dwarf = false;
        while (supervisor->n_restarts == n_restarts)
                assert_true(sd_event_run(fixture->event, 60000000) > 0);
}

static void test_a_file_that_kills_two_children_is_set_aside(void **state) {
        Fixture *fixture = *state;

        submit(fixture, fixture->space, on_synced, 0);
        settle(fixture);
        FileId program = fixture->resolver->places.places.items[fixture->leaves.items[0]].file->id;

        kill_child(fixture, program);
        submit(fixture, fixture->space, on_hint, 0);
        assert_string_equal(leaf_name(fixture, 1), "on_hint");

        kill_child(fixture, program);
        submit(fixture, fixture->space, on_unwound, 0);
        submit(fixture, fixture->space, sd_event_new, 0);
        assert_string_equal(profile_string(fixture->profile, leaf(fixture, 2)->unnamed), "file-corrupt");
        assert_string_equal(leaf_name(fixture, 3), "sd_event_new");
        assert_string_equal(leaf_name(fixture, 0), "on_synced");
}

static void test_an_old_crash_is_not_held_against_a_file(void **state) {
        Fixture *fixture = *state;

        submit(fixture, fixture->space, on_synced, 0);
        settle(fixture);
        File *program = fixture->resolver->places.places.items[fixture->leaves.items[0]].file;

        kill_child(fixture, program->id);
        program->faults.crashed_ns -= CRASH_EXPIRY_NS;
        kill_child(fixture, program->id);
        submit(fixture, fixture->space, on_hint, 0);
        assert_string_equal(leaf_name(fixture, 1), "on_hint");
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void) {
        const struct CMUnitTest tests[] = {
                TEST(test_a_global_variable_has_a_name_and_a_local_one_no_place),
                TEST(test_a_stack_has_the_mappings_of_its_own_time),
                TEST(test_the_cipher_of_the_vdso_is_named_after_getrandom),
                TEST(test_a_full_ring_refuses_stacks_and_loses_none),
                TEST(test_a_sync_that_runs_out_of_time_says_so),
                TEST(test_an_idle_file_stays_open_until_its_places_have_lines),
                TEST(test_any_number_of_places_in_a_missing_file_are_settled_at_once),
                TEST(test_a_file_that_kills_two_children_is_set_aside),
                TEST(test_an_old_crash_is_not_held_against_a_file),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
