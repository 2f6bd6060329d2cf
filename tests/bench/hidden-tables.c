/* hidden-tables INTERVAL_USEC COMMAND...: stops the command's first thread at that interval, or with 0 after every
 * instruction, and unwinds each stack with all tables and then without some. Prints how the results compare, as JSON.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "daemon/resolver/unwind/call-site.h"
#include "daemon/resolver/unwind/unwind.h"
#include "proto/base/clock.h"
#include "tests/fuzz/without-tables.h"

#ifdef __x86_64__

#define RED_ZONE_BYTES 128

enum {
        HIDE_ALL,
        HIDE_PROGRAM,
        HIDE_LIBRARIES,
        HIDE_CODE,
        HIDE_MAX
};

typedef ARRAY(Region) Regions;

typedef struct Tally {
        unsigned whole, cut, wrong;
        uint64_t cpu_ns;
} Tally;

typedef struct Bench {
        pid_t pid;
        ChildStatus status;
        Table binaries; /* a file with its tables has an even ID, and without them the next */
        Table ids;      /* inode → FileId */
        Regions regions;
        uint64_t stack_end;
        Trace truth, trace;
        Tally tallies[HIDE_MAX];
        struct record_user_stack stack;
        uint8_t bytes[RECORD_STACK_MAX_BYTES];
} Bench;

static Binary *binary_add(Bench *bench, FileId id, int fd) {
        struct stat file;

        if (fstat(fd, &file) < 0)
                abort();

        AttachCommand command = { .size = (uint64_t) file.st_size, .mtime_ns = timespec_ns(file.st_mtim), .file = id };
        return *(Binary **) table_put(&bench->binaries, &id) = binary_new(&command, fd, &bench->status);
}

static FileId file_find(Bench *bench, uint64_t inode, const char *path) {
        FileId *id = table_put(&bench->ids, &inode);

        if (!*id) {
                *id = 2 * (FileId) bench->ids.n;

                Binary *binary = binary_add(bench, *id, open(path, O_RDONLY | O_CLOEXEC));
                if (!binary_load(binary))
                        abort();
                binary_add(bench, *id + 1, file_without_tables(binary->image));
        }
        return *id;
}

static void read_mappings(Bench *bench) {
        _cleanup_free_ char *name = string_format("/proc/%d/maps", bench->pid);
        FILE *maps = fopen(name, "re");
        char line[4096], access[5];

        bench->regions.n = 0;
        while (fgets(line, sizeof(line), maps)) {
                char path[sizeof(line)] = "";
                Region region = {};
                uint64_t inode;

                if (sscanf(line, "%lx-%lx %4s %lx %*s %lu %4095s", &region.start, &region.end, access, &region.offset,
                           &inode, path) < 5)
                        abort();
                if (strcmp(path, "[stack]") == 0)
                        bench->stack_end = region.end;
                if (access[2] == 'x' && inode) {
                        region.file = file_find(bench, inode, path);
                        array_push(&bench->regions, region);
                }
        }
        fclose(maps);
}

static bool copy_stack(Bench *bench) {
        struct user_regs_struct r;

        if (ptrace(PTRACE_GETREGS, bench->pid, NULL, &r) < 0)
                return false;

        uint64_t start = (r.rsp - RED_ZONE_BYTES) & ~7ULL, size = bench->stack_end - start;
        bench->stack = (struct record_user_stack){
                { r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14,
                  r.r15, r.rip },
                { { start, size } },
                USER_STACK_MAIN,
        };
        return size <= sizeof(bench->bytes) && process_vm_readv(bench->pid, &(struct iovec){ bench->bytes, size }, 1,
                                                                &(struct iovec){ (void *) start, size }, 1, 0) > 0;
}

static void unwind_with(Bench *bench, const Regions *regions, Trace *trace) {
        Machine machine;

        machine_init(&machine, &bench->stack, sizeof(bench->stack) + sizeof(bench->bytes));
        trace->text.n = 0;
        unwind(&(AddressSpace){ regions->items, regions->n, &bench->binaries }, &machine, trace);

        size_t n = EXCHANGE(trace->n_frames, 0);
        for (size_t i = 0; i < n; i++)
                if (trace->frames[i].kind != FRAME_INTERPRETED)
                        trace->frames[trace->n_frames++] = trace->frames[i];
}

static Walk walk_at(Bench *bench, const StackFrame *frame, Machine *machine) {
        const Region *region = &bench->regions.items[frame->region];

        machine->registers[REGISTER_PC] = frame->value + 1;
        return (Walk){ .machine = machine, .region = region, .binary = binaries_find(&bench->binaries, region->file) };
}

/* Makes generated code of the innermost function that was called through a pointer, unless it is on the stack twice. */
static bool hide_code(Bench *bench, Regions *regions) {
        const StackFrame *frames = bench->truth.frames, *end = frames + bench->truth.n_frames, *frame = frames;
        size_t n_within = 0;
        Machine machine;
        uint64_t address;
        Extent function;

        for (Walk walk; frame + 1 < end; frame++)
                if (walk = walk_at(bench, frame + 1, &machine), call_site_find(&walk).kind == CALL_INDIRECT)
                        break;

        Walk walk = walk_at(bench, frame, &machine);
        if (frame + 1 == end || !walk_code_address(&walk, &address) ||
            !cfi_find_function(binary_cfi(walk.binary), address - 1, &function))
                return false;

        Region before = *walk.region, after = before, hidden = { frame->value - (address - 1 - function.address) };
        before.end = hidden.start;
        after.start = hidden.end = hidden.start + function.size;
        after.offset = region_offset(&before, after.start);
        regions->n = frame->region;
        array_append(regions, ((Region[]){ before, hidden, after }), 3);
        array_append(regions, walk.region + 1, bench->regions.n - frame->region - 1);

        for (frame = frames; frame < end; frame++)
                n_within += frame->value - hidden.start < function.size;
        return n_within == 1;
}

static void trace_print(const Bench *bench, const Trace *trace) {
        for (size_t i = 0; i < trace->n_frames; i++)
                ARRAY_FOREACH(region, &bench->regions)
                        if (trace->frames[i].value - region->start < region->end - region->start)
                                fprintf(stderr, " %s%u:%lx", trace->frames[i].inferred ? "?" : "", region->file / 2,
                                        region_offset(region, trace->frames[i].value));
        fputc('\n', stderr);
}

/* A cut stack is wrong too, unless all that it has is true. */
static void compare(Bench *bench, int hide) {
        const Trace *truth = &bench->truth, *trace = &bench->trace;
        bool is_wrong = trace->answer.cut ? trace->n_frames > truth->n_frames : trace->n_frames != truth->n_frames;
        Tally *tally = &bench->tallies[hide];

        for (size_t i = 0; i < trace->n_frames && !is_wrong; i++)
                is_wrong = trace->frames[i].value != truth->frames[i].value;
        ++*(is_wrong ? &tally->wrong : trace->answer.cut ? &tally->cut : &tally->whole);

        if (is_wrong && tally->wrong <= 3) {
                fprintf(stderr, "wrong (%d), as FILE:OFFSET; the true stack follows\n", hide);
                trace_print(bench, trace);
                trace_print(bench, truth);
        }
}

static void sample(Bench *bench) {
        read_mappings(bench);
        if (!copy_stack(bench))
                return;

        unwind_with(bench, &bench->regions, &bench->truth);
        if (bench->truth.answer.cut)
                return;
        for (size_t i = 0; i < bench->truth.n_frames; i++)
                if (bench->truth.frames[i].inferred || bench->truth.frames[i].kind != FRAME_NATIVE)
                        return;

        for (int hide = 0; hide < HIDE_MAX; hide++) {
                _cleanup_(array_cleanup) Regions regions = {};

                array_append(&regions, bench->regions.items, bench->regions.n);
                for (size_t i = 0; i < regions.n; i++)
                        regions.items[i].file += hide == HIDE_ALL || hide == (i == 0 ? HIDE_PROGRAM : HIDE_LIBRARIES);
                if (hide == HIDE_CODE && !hide_code(bench, &regions))
                        continue;

                uint64_t start_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
                unwind_with(bench, &regions, &bench->trace);
                bench->tallies[hide].cpu_ns += clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
                compare(bench, hide);
        }
}

/* The event sends a signal whenever the thread has used that much CPU time, however busy the machine. */
static void start_timer(pid_t pid, unsigned interval_usec) {
        struct perf_event_attr attr = { PERF_TYPE_SOFTWARE, sizeof(attr), PERF_COUNT_SW_TASK_CLOCK,
                                        .sample_period = interval_usec * NS_PER_USEC };
        int fd = (int) syscall(SYS_perf_event_open, &attr, pid, -1, -1, PERF_FLAG_FD_CLOEXEC);

        if (fd < 0 || fcntl(fd, F_SETSIG, SIGTRAP) < 0 || fcntl(fd, F_SETOWN, pid) < 0 ||
            fcntl(fd, F_SETFL, O_ASYNC) < 0)
                err(EXIT_FAILURE, "cannot start a timer");
}

static void follow(Bench *bench, unsigned interval_usec) {
        int status = waitpid(bench->pid, NULL, 0) < 0;

        if (interval_usec)
                start_timer(bench->pid, interval_usec);
        for (long signal = 0; ptrace(interval_usec ? PTRACE_CONT : PTRACE_SINGLESTEP, bench->pid, NULL, signal) == 0 &&
                              waitpid(bench->pid, &status, 0) > 0 && WIFSTOPPED(status);) {
                signal = WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
                sample(bench);
        }
        if (status != 0)
                errx(EXIT_FAILURE, "the command has failed");
}

int main(int argc, char **argv) {
        static const char *const names[HIDE_MAX] = { "all", "program", "libraries", "code" };
        static Bench bench;

        if (argc < 3)
                return EXIT_FAILURE;

        bench.binaries = TABLE_INIT(FileId, Binary *);
        bench.ids = TABLE_INIT(uint64_t, FileId);
        if ((bench.pid = fork()) == 0) {
                dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDOUT_FILENO);
                ptrace(PTRACE_TRACEME, 0, NULL, NULL);
                execvp(argv[2], argv + 2);
                _exit(EXIT_FAILURE);
        }
        follow(&bench, (unsigned) strtoul(argv[1], NULL, 10));

        for (int hide = 0; hide < HIDE_MAX; hide++)
                printf("%s\"%s\": {\"whole\": %u, \"cut\": %u, \"wrong\": %u, \"cpu_ns\": %lu}", hide ? ", " : "{",
                       names[hide], bench.tallies[hide].whole, bench.tallies[hide].cut, bench.tallies[hide].wrong,
                       bench.tallies[hide].cpu_ns);
        puts("}");
        return 0;
}

#else

int main(void) {
        fputs("frames are inferred only on x86-64\n", stderr);
        return EXIT_FAILURE;
}

#endif
