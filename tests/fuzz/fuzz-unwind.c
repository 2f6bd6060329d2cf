/* The unwinder on arbitrary registers and stack bytes, with the real C library, with and without its tables. A word of
 * input is a byte that says what it points into, and three that say where: else next to none would point at anything.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/resolver/unwind/unwind.h"
#include "proto/base/clock.h"
#include "tests/fuzz/without-tables.h"

#define CODE 0x10000000
#define BARE_CODE 0x18000000
#define GENERATED 0x20000000
#define STACK 0x30000000
#define WORDS_MAX 512

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static Binary *binary_add(Table *binaries, Region *region, int fd) {
        static ChildStatus status;
        struct stat file;

        if (fstat(fd, &file) < 0)
                abort();

        AttachCommand command = { .size = (uint64_t) file.st_size,
                                  .mtime_ns = timespec_ns(file.st_mtim),
                                  .file = region->file };
        region->end = region->start + command.size;
        return *(Binary **) table_put(binaries, &command.file) = binary_new(&command, fd, &status);
}

static const AddressSpace *space_with_libc(void) {
        static Region regions[] = { { CODE, .file = 1 }, { BARE_CODE, .file = 2 }, { GENERATED, GENERATED + 0x1000 } };
        static Table binaries;
        static const AddressSpace space = { regions, ELEMENTSOF(regions), &binaries };
        Dl_info info;

        if (binaries.n > 0)
                return &space;

        int fd = dladdr(dlsym(RTLD_NEXT, "gnu_get_libc_version"), &info) ? open(info.dli_fname, O_RDONLY) : -1;
        binaries = TABLE_INIT(FileId, Binary *);

        Binary *libc = binary_add(&binaries, &regions[0], fd);
        if (!binary_load(libc))
                abort();
        binary_add(&binaries, &regions[1], file_without_tables(libc->image));
        return &space;
}

static uint64_t word_read(Cursor *input) {
        uint64_t kind = cursor_unsigned(input, 1), where = cursor_unsigned(input, 3);
        const uint64_t words[] = {
                CODE + where % (2 * MIB),     GENERATED + where % 0x1000, STACK + where % WORDS_MAX * 8, where, -where,
                BARE_CODE + where % (2 * MIB)
        };

        return words[kind % ELEMENTSOF(words)];
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
        static Trace trace;
        struct {
                struct record_user_stack head;
                uint64_t words[WORDS_MAX];
        } stack = {};
        Cursor input = cursor_make(bytes, size);
        Machine machine;

        stack.head.flags = cursor_unsigned(&input, 1);
        stack.head.n_chain = cursor_unsigned(&input, 1) % 8;
        for (size_t i = 0; i < ELEMENTSOF(stack.head.ranges); i++) {
                stack.head.ranges[i].address = STACK + i * 2048;
                stack.head.ranges[i].size_bytes = 8 * cursor_unsigned(&input, 1);
        }
        for (size_t i = REGISTER_COUNT; i-- > 0;)
                stack.head.registers[i] = word_read(&input);
        for (size_t i = 0; i < WORDS_MAX && input.left > 0; i++)
                stack.words[i] = word_read(&input);

        if (machine_init(&machine, &stack, sizeof(stack))) {
                unwind(space_with_libc(), &machine, &trace);
                if (trace.n_frames < 1 || trace.n_frames > STACK_FRAMES_MAX || trace.answer.cut >= REASON_MAX)
                        abort();
        }
        return 0;
}
