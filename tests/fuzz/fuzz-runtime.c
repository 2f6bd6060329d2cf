/* Every runtime's reader, over damaged memory. Made-up bytes would never get past a reader's first checks, so this
 * starts each runtime, takes real samples of it with the daemon's collector, and stops it. An input is then a choice of
 * sample, and a list of words to change in the sample and in the memory that is read for it. It needs root; and as the
 * processes differ from run to run, a crash is known by its trace, and may not come again from its input. */
#include <assert.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "daemon/broker/procfs.h"
#include "daemon/collect/collector.h"
#include "daemon/resolver/runtimes/attachments.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#define FREQUENCY 999
/* The last of them are kept: by then BPF has its hint, and code has been compiled. */
#define SAMPLES_TAKEN 1500
#define SAMPLES_KEPT 256
#define SAMPLES_PER_INPUT 4
#define CHANGES_MAX 128
#define PROGRAMS "tests/programs/runtimes/"

static char *const commands[][6] = {
        { "java", "-XX:-UsePerfData", PROGRAMS "Compile.java", "-XDshould-stop.ifNoError=FLOW", PROGRAMS "Chain.java" },
        { "node", PROGRAMS "chain.js" },
        { "ruby", PROGRAMS "chain.rb" },
        { "php", PROGRAMS "chain.php" },
        { "perl", PROGRAMS "chain.pl" },
};

typedef struct Subject {
        pid_t pid;
        int memory_fd;
        ARRAY(Region) regions;
        Bytes samples[SAMPLES_KEPT];
        size_t n_samples;
} Subject;

typedef struct Change {
        uint16_t block; /* 0 is the sample; the others count as they are first read */
        uint16_t offset;
        uint32_t kind;
        uint64_t value;
} Change;

static Subject subjects[ELEMENTSOF(commands)], *subject;
static Table binaries;
static Change changes[CHANGES_MAX];
static size_t n_changes, n_blocks;

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);
__typeof__(resolver_new) __real_resolver_new, __wrap_resolver_new;
__typeof__(resolver_submit) __real_resolver_submit, __wrap_resolver_submit;

int __wrap_resolver_new(sd_event *event, const Config *config, const char *unused, const ResolverHooks *hooks,
                        Resolver **ret_resolver, Error *error) {
        _cleanup_free_ char *self = realpath("/proc/self/exe", NULL);
        _cleanup_free_ char *bin_dir = string_format("%s/../../daemon", dirname(self));

        return __real_resolver_new(event, config, bin_dir, hooks, ret_resolver, error);
}

int __wrap_resolver_submit(Resolver *resolver, Space *space, const struct record_task *task, uint64_t time_ns,
                           const struct record_user_stack *stack, size_t size_bytes) {
        if (subject && task->pid == (uint32_t) subject->pid) {
                Bytes *kept = &subject->samples[subject->n_samples++ % SAMPLES_KEPT];

                kept->n = 0;
                array_append(kept, stack, size_bytes);
        }
        return __real_resolver_submit(resolver, space, task, time_ns, stack, size_bytes);
}

static void subject_add_region(const MapEvent *mapping) {
        static ChildStatus status;
        Region region = { mapping->start, mapping->start + mapping->size_bytes, mapping->offset };
        int fd = mapping->inode ? open(mapping->path, O_RDONLY | O_CLOEXEC) : -1;
        struct stat file;

        if (fd >= 0 && fstat(fd, &file) == 0) {
                region.file = (FileId) binaries.n + 1;
                *(Binary **) table_put(&binaries, &region.file) = binary_new(
                        &(AttachCommand){ 0, (uint64_t) file.st_size, timespec_ns(file.st_mtim), region.file }, fd,
                        &status);
        }
        array_push(&subject->regions, region);
}

static void subject_record(sd_event *event, char *const command[]) {
        _cleanup_(procfs_process_deinit) ProcfsProcess process = {};
        MapEvent mapping;

        subject->pid = fork();
        if (subject->pid == 0) {
                prctl(PR_SET_PDEATHSIG, SIGKILL);
                _exit(execvp(command[0], command));
        }
        while (subject->n_samples < SAMPLES_TAKEN) {
                assert(waitpid(subject->pid, NULL, WNOHANG) == 0);
                sd_event_run(event, UINT64_MAX);
        }
        kill(subject->pid, SIGSTOP);

        _cleanup_close_ int dir_fd = procfs_open(subject->pid);
        subject->memory_fd = openat(dir_fd, "mem", O_RDONLY | O_CLOEXEC);
        procfs_read(subject->pid, 0, &process);
        for (MapsCursor cursor = { process.maps }; procfs_next_mapping(&cursor, &mapping);)
                subject_add_region(&mapping);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
        Config config = { .frequency = FREQUENCY, .window_ns = NS_PER_SEC, .window_bytes = MIB };
        Collector *collector;
        sd_event *event;
        Error error = {};

        if (sd_event_new(&event) < 0 || collector_new(event, &config, &collector, &error) < 0 ||
            collector_set_frequency(collector, FREQUENCY, &error) < 0) {
                fprintf(stderr, "cannot take samples: %s\n", error.message);
                _exit(EXIT_FAILURE);
        }
        binaries = TABLE_INIT(FileId, Binary *);
        for (subject = subjects; subject < subjects + ELEMENTSOF(subjects); subject++)
                subject_record(event, commands[subject - subjects]);
        subject = NULL;
        collector_free(collector);
        sd_event_unref(event);
        return 0;
}

/* A word is replaced, moved a little, or made a copy of another nearby, as a pointer into the wrong object is. */
static void changes_apply(size_t block, void *bytes, size_t size) {
        for (const Change *change = changes; change < changes + n_changes; change++) {
                size_t width = (size_t) 1 << change->kind % 4, n_words = size / width;
                char *word = (char *) bytes + change->offset % n_words * width;
                uint64_t value = change->value;

                if (change->block != block)
                        continue;
                if (change->kind / 4 % 3 == 1)
                        value = cursor_peek(cursor_make(word, width), 0, width) + (uint64_t) sign_extend(value, 8);
                else if (change->kind / 4 % 3 == 2)
                        value = cursor_peek(cursor_make(bytes, size), value % n_words * width, width);
                memcpy(word, &value, width);
        }
}

static void source_claim(MemorySource *source, MemoryClaim *claim) {
        source->answer.outcome = MEMORY_GRANTED;
}

static void source_read(MemorySource *source, MemoryRequest *request) {
        MemoryAnswer *answer = &source->answer;

        answer->readable = 0;
        for (size_t i = 0; i < request->n_blocks; i++)
                if (pread(subject->memory_fd, answer->blocks[i], MEMORY_BLOCK_BYTES, (off_t) request->blocks[i]) > 0) {
                        answer->readable |= UINT64_C(1) << i;
                        changes_apply(++n_blocks, answer->blocks[i], MEMORY_BLOCK_BYTES);
                }
}

static void trace_check(const Trace *trace) {
        Cursor text = cursor_make(trace->text.items, trace->text.n);

        assert(trace->n_frames <= STACK_FRAMES_MAX && trace->text.n <= STACK_TEXT_MAX_BYTES);
        for (const StackFrame *frame = trace->frames; frame < trace->frames + trace->n_frames; frame++)
                assert(frame->kind != FRAME_INTERPRETED || frame->unnamed ||
                       (cursor_string_at(text, frame->name) && cursor_string_at(text, frame->qualified) &&
                        cursor_string_at(text, frame->file)));
}

/* Several samples, as the later meet what the reader has kept from the earlier. */
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
        static Attachments attachments = { .source = { source_claim, source_read } };
        static Trace trace;
        Cursor input = cursor_make(bytes, size);

        subject = &subjects[cursor_unsigned(&input, 1) % ELEMENTSOF(subjects)];
        uint64_t first = cursor_unsigned(&input, 1);
        for (n_changes = n_blocks = 0; n_changes < CHANGES_MAX && input.left > 0; n_changes++) {
                Change *change = &changes[n_changes];

                change->kind = (uint32_t) cursor_unsigned(&input, 1);
                change->block = (uint16_t) cursor_unsigned(&input, change->kind & 0x80 ? 2 : 1) % 1024;
                change->offset = (uint16_t) cursor_unsigned(&input, 2);
                change->value = cursor_unsigned(&input, (size_t) 1 << change->kind % 4);
        }

        attachments.by_id = TABLE_INIT(uint64_t, void *);
        for (size_t i = 0; i < SAMPLES_PER_INPUT; i++) {
                const Bytes *sample = &subject->samples[(first + i) % SAMPLES_KEPT];
                _cleanup_free_ void *record = memory_copy(sample->items, sample->n);
                Machine machine;

                changes_apply(0, record, sample->n);
                trace.text.n = 0;
                if (!machine_init(&machine, record, sample->n))
                        continue;
                attachments_unwind(&attachments, &(StackCommand){ .time_ns = clock_now_ns(CLOCK_BOOTTIME) },
                                   &(AddressSpace){ subject->regions.items, subject->regions.n, &binaries }, &machine,
                                   &trace);
                trace_check(&trace);
        }
        attachments_forget(&attachments, 0);
        table_deinit(&attachments.by_id);
        return 0;
}
