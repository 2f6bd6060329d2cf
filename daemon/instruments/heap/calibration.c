#include "daemon/instruments/heap/calibration.h"

#include <fcntl.h>
#include <link.h>

#include "proto/base/clock.h"
#include "proto/base/macro.h"

#define N_CALLS 100

#if defined(__x86_64__)
#define NOP_BYTES 1
#else
#define NOP_BYTES 4
#endif

/* As in allocators, the kernel emulates the two entries, and single-steps the return. */
__attribute__((visibility("hidden"))) void calibration_target(void);
__asm__(".pushsection .text\n.balign 16\n.type calibration_target, %function\ncalibration_target:\n"
        "nop\nnop\nret\n.popsection");

/* The program comes first. */
static int take_offset(struct dl_phdr_info *program, size_t size, void *ret_offset) {
        uint64_t address = (uintptr_t) calibration_target - program->dlpi_addr;

        for (const ElfW(Phdr) *segment = program->dlpi_phdr; segment < program->dlpi_phdr + program->dlpi_phnum;
             segment++)
                if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
                        *(uint64_t *) ret_offset = address - segment->p_vaddr + segment->p_offset;
        return 1;
}

uint64_t calibration_measure_ns(UprobeProgram program) {
        _cleanup_close_ int fd = open("/proc/self/exe", O_PATH | O_CLOEXEC);
        _cleanup_(uprobes_remove_later) Uprobes uprobes = {};
        uint64_t offset = 0;

        dl_iterate_phdr(take_offset, &offset);
        if (uprobes_place(&uprobes, program, fd, getpid(),
                          (uint64_t[]){ offset, offset + NOP_BYTES, offset + 2 * NOP_BYTES }, (uint64_t[3]){}, 3) < 0)
                return 0;
        calibration_target();

        uint64_t start_ns = clock_now_ns(CLOCK_THREAD_CPUTIME_ID);
        for (int i = 0; i < N_CALLS; i++)
                calibration_target();
        return (clock_now_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / N_CALLS;
}
