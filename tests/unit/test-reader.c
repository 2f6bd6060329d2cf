/* Whose memory the daemon reads. The test asks as the resolver would, and the processes are other runs of this program,
 * which passes for a runtime as it holds the signatures. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "bpf/runtimes/signatures.h"
#include "daemon/broker/procfs.h"
#include "daemon/broker/state.h"

#define ALICE 60901
#define BOB 60902
#define SUBJECTS_MAX 8
/* Where a subject has its socket, and the program that it runs when told to. */
#define SUBJECT_FD 100
#define NEXT_PROGRAM_FD 101
#define HANGING_ADDRESS 0x7000

typedef struct Addresses {
        uint64_t signature, writable_signature, secret;
} Addresses;

typedef struct Subject {
        pid_t pid;
        int fd;
        Addresses addresses;
        struct record_task task;
        Space *space;
} Subject;

typedef struct Fixture {
        sd_event *event;
        Resolver *resolver;
        Subject subjects[SUBJECTS_MAX];
        size_t n_subjects;
        uint64_t token;
        MemoryAnswer answer;
} Fixture;

static int hang_pipe[2];

ssize_t __real_pread64(int fd, void *bytes, size_t size, off_t offset);
ssize_t __wrap_pread64(int fd, void *bytes, size_t size, off_t offset);

/* As a page on a file system that hangs until the pipe is closed. */
ssize_t __wrap_pread64(int fd, void *bytes, size_t size, off_t offset) {
        if (offset == HANGING_ADDRESS && read(hang_pipe[0], bytes, 1) != 0)
                abort();
        return __real_pread64(fd, bytes, size, offset);
}

static int subject_main(void) {
        static _Alignas(MEMORY_BLOCK_BYTES) char secret[] = "secret", copy[64];
        const char *signature = runtime_signatures[RUNTIME_PERL];
        Addresses addresses = { (uintptr_t) signature, (uintptr_t) strcpy(copy, signature), (uintptr_t) secret };
        char command;

        while (write(SUBJECT_FD, &addresses, sizeof(addresses)) > 0 && read(SUBJECT_FD, &command, 1) > 0)
                if (command == 'x')
                        fexecve(NEXT_PROGRAM_FD, (char *[]){ "subject", "--subject", NULL }, environ);
                else
                        prctl(PR_SET_DUMPABLE, 0);
        _exit(0);
}

/* A copy of this program, which has no name. */
static int program_copy(uid_t owner, mode_t mode) {
        _cleanup_close_ int self = open("/proc/self/exe", O_RDONLY), copy = open("/var/tmp", O_TMPFILE | O_RDWR, 0700);
        _cleanup_free_ char *path = string_format("/proc/self/fd/%d", copy);

        while (sendfile(copy, self, NULL, MIB) > 0)
                continue;
        assert_true(fchown(copy, owner, owner) == 0 && fchmod(copy, mode) == 0);
        return open(path, O_RDONLY | O_CLOEXEC);
}

static void subject_tell(Subject *subject, const char *command) {
        assert_int_equal(write(subject->fd, command, strlen(command)), strlen(command));
        assert_int_equal(read(subject->fd, &subject->addresses, sizeof(Addresses)), sizeof(Addresses));
}

static void subject_kill(Subject *subject) {
        if (subject->pid && kill(subject->pid, SIGKILL) == 0)
                waitpid(EXCHANGE(subject->pid, 0), NULL, 0);
}

/* As the daemon knows it at a sample. */
static void subject_sample(Fixture *fixture, Subject *subject) {
        _cleanup_(procfs_process_deinit) ProcfsProcess process = {};
        MapEvent mapping;

        assert_int_equal(procfs_read(subject->pid, 0, &process), 0);
        subject->task = (struct record_task){ process.start_ns, 0, subject->pid, subject->pid, process.uid };
        subject->space = space_new(fixture->resolver, subject->pid, NULL);
        for (MapsCursor cursor = { process.maps }; procfs_next_mapping(&cursor, &mapping);)
                space_map(subject->space, &mapping);
}

/* With this ID, unless it is 0. */
static Subject *subject_start(Fixture *fixture, uid_t uid, pid_t pid, int next_program_fd) {
        _cleanup_close_ int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
        struct clone_args with_pid = { .exit_signal = SIGCHLD, .set_tid = (uintptr_t) &pid, .set_tid_size = 1 };
        Subject *subject = &fixture->subjects[fixture->n_subjects++];
        int pair[2];

        if (geteuid() != 0)
                skip();
        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair), 0);
        pid = pid ? (pid_t) syscall(SYS_clone3, &with_pid, sizeof(with_pid)) : fork();
        if (pid == 0) {
                dup2(pair[1], SUBJECT_FD);
                dup2(next_program_fd < 0 ? self : next_program_fd, NEXT_PROGRAM_FD);
                if (syscall(SYS_setresgid, uid, uid, uid) == 0 && syscall(SYS_setresuid, uid, uid, uid) == 0)
                        fexecve(self, (char *[]){ "subject", "--subject", NULL }, environ);
                _exit(1);
        }
        close(pair[1]);
        assert_true(pid > 0);
        *subject = (Subject){ pid, pair[0] };
        subject_tell(subject, "");
        subject_sample(fixture, subject);
        return subject;
}

static MemoryOutcome await_answer(Fixture *fixture) {
        Reader *reader = &fixture->resolver->reader;

        while (recv(reader->child_fd, &fixture->answer, sizeof(fixture->answer), MSG_DONTWAIT) < 0) {
                reader_watch(reader);
                sd_event_run(fixture->event, 1000);
        }
        assert_int_equal(fixture->answer.token, fixture->token);
        return (MemoryOutcome) fixture->answer.outcome;
}

static MemoryOutcome claim(Fixture *fixture, Subject *subject, uint32_t runtime, uint64_t signature) {
        reader_admit(fixture->resolver, subject->space, &subject->task,
                     &(MemoryClaim){ ++fixture->token, signature, runtime });
        return await_answer(fixture);
}

static MemoryOutcome request(Fixture *fixture, const Subject *subject, uid_t owner, uint64_t address) {
        MemoryRequest one = { ++fixture->token, subject->space->id, owner, 1, { address } };

        assert_int_equal(send(fixture->resolver->reader.child_fd, &one, sizeof(one), 0), sizeof(one));
        return await_answer(fixture);
}

/* It asks again if the machine was so busy that a read was taken to hang. */
static bool can_read(Fixture *fixture, Subject *subject, uid_t owner) {
        MemoryOutcome outcome = claim(fixture, subject, RUNTIME_PERL, subject->addresses.signature);

        assert_int_equal(outcome, MEMORY_GRANTED);
        do
                outcome = request(fixture, subject, owner, subject->addresses.secret);
        while (outcome == MEMORY_REFUSED);
        if (outcome == MEMORY_GRANTED)
                assert_string_equal((char *) fixture->answer.blocks[0], "secret");
        return outcome == MEMORY_GRANTED;
}

static int set_up(void **state) {
        Fixture *fixture = *state = memory_new(Fixture, 1);
        _cleanup_free_ char *self = realpath("/proc/self/exe", NULL);
        _cleanup_free_ char *bin_dir = string_format("%s/../../daemon", dirname(self));
        Error error;

        return sd_event_new(&fixture->event) < 0 ||
               resolver_new(fixture->event, &(Config){}, bin_dir, &(ResolverHooks){}, &fixture->resolver, &error) < 0;
}

static int tear_down(void **state) {
        Fixture *fixture = *state;

        for (Subject *subject = fixture->subjects; subject < fixture->subjects + fixture->n_subjects; subject++)
                if (subject->space) {
                        subject_kill(subject);
                        space_free(subject->space);
                        close(subject->fd);
                }
        resolver_free(fixture->resolver);
        sd_event_unref(fixture->event);
        free(fixture);
        return 0;
}

static void test_memory_is_read_for_its_owner_until_it_has_gone(void **state) {
        Fixture *fixture = *state;
        Subject *subject = subject_start(fixture, ALICE, 0, -1);

        assert_false(can_read(fixture, subject, BOB));
        assert_true(can_read(fixture, subject, ALICE));
        assert_false(can_read(fixture, subject, BOB));
        assert_true(can_read(fixture, subject, 0));
        subject_kill(subject);
        assert_false(can_read(fixture, subject, 0));
}

static void test_a_process_must_map_a_runtime(void **state) {
        Fixture *fixture = *state;
        Subject *unclaimed = subject_start(fixture, ALICE, 0, -1), *elsewhere = subject_start(fixture, ALICE, 0, -1),
                *planted = subject_start(fixture, ALICE, 0, -1);

        assert_int_equal(claim(fixture, unclaimed, RUNTIME_NONE, unclaimed->addresses.signature), MEMORY_GONE);
        assert_int_equal(claim(fixture, unclaimed, RUNTIME_COUNT, unclaimed->addresses.signature), MEMORY_GONE);
        assert_int_equal(request(fixture, unclaimed, 0, unclaimed->addresses.secret), MEMORY_REFUSED);

        claim(fixture, elsewhere, RUNTIME_PERL, elsewhere->addresses.signature + 1);
        assert_false(can_read(fixture, elsewhere, 0));
        claim(fixture, planted, RUNTIME_PERL, planted->addresses.writable_signature);
        assert_false(can_read(fixture, planted, 0));
}

static void test_an_undumpable_process_is_read_only_for_root(void **state) {
        Fixture *fixture = *state;
        Subject *unopened = subject_start(fixture, ALICE, 0, -1), *opened = subject_start(fixture, ALICE, 0, -1);

        assert_true(can_read(fixture, opened, ALICE));
        for (Subject *subject = unopened; subject <= opened; subject++) {
                subject_tell(subject, "u");
                assert_false(can_read(fixture, subject, ALICE));
                assert_true(can_read(fixture, subject, 0));
        }
}

/* The addresses are the new program's, and there is no vDSO to go by: only the owner tells it from the old. */
static void test_a_setuid_exec_is_not_read_for_the_user(void **state) {
        Fixture *fixture = *state;
        _cleanup_close_ int program = geteuid() == 0 ? program_copy(BOB, S_ISUID | 0755) : -1;
        Subject *unopened = subject_start(fixture, ALICE, 0, program),
                *opened = subject_start(fixture, ALICE, 0, program);

        assert_true(can_read(fixture, opened, ALICE));
        subject_tell(opened, "x");
        assert_false(can_read(fixture, opened, ALICE));
        assert_false(can_read(fixture, opened, 0));

        space_free(EXCHANGE(unopened->space, space_new(fixture->resolver, unopened->pid, NULL)));
        subject_tell(unopened, "x");
        assert_false(can_read(fixture, unopened, ALICE));
        assert_true(can_read(fixture, unopened, 0));
}

static void test_a_reused_pid_is_not_read(void **state) {
        Fixture *fixture = *state;

        for (int was_opened = 0; was_opened < 2; was_opened++) {
                Subject *old = subject_start(fixture, ALICE, 0, -1);

                assert_true(!was_opened || can_read(fixture, old, ALICE));
                subject_kill(old);
                usleep(2 * 1000 * 1000 / sysconf(_SC_CLK_TCK));

                /* Only the time of its start tells it from the old. */
                Subject *new = subject_start(fixture, ALICE, (pid_t) old->task.pid, -1);
                old->addresses = new->addresses;
                if (!was_opened)
                        space_free(EXCHANGE(old->space, space_new(fixture->resolver, new->pid, NULL)));
                assert_false(can_read(fixture, old, ALICE));
                assert_true(can_read(fixture, new, ALICE));
        }
}

static void test_memory_that_hangs_costs_only_its_user(void **state) {
        Fixture *fixture = *state;
        Subject *first = subject_start(fixture, ALICE, 0, -1), *second = subject_start(fixture, ALICE, 0, -1),
                *third = subject_start(fixture, ALICE, 0, -1), *other = subject_start(fixture, BOB, 0, -1);

        assert_int_equal(pipe2(hang_pipe, O_CLOEXEC), 0);
        for (Subject *subject = first; subject <= second; subject++) {
                assert_true(can_read(fixture, third, ALICE) && can_read(fixture, subject, ALICE));
                assert_int_equal(request(fixture, subject, ALICE, HANGING_ADDRESS), MEMORY_REFUSED);
                assert_int_equal(request(fixture, subject, ALICE, subject->addresses.secret), MEMORY_REFUSED);
        }
        assert_int_equal(request(fixture, third, ALICE, third->addresses.secret), MEMORY_REFUSED);
        assert_true(can_read(fixture, other, BOB));

        close(hang_pipe[1]);
        assert_true(can_read(fixture, first, ALICE) && can_read(fixture, second, ALICE));
        close(hang_pipe[0]);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(int argc, char **argv) {
        const struct CMUnitTest tests[] = {
                TEST(test_memory_is_read_for_its_owner_until_it_has_gone),
                TEST(test_a_process_must_map_a_runtime),
                TEST(test_an_undumpable_process_is_read_only_for_root),
                TEST(test_a_setuid_exec_is_not_read_for_the_user),
                TEST(test_a_reused_pid_is_not_read),
                TEST(test_memory_that_hangs_costs_only_its_user),
        };

        return argc > 1 ? subject_main() : cmocka_run_group_tests(tests, NULL, NULL);
}
