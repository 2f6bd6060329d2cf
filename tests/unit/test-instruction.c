/* The decoder of x86-64 instructions, against Capstone's on the C library, and on encodings that Capstone 4 lacks. */
#include <capstone.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/resolver/elf/image.h"
#include "daemon/resolver/unwind/instruction.h"

static void test_sizes_are_those_of_capstone(void **state) {
        _cleanup_(image_freep) Image *image = NULL;
        size_t n_compared = 0;
        Dl_info libc;
        csh capstone;

        assert_true(dladdr(dlsym(RTLD_NEXT, "gnu_get_libc_version"), &libc));
        assert_int_equal(image_map(open(libc.dli_fname, O_RDONLY | O_CLOEXEC), 0, false, &image), 0);
        if (image->header.e_machine != EM_X86_64)
                return;
        assert_int_equal(cs_open(CS_ARCH_X86, CS_MODE_64, &capstone), CS_ERR_OK);

        cs_insn *theirs = cs_malloc(capstone);
        for (Cursor code = image_section_bytes(image, ".text"); code.left > 0;) {
                Instruction ours = instruction_decode(code);
                Cursor rest = code;
                uint64_t address = 0;

                /* Capstone joins `wait` to the next instruction, and misjudges some of AVX-512. */
                if (!cs_disasm_iter(capstone, &rest.bytes, &rest.left, &address, theirs) || code.bytes[0] == 0x9b ||
                    code.bytes[0] == 0x62)
                        assert_int_not_equal(ours.operation, OPERATION_TRAP);
                else if (ours.operation == OPERATION_TRAP) {
                        assert_non_null(strstr("hlt int3 ud2 ud2b ud0 ud1", theirs->mnemonic));
                        ours.size = (uint8_t) theirs->size;
                } else {
                        assert_int_equal(ours.size, theirs->size);
                        n_compared++;
                }
                cursor_skip(&code, ours.size);
        }
        assert_true(n_compared > 100000);
        cs_free(theirs, 1);
        cs_close(&capstone);
}

#define ASSERT_SIZE(bytes) \
        assert_int_equal(instruction_decode(cursor_make(bytes "\0\0\0", sizeof(bytes) + 2)).size, sizeof(bytes) - 1)

static void test_sizes_of_vector_instructions(void **state) {
        ASSERT_SIZE("\x62\xf3\x7d\x20\x3f\x47\x01\x00");       /* vpcmpeqb 32(%rdi), %ymm16, %k0 */
        ASSERT_SIZE("\xc5\xfb\x93\xc0");                       /* kmovd %k0, %eax */
        ASSERT_SIZE("\x62\xf2\x7d\x48\xdc\x84\x24\x01\0\0\0"); /* vaesenc 1(%rsp), %zmm0, %zmm0 */
        ASSERT_SIZE("\xc5\xf8\x77");                           /* vzeroupper */
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_sizes_are_those_of_capstone),
                cmocka_unit_test(test_sizes_of_vector_instructions),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
