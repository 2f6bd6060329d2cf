#include "daemon/resolver/arch.h"

#define CODE_IS(code, bytes) cursor_starts_with(code, bytes, sizeof(bytes) - 1)

#ifdef __x86_64__

#define ENDBR "\xf3\x0f\x1e" /* and a byte for the word size */

int arch_register(unsigned word_size, uint64_t number) {
        /* eax, ecx, edx, ebx, esp, ebp, esi, edi, eip */
        static const uint8_t i386_places[] = { 0, 2, 1, 3, REGISTER_SP, REGISTER_FP, 4, 5, REGISTER_PC };

        if (word_size == 4)
                return number < ELEMENTSOF(i386_places) ? i386_places[number] : -1;
        return number < REGISTER_COUNT ? (int) number : -1;
}

void arch_rule_for_frame(unsigned word_size, uint32_t size, Rule *rule) {
        rule_set_cfa(rule, RULE_OPERANDS, REGISTER_SP, (int64_t) size + word_size);
        rule_save(rule, REGISTER_PC, -(int64_t) word_size);
}

/* The stack pointer is at a ucontext_t, whose registers start after 40 bytes. */
static void rule_for_sigreturn(Rule *rule) {
        static const uint8_t order[] = { 8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, REGISTER_SP, REGISTER_PC };

        rule_set_cfa(rule, RULE_OPERANDS, REGISTER_SP, 40);
        rule->interrupts = rule->is_trampoline = true;
        for (unsigned i = 0; i < ELEMENTSOF(order); i++)
                rule_save(rule, order[i], 8 * i);
}

bool arch_rule_from_code(const Image *image, uint64_t address, bool exact, Rule *rule) {
        static const char sigreturn[] = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05"; /* mov $15, %rax; syscall */
        Cursor code = image_at(image, exact ? address : address + 1), before = image_at(image, address - 1);
        unsigned word_size = image_word_size(image);

        if (CODE_IS(code, sigreturn) || (exact && CODE_IS(image_at(image, address - 7), sigreturn))) {
                rule_for_sigreturn(rule);
                return true;
        }
        if (!exact)
                return false;

        if (CODE_IS(code, ENDBR) || CODE_IS(code, "\xc3") || CODE_IS(code, "\x55\x48\x89\xe5") ||
            CODE_IS(code, "\x55\x89\xe5")) /* ret; push %rbp and mov %rsp, %rbp */
                arch_rule_for_frame(word_size, 0, rule);
        else if (CODE_IS(before, "\x55\x48\x89\xe5") || CODE_IS(before, "\x55\x89\xe5"))
                arch_rule_for_frame(word_size, word_size, rule);
        else
                return false;
        return true;
}

bool arch_sets_frame_pointer(Cursor code) {
        while (code.left > 0 && !CODE_IS(code, "\x89\xe5") && !CODE_IS(code, "\x8b\xec")) /* mov %rsp, %rbp */
                cursor_skip(&code, 1);
        return code.left > 0;
}

/* The length of `call *OPERAND`, from its ModRM byte. */
static unsigned indirect_call_size(uint8_t modrm) {
        unsigned mode = modrm >> 6, base = modrm & 7;

        if (mode == 3)
                return 2;
        return 2 + (base == 4) + (mode == 1) + (mode == 2 || (mode == 0 && base == 5) ? 4 : 0);
}

bool arch_follows_call(const Image *image, uint64_t return_address) {
        for (unsigned size = 2; size <= 7; size++) {
                Cursor code = image_at(image, return_address - size);
                uint8_t opcode = cursor_unsigned(&code, 1), modrm = cursor_unsigned(&code, 1);

                if ((opcode == 0xe8 && size == 5) ||
                    (opcode == 0xff && (modrm >> 3 & 7) == 2 && indirect_call_size(modrm) == size))
                        return true;
        }
        return false;
}

/* Entries are `jmp *SLOT`, with what each linker puts around it. Those of 8 bytes end in `xchg %ax, %ax` or `nop`. */
bool arch_plt_entry(const Image *image, const GElf_Shdr *plt, uint64_t address, Extent *ret_entry, uint64_t *ret_slot) {
        Cursor first = image_at(image, plt->sh_addr);
        bool is_short = cursor_peek(first, 0, 2) != 0x35ff && cursor_peek(first, 7, 1) == 0x90;
        uint64_t size = is_short ? 8 : 16, start = address - (address - plt->sh_addr) % size;
        Cursor entry = cursor_slice(image_at(image, start), 0, size);

        if (CODE_IS(entry, ENDBR))
                cursor_skip(&entry, 4);
        if (CODE_IS(entry, "\x41\xbb")) /* mov $INDEX, %r11d */
                cursor_skip(&entry, 6);
        if (CODE_IS(entry, "\xb9")) /* mov $INDEX, %ecx */
                cursor_skip(&entry, 5);
        if (CODE_IS(entry, "\xf2")) /* bnd */
                cursor_skip(&entry, 1);

        uint64_t jump = cursor_unsigned(&entry, 2), operand = (uint64_t) cursor_signed(&entry, 4);
        if (entry.failed || (jump != 0x25ff && jump != 0xa3ff))
                return false;

        if (image_word_size(image) == 8)
                *ret_slot = start + size - entry.left + operand;
        else /* absolute, or from %ebx */
                *ret_slot = (uint32_t) (jump == 0x25ff ? operand : image_dynamic(image, DT_PLTGOT) + operand);
        *ret_entry = (Extent){ .address = start, .size = size };
        return true;
}

uint64_t arch_jump_target(const Image *image, uint64_t address) {
        Cursor code = image_at(image, address);

        if (CODE_IS(code, ENDBR)) {
                cursor_skip(&code, 4);
                address += 4;
        }
        return cursor_unsigned(&code, 1) == 0xe9 ? address + 5 + (uint64_t) cursor_signed(&code, 4) : 0;
}

#else

#define INSTRUCTION_BTI_C 0xd503245f
#define INSTRUCTION_PACIASP 0xd503233f
#define INSTRUCTION_AUTIASP 0xd50323bf
#define INSTRUCTION_RET 0xd65f03c0
#define INSTRUCTION_MOV_FP_SP 0x910003fd

static uint32_t instruction_at(const Image *image, uint64_t address) {
        return (uint32_t) cursor_peek(image_at(image, address), 0, 4);
}

int arch_register(unsigned word_size, uint64_t number) {
        return word_size == 8 && number <= REGISTER_PC ? (int) number : -1;
}

void arch_rule_for_frame(unsigned word_size, uint32_t size, Rule *rule) {
        rule_set_cfa(rule, RULE_OPERANDS, REGISTER_SP, size);
        if (size > 0)
                rule_save(rule, REGISTER_PC, -(int64_t) size);
        else
                rule->saved[rule->n_saved++] =
                        (Operand){ .kind = OPERAND_REGISTER, .target = REGISTER_PC, .base = REGISTER_LR };
}

/* The stack pointer is at a siginfo_t and a ucontext_t, in which x0 to x30, sp and pc follow one another. */
static void rule_for_sigreturn(Rule *rule) {
        rule_set_cfa(rule, RULE_OPERANDS, REGISTER_SP, 128 + 176 + 8);
        rule->interrupts = rule->is_trampoline = true;
        for (unsigned i = 0; i < REGISTER_COUNT; i++)
                rule_save(rule, i, 8 * i);
}

/* stp x29, x30, [sp, #-SIZE]! */
static bool is_frame_push(uint32_t instruction) {
        return (instruction & 0xffc07fff) == 0xa9807bfd;
}

bool arch_rule_from_code(const Image *image, uint64_t address, bool exact, Rule *rule) {
        static const char sigreturn[] = "\x68\x11\x80\xd2\x01\x00\x00\xd4"; /* mov x8, #139; svc #0 */
        uint32_t next = instruction_at(image, address), last = instruction_at(image, address - 4);

        if (CODE_IS(image_at(image, exact ? address : address + 1), sigreturn) ||
            (exact && CODE_IS(image_at(image, address - 4), sigreturn))) {
                rule_for_sigreturn(rule);
                return true;
        }
        if (!exact)
                return false;

        if (next == INSTRUCTION_BTI_C || next == INSTRUCTION_PACIASP || next == INSTRUCTION_AUTIASP ||
            next == INSTRUCTION_RET || is_frame_push(next))
                arch_rule_for_frame(8, 0, rule);
        else if (next == INSTRUCTION_MOV_FP_SP && is_frame_push(last)) {
                arch_rule_for_frame(8, 0, rule);
                rule->cfa.offset = -8 * sign_extend(last >> 15, 7);
        } else
                return false;
        return true;
}

bool arch_sets_frame_pointer(Cursor code) {
        while (code.left > 0 && (cursor_peek(code, 0, 4) & 0xffc003ff) != INSTRUCTION_MOV_FP_SP) /* or add x29, sp, N */
                cursor_skip(&code, 4);
        return code.left > 0;
}

bool arch_follows_call(const Image *image, uint64_t return_address) {
        uint32_t call = instruction_at(image, return_address - 4);

        return (call & 0xfc000000) == 0x94000000 || (call & 0xfefff000) == 0xd63f0000; /* bl; blr, signed or not */
}

/* Entries are `adrp x16, PAGE; ldr x17, [x16, OFFSET]; add; br x17`, perhaps after `bti c` and with `autia1716`. */
bool arch_plt_entry(const Image *image, const GElf_Shdr *plt, uint64_t address, Extent *ret_entry, uint64_t *ret_slot) {
        uint64_t at = (address & ~UINT64_C(3)) + (instruction_at(image, address) == INSTRUCTION_BTI_C ? 4 : 0);

        for (unsigned back = 0; back < 5 && at >= plt->sh_addr; back++, at -= 4) {
                uint32_t adrp = instruction_at(image, at), ldr = instruction_at(image, at + 4);

                if ((adrp & 0x9f00001f) != 0x90000010 || (ldr & 0xffc003ff) != 0xf9400211)
                        continue;

                uint64_t pages = (uint64_t) sign_extend((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21);
                bool guarded = instruction_at(image, at - 4) == INSTRUCTION_BTI_C;

                *ret_slot = (at & ~UINT64_C(0xfff)) + (pages << 12) + (ldr >> 10 & 0xfff) * 8;
                *ret_entry = (Extent){ .address = guarded ? at - 4 : at, .size = guarded ? 24 : 16 };
                return true;
        }
        return false;
}

uint64_t arch_jump_target(const Image *image, uint64_t address) {
        if (instruction_at(image, address) == INSTRUCTION_BTI_C)
                address += 4;

        uint32_t jump = instruction_at(image, address);
        return (jump & 0xfc000000) == 0x14000000 ? address + 4 * (uint64_t) sign_extend(jump, 26) : 0;
}

#endif
