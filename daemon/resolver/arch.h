/* All that depends on the processor. `word_size` is 4 for a 32-bit program. Where a function takes `exact`, the address
 * is that of the next instruction to run; otherwise it is one byte before a return address. */
#pragma once

#include "daemon/resolver/elf/image.h"
#include "daemon/resolver/unwind/rule.h"

/* Whether the frame pointer tells where the caller's stack pointer was; and the bits of a return address that are not
 * its signature. On arm64, code lies below 2^48 unless a program asks for more. Whether instruction.h knows its code.
 */
#ifdef __x86_64__
#define ARCH_FRAME_RECORD_AT_TOP true
#define ARCH_CODE_MASK UINT64_MAX
#define ARCH_HAS_DECODER true
#else
#define ARCH_FRAME_RECORD_AT_TOP false
#define ARCH_CODE_MASK ((UINT64_C(1) << 48) - 1)
#define ARCH_HAS_DECODER false
#endif

/* The place in record_user_stack.registers of a DWARF register, or -1. */
int arch_register(unsigned word_size, uint64_t number);

/* For a function that has moved the stack pointer by this much, as by 0 at its first instruction. On arm64, the return
 * address is then at the stack pointer, or still in its register. */
void arch_rule_for_frame(unsigned word_size, uint32_t size, Rule *rule);
/* Knows signal trampolines, and the instructions around which a frame pointer is not yet, or no longer, set. */
bool arch_rule_from_code(const Image *image, uint64_t address, bool exact, Rule *rule);
bool arch_sets_frame_pointer(Cursor code);
bool arch_follows_call(const Image *image, uint64_t return_address);

/* Finds the PLT entry that holds the address, and the slot in the GOT that it jumps through. */
bool arch_plt_entry(const Image *image, const GElf_Shdr *plt, uint64_t address, Extent *ret_entry, uint64_t *ret_slot);
/* Where a function leads that is nothing but a jump, or 0. */
uint64_t arch_jump_target(const Image *image, uint64_t address);
