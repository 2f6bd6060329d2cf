/* cpuprof-resolver reads users' files and stacks for the daemon. It holds only caches, so it can always be killed. */
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "daemon/channel/channel.h"
#include "daemon/resolver/allocators/allocators.h"
#include "daemon/resolver/container.h"
#include "daemon/resolver/elf/demangle.h"
#include "daemon/resolver/fetch.h"
#include "daemon/resolver/footprint.h"
#include "daemon/resolver/runtimes/attachments.h"
#include "daemon/resolver/sandbox.h"
#include "proto/base/clock.h"
#include "proto/base/log.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#define ANSWERS_HELD_BYTES (64 * KIB)
#define DATA_MAX_BYTES (512 * MIB)
/* While files are being read, memory is measured this often. */
#define TRIM_NS (4 * NS_PER_MSEC)

typedef ARRAY(Region) Regions;

typedef struct Child {
        Channel channel;
        ChildStatus *status;
        const uint8_t *ring;
        Table binaries; /* FileId → Binary * */
        Table layouts;  /* uint64_t → Regions */
        Attachments attachments;
        Footprint footprint;
        uint64_t trimmed_ns;
        FileId yielding_file; /* its DWARF has had its slice of time since commands were last read */
        Bytes text;
        Trace trace;
} Child;

static void child_forget_file(Child *child, FileId file) {
        attachments_forget_file(&child->attachments, file);
        binary_free(binaries_find(&child->binaries, file));
        table_remove(&child->binaries, &file);
}

static void child_describe(Child *child, CommandType type, FileId file, bool accepted) {
        Binary *binary = binaries_find(&child->binaries, file);
        Description description =
                binary ? binary_describe(binary) : (Description){ .file = file, .failure = REASON_FILE_UNREADABLE };

        description.accepted = accepted;
        channel_put(&child->channel, type, &description, sizeof(description), NULL, 0);
}

static void handle_attach(Child *child, const AttachCommand *command) {
        _cleanup_close_ int fd = descriptor_receive(CHILD_FD_FILES, command->token);

        if (command->role == ROLE_BINARY || (command->role == ROLE_PERF_MAP && fd >= 0)) {
                child_forget_file(child, command->file);
                *(Binary **) table_put(&child->binaries, &command->file) =
                        binary_new(command, command->role == ROLE_BINARY ? TAKE_FD(fd) : -1, child->status);
        }
        if (command->role == ROLE_BINARY || command->role == ROLE_UNWANTED)
                return;

        Binary *binary = binaries_find(&child->binaries, command->file);
        child_describe(child, COMMAND_ATTACH, command->file,
                       binary && binary_attach(binary, command->role, TAKE_FD(fd)));
}

static void handle_layout(Child *child, const uint64_t *layout, size_t n_regions) {
        Regions *regions = table_put(&child->layouts, layout);

        array_deinit(regions);
        if (n_regions > 0)
                array_append(regions, layout + 1, n_regions);
        else
                table_remove(&child->layouts, layout);
}

/* If the caller is folded too, its DWARF may be that of another function, which calls another. */
static void trace_mark_folded(Trace *trace, const AddressSpace *space) {
        bool caller_tells = false;

        for (size_t i = trace->n_frames; i-- > 0;) {
                StackFrame *frame = &trace->frames[i];
                bool is_folded = frame->needs_caller;

                frame->needs_caller = is_folded && caller_tells;
                caller_tells = frame->kind == FRAME_NATIVE && space->regions[frame->region].file && !is_folded;
        }
}

static void handle_stack(Child *child, const Packet *packet) {
        const StackCommand *command = packet->body;
        const Regions *regions = table_get(&child->layouts, &command->layout) ?: &(const Regions){};
        AddressSpace space = { regions->items, regions->n, &child->binaries };
        Trace *trace = &child->trace;
        Machine machine;

        trace->text.n = 0;
        if (packet->type == COMMAND_LOCATE)
                locate_variable(&space, command->position, trace);
        else if (machine_init(&machine, child->ring + command->position, command->size))
                attachments_unwind(&child->attachments, command, &space, &machine, trace);
        else {
                trace->answer = (StackAnswer){ .cut = REASON_STACK_NOT_COPIED };
                trace->n_frames = 0;
        }

        trace_mark_folded(trace, &space);
        trace->answer.n_frames = (uint16_t) trace->n_frames;
        child->text.n = 0;
        array_append(&child->text, trace->frames, trace->n_frames * sizeof(StackFrame));
        array_append(&child->text, trace->text.items, trace->text.n);
        channel_put(&child->channel, packet->type, &trace->answer, sizeof(trace->answer), child->text.items,
                    child->text.n);
}

static void text_add(Bytes *text, const char *first, const char *second, const char *third) {
        const char *parts[] = { first, second, third };
        size_t end = text->n + NAME_MAX_BYTES - 1;

        for (size_t i = 0; i < ELEMENTSOF(parts); i++)
                array_append(text, parts[i], strnlen(parts[i], end - text->n));
        array_push(text, '\0');
}

static void naming_write(const Naming *naming, bool with_lines, Bytes *text) {
        for (size_t i = 0; i < naming->answer.n_frames; i++) {
                const NamedFrame *frame = &naming->frames[i];
                const char *file = with_lines && frame->file ? frame->file : "";
                bool is_last = i + 1 == naming->answer.n_frames;
                bool relative = *file && *file != '/' && frame->directory && !text_after(file, frame->directory);
                uint32_t lines[] = { *file ? frame->line : 0, *file ? frame->start_line : 0 };
                char demangled[NAME_MAX_BYTES];

                const char *name = frame->name ?: "";
                if (!naming->has_inlines && (!is_last || !naming->is_verbatim))
                        name = demangle(name, demangled);

                array_append(text, lines, sizeof(lines));
                text_add(text, name, is_last && naming->suffix ? naming->suffix : "", "");
                text_add(text, frame->qualified && strcmp(frame->qualified, name) != 0 ? frame->qualified : "", "", "");
                text_add(text, relative ? frame->directory : "", relative ? "/" : "", file);
        }
}

/* Many names wait for one index. If each took a slice of time, no stack would be unwound until it was built. */
static void handle_name(Child *child, const Packet *packet) {
        NameCommand command = *(const NameCommand *) packet->body;
        char buffer[NAME_MAX_BYTES];
        Naming naming = { .answer = { .extent.offset = command.value, .n_frames = 1 }, .buffer = buffer };
        Binary *caller = binaries_find(&child->binaries, command.caller_file);
        Binary *binary = binary_at(binaries_find(&child->binaries, command.file), command.value);

        if (command.file == child->yielding_file && command.use_dwarf && command.level > LEVEL_SYMBOL) {
                command.level = LEVEL_SYMBOL;
                naming.answer.again = AGAIN_SOON;
        }
        if (binary)
                binary_name(binary, caller, &command, &naming);
        else
                naming.answer.unnamed = REASON_FILE_UNREADABLE;
        if (naming.answer.again == AGAIN_SOON)
                child->yielding_file = command.file;

        child->text.n = 0;
        naming_write(&naming, command.level >= LEVEL_LINES, &child->text);
        channel_put(&child->channel, packet->type, &naming.answer, sizeof(naming.answer), child->text.items,
                    child->text.n);
}

static void child_handle(Child *child, const Packet *packet) {
        ChildStatus *status = child->status;

        if (packet->type == COMMAND_UNWIND || packet->type == COMMAND_LOCATE)
                handle_stack(child, packet);
        else if (packet->type == COMMAND_NAME)
                handle_name(child, packet);
        else if (packet->type == COMMAND_LAYOUT)
                handle_layout(child, packet->body, (packet->size - sizeof(uint64_t)) / sizeof(Region));
        else if (packet->type == COMMAND_ATTACH)
                handle_attach(child, packet->body);
        else if (packet->type == COMMAND_DESCRIBE)
                child_describe(child, COMMAND_DESCRIBE, *(const FileId *) packet->body, false);
        else if (packet->type == COMMAND_FORGET_PROCESS)
                attachments_forget(&child->attachments, *(const uint64_t *) packet->body);
        else
                child_forget_file(child, *(const FileId *) packet->body);

        bool has_read_files = status->file != 0;
        status->file = 0;
        status->in_dwarf = false;
        status->n_handled++;
        if (has_read_files && clock_now_ns(CLOCK_MONOTONIC) - child->trimmed_ns > TRIM_NS) {
                footprint_trim(&child->footprint, &child->binaries);
                child->trimmed_ns = clock_now_ns(CLOCK_MONOTONIC);
        }
}

static int child_serve(Child *child) {
        Packet packet;
        int r;

        while ((r = channel_read(&child->channel)) >= 0) {
                child->yielding_file = 0;
                while ((r = channel_take(&child->channel, &packet)) > 0) {
                        child_handle(child, &packet);
                        if (child->channel.out.n > ANSWERS_HELD_BYTES)
                                channel_write(&child->channel);
                }
                if (r < 0)
                        break;
                channel_write(&child->channel);
        }
        return r == -EPIPE || r == -ECONNRESET ? 0 : r;
}

static void limits_set(void) {
        struct rlimit limit;

        if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
                setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
        /* AddressSanitizer's shadow counts as data. */
        if (!MEMORY_IS_SANITIZED)
                setrlimit(RLIMIT_DATA, &(struct rlimit){ DATA_MAX_BYTES, DATA_MAX_BYTES });
        /* With a fixed threshold, large blocks always go back to the kernel when they are freed. */
        mallopt(M_MMAP_THRESHOLD, 256 * KIB);
}

static int child_set_up(Child *child, Error *error) {
        child->status = mmap(NULL, SHARED_RING_OFFSET, PROT_READ | PROT_WRITE, MAP_SHARED, CHILD_FD_SHARED, 0);
        child->ring = mmap(NULL, SHARED_RING_BYTES, PROT_READ, MAP_SHARED, CHILD_FD_SHARED, SHARED_RING_OFFSET);
        if (child->status == MAP_FAILED || child->ring == MAP_FAILED)
                return error_set(error, errno, "usage", "this program is only for cpuprofd to start");

        close(CHILD_FD_SHARED);
        closefrom(CHILD_FD_END);
        prctl(PR_SET_NAME, "cpuprof-resolve");
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        /* Only the daemon ends this process. SIGBUS from a truncated file is expected, so no sanitizer is to report it.
         */
        signal(SIGINT, SIG_IGN);
        signal(SIGHUP, SIG_IGN);
        signal(SIGBUS, SIG_DFL);
        limits_set();
        footprint_init(&child->footprint);
        return sandbox_enter(CHILD_FD_COMMANDS, error);
}

static int child_main(void) {
        Child *child = memory_new(Child, 1);
        Error error;

        child->channel.fd = CHILD_FD_COMMANDS;
        child->binaries = TABLE_INIT(FileId, Binary *);
        child->layouts = TABLE_INIT(uint64_t, Regions);
        attachments_init(&child->attachments, &child->channel);

        if (child_set_up(child, &error) < 0) {
                log_error("%s", error.message);
                return EXIT_FAILURE;
        }
        return child_serve(child) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* The sandbox leaves exit handlers nothing to work with. */
int main(int argc, char **argv) {
        if (argc == 2 && strcmp(argv[1], ALLOCATORS_OPTION) == 0) {
                limits_set();
                _exit(allocators_main());
        }
        if (argc == 4 && strcmp(argv[1], CONTAINER_OPTION) == 0)
                _exit(container_main(argv[2], argv[3]));
        _exit(argc == 5 && strcmp(argv[1], FETCH_OPTION) == 0 ? fetch_main(argv[2], argv[3], argv[4]) : child_main());
}
