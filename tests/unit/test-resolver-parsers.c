/* The resolver's small readers, on input that is written out here. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dwarf.h>
#include <fcntl.h>
#include <ftw.h>
#include <sys/socket.h>

#include "daemon/broker/opener/path.h"
#include "daemon/broker/procfs.h"
#include "daemon/channel/channel.h"
#include "daemon/resolver/fetch.h"
#include "daemon/resolver/runtimes/perf-map.h"
#include "daemon/resolver/unwind/expression.h"
#include "proto/base/memory.h"
#include "tests/fuzz/memory-file.h"

#define STACK 0x1000

#define EVALUATE(pc, ret_value, ...) \
        evaluate(pc, (Dwarf_Op[]){ __VA_ARGS__ }, sizeof((Dwarf_Op[]){ __VA_ARGS__ }) / sizeof(Dwarf_Op), ret_value)

static bool evaluate(uint64_t pc, const Dwarf_Op *ops, size_t n, uint64_t *ret_value) {
        struct {
                struct record_user_stack head;
                uint64_t words[2];
        } stack = { .head.ranges[0] = { STACK, 16 }, .words = { 11, 22 } };
        Machine machine;

        stack.head.registers[REGISTER_SP] = STACK;
        stack.head.registers[REGISTER_PC] = pc;
        assert_true(machine_init(&machine, &stack, sizeof(stack)));
        return expression_evaluate(ops, n, &machine, 0, ret_value);
}

/* GNU ld's: from the twelfth byte of each entry on, one more word has been pushed. */
static void test_the_expression_of_a_plt(void **state) {
        uint64_t cfa;

        for (uint64_t pc = 0x20; pc < 0x30; pc++) {
                assert_true(EVALUATE(pc, &cfa, { DW_OP_bregx, REGISTER_SP, 8 }, { DW_OP_bregx, REGISTER_PC, 0 },
                                     { DW_OP_lit15 }, { DW_OP_and }, { DW_OP_lit11 }, { DW_OP_ge }, { DW_OP_lit3 },
                                     { DW_OP_shl }, { DW_OP_plus }));
                assert_int_equal(cfa, pc < 0x2b ? STACK + 8 : STACK + 16);
        }
}

static void test_expressions_stay_within_bounds(void **state) {
        uint64_t value;

        assert_true(EVALUATE(0, &value, { DW_OP_bregx, REGISTER_SP, 8 }, { DW_OP_deref }));
        assert_int_equal(value, 22);
        assert_true(EVALUATE(0, &value, { DW_OP_lit1 }, { DW_OP_lit2 }, { DW_OP_lit7 }, { DW_OP_rot }, { DW_OP_drop },
                             { DW_OP_minus }));
        assert_int_equal(value, 6);

        assert_false(EVALUATE(0, &value, { DW_OP_bregx, REGISTER_SP, 9 }, { DW_OP_deref }));
        assert_false(EVALUATE(0, &value, { DW_OP_lit1 }, { DW_OP_lit0 }, { DW_OP_div }));
        assert_false(EVALUATE(0, &value, { DW_OP_lit1 }, { DW_OP_plus }));
        assert_false(EVALUATE(0, &value, { DW_OP_skip, -3 }));
}

static void test_a_large_perf_map_keeps_its_latest_entries(void **state) {
        _cleanup_(array_cleanup) Bytes text = {};
        const unsigned n = 450000;
        char line[64], name[NAME_MAX_BYTES];

        for (unsigned i = 0; i < n; i++)
                array_append(&text, line, (size_t) sprintf(line, "%x 10 f%u\n", 16 * i, i));
        array_append(&text, line, (size_t) sprintf(line, "%x 4 patch\n", 16 * (n - 1) + 4));

        PerfMap *map = perf_map_new(memory_file(text.items, text.n));
        assert_true(perf_map_update(map));
        assert_false(perf_map_update(map));
        assert_false(perf_map_find(map, 0, name));
        assert_false(perf_map_find(map, 16 * n, name));
        for (unsigned i = 0; i < 16; i++) {
                assert_true(perf_map_find(map, 16 * (n - 1) + i, name));
                assert_string_equal(name, i / 4 == 1 ? "patch" : "f449999");
        }
        perf_map_free(map);
}

static void test_a_hole_in_a_files_mappings_is_that_file(void **state) {
        char maps[] = "00400000-00600000 r--p 00000000 08:01 7 /bin/db\n"
                      "00600000-00800000 r-xp 00000000 00:0f 9 /anon_hugepage (deleted)\n"
                      "00800000-00801000 r--p 00400000 08:01 7 /bin/db\n"
                      "7f000000-7f001000 rwxp 00000000 00:00 0 \n"
                      "7f001000-7f002000 r-xp 00000000 08:01 8 /lib/one.so\n";
        MapsCursor cursor = { maps };
        MapEvent event;

        assert_true(procfs_next_mapping(&cursor, &event));
        assert_string_equal(event.path, "/bin/db");
        assert_int_equal(event.offset, 0x200000);
        assert_true(procfs_next_mapping(&cursor, &event));
        assert_int_equal(event.inode, 0);
        assert_true(procfs_next_mapping(&cursor, &event));
        assert_string_equal(event.path, "/lib/one.so");
        assert_false(procfs_next_mapping(&cursor, &event));
}

static void test_a_descriptor_that_is_gone_does_not_cost_the_next(void **state) {
        _cleanup_close_ int file = memory_file("", 0);
        int pair[2];

        assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
        assert_int_equal(descriptor_send(pair[0], 1, file), 0);
        assert_int_equal(descriptor_send(pair[0], 3, file), 0);
        assert_int_equal(descriptor_receive(pair[1], 2), -EBADF);
        assert_int_equal(close(descriptor_receive(pair[1], 3)), 0);
        close(pair[0]);
        close(pair[1]);
}

static int enter_folder(void **state) {
        *state = string_copy("/tmp/cpuprof-unit-XXXXXX");
        return mkdtemp(*state) ? chdir(*state) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position) {
        return remove(path);
}

static int remove_folder(void **state) {
        _cleanup_free_ char *folder = *state;

        return chdir("/") ?: nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void make_file(const char *folder, const char *name, off_t size) {
        _cleanup_free_ char *path = string_format("%s/%s", folder, name);

        mkdir(folder, 0755);
        _cleanup_close_ int fd = open(path, O_CREAT | O_WRONLY, 0644);
        assert_int_equal(ftruncate(fd, size), 0);
}

static int64_t reader_of(int root_fd, const char *path) {
        _cleanup_(found_deinit) Found found = FOUND_NONE;
        int r = path_find(root_fd, path, true, &found);

        return r < 0 ? r : (int64_t) found.reader;
}

static void test_a_path_stays_in_its_root_and_knows_its_readers(void **state) {
        _cleanup_free_ char *outside = string_format("%s/outside", (char *) *state);

        umask(022);
        make_file(".", "outside", 1);
        make_file("root", "inside", 1);
        make_file("root/closed", "file", 1);
        assert_int_equal(chmod("root/closed", 0700) | symlink("/../../inside", "root/up") |
                                 symlink(outside, "root/out") | symlink("closed/file", "root/in") |
                                 symlink("loop", "root/loop") | mkfifo("root/fifo", 0644),
                         0);

        _cleanup_close_ int root = open("root", O_PATH);
        assert_int_equal(reader_of(root, "/up"), READER_ANY);
        assert_int_equal(reader_of(root, "/in"), getuid());
        assert_int_equal(reader_of(root, "/out"), -ENOENT);
        assert_int_equal(reader_of(root, "../outside"), -ENOENT);
        assert_int_equal(reader_of(root, "/loop"), -ELOOP);
        assert_int_equal(reader_of(root, "/fifo"), -EINVAL);
}

static void test_the_cache_of_downloads_is_bounded(void **state) {
        const char *const ids[] = { "aa", "bb", "cc" };
        size_t n_left = 0;

        for (size_t i = 0; i < ELEMENTSOF(ids); i++)
                make_file(ids[i], "debuginfo", 10 * MIB);
        fetch_prune_cache(25 * MIB);
        for (size_t i = 0; i < ELEMENTSOF(ids); i++)
                n_left += access(ids[i], F_OK) == 0;
        assert_int_equal(n_left, 2);
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_the_expression_of_a_plt),
                cmocka_unit_test(test_expressions_stay_within_bounds),
                cmocka_unit_test(test_a_large_perf_map_keeps_its_latest_entries),
                cmocka_unit_test(test_a_hole_in_a_files_mappings_is_that_file),
                cmocka_unit_test(test_a_descriptor_that_is_gone_does_not_cost_the_next),
                cmocka_unit_test_setup_teardown(test_a_path_stays_in_its_root_and_knows_its_readers, enter_folder,
                                                remove_folder),
                cmocka_unit_test_setup_teardown(test_the_cache_of_downloads_is_bounded, enter_folder, remove_folder),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
