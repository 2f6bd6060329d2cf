/* The decoder of x86-64 instructions, against Capstone on the C library; and the frames that are worked out with it. */
#include <capstone.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/resolver/unwind/flow.h"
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

static Flow follow(const char *code, size_t size, uint64_t goal) {
        GElf_Phdr segment = { PT_LOAD, PF_X, .p_vaddr = 0x1000, .p_filesz = size, .p_memsz = size };
        Image image = { .bytes = (uint8_t *) code, .size = size, .segments = { .items = &segment, .n = 1 } };
        FlowCache cache = FLOW_CACHE_INIT;
        int64_t work_left = 1;
        Flow flow;

        assert_true(flow_follow(&cache, &image, (FlowQuery){ segment.p_vaddr, goal }, &work_left, &flow));
        flow_cache_deinit(&cache);
        return flow;
}

#define FOLLOW(code, goal) follow(code, sizeof(code) - 1, goal)

static void test_a_loop_that_probes_the_stack_runs_to_its_end(void **state) {
        /* lea -0x8000(%rsp), %r11; 1: sub $0x1000, %rsp; orq $0, (%rsp); cmp %r11, %rsp; jne 1b; nop */
        Flow flow = FOLLOW("\x4c\x8d\x9c\x24\x00\x80\xff\xff\x48\x81\xec\x00\x10\x00\x00\x48\x83\x0c\x24\x00"
                           "\x4c\x39\xdc\x75\xef\x90",
                           0x1000 + 25);

        assert_true(flow.arrives && flow.has_size);
        assert_int_equal(flow.size_bytes, 0x8000);
}

static void test_an_epilogue_gives_the_frame(void **state) {
        Flow flow = FOLLOW("\x48\x83\xc4\x18\x5b\xc3", FLOW_RETURN); /* add $24, %rsp; pop %rbx; ret */

        assert_true(flow.cfa.kind == OPERAND_REGISTER && flow.cfa.base == REGISTER_SP && flow.cfa.offset == 40);
        assert_true(flow.n_saved == 2 && flow.saved[1].target == 3 && flow.saved[1].slot == 24);
}

static void test_a_stack_pointer_that_was_saved(void **state) {
        /* mov 40(%rsp), %rsi; mov -16(%rsi), %rbx; lea (%rsi), %rsp; ret */
        Flow flow = FOLLOW("\x48\x8b\x74\x24\x28\x48\x8b\x5e\xf0\x48\x8d\x26\xc3", FLOW_RETURN);

        assert_true(flow.cfa.kind == OPERAND_INDIRECT && flow.cfa.slot == 40 && flow.cfa.offset == 8);
        assert_true(flow.n_saved == 2 && flow.saved[1].kind == OPERAND_AT_CFA && flow.saved[1].offset == -24);
}

static void test_the_return_of_an_interpreter(void **state) {
        Flow flow = FOLLOW("\xff\xe0\x5b\xc3", FLOW_RETURN); /* jmp *%rax; pop %rbx; ret */

        assert_true(flow.arrives && flow.cfa.offset == 16);
}

static void test_the_next_function_is_not_taken_for_an_epilogue(void **state) {
        assert_false(FOLLOW("\x53\x5b\xc3", FLOW_RETURN_AFTER_CALL).arrives);         /* push; pop; ret */
        assert_false(FOLLOW("\x53\xff\xd0\x5b\xc3", FLOW_RETURN_AFTER_CALL).arrives); /* with a call between */
}

int main(void) {
        const struct CMUnitTest tests[] = {
                cmocka_unit_test(test_sizes_are_those_of_capstone),
                cmocka_unit_test(test_sizes_of_vector_instructions),
                cmocka_unit_test(test_a_loop_that_probes_the_stack_runs_to_its_end),
                cmocka_unit_test(test_an_epilogue_gives_the_frame),
                cmocka_unit_test(test_a_stack_pointer_that_was_saved),
                cmocka_unit_test(test_the_return_of_an_interpreter),
                cmocka_unit_test(test_the_next_function_is_not_taken_for_an_epilogue),
        };

        return cmocka_run_group_tests(tests, NULL, NULL);
}
