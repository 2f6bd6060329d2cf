#include "daemon/resolver/allocators/returns.h"

#include "daemon/resolver/elf/plt.h"
#include "daemon/resolver/unwind/instruction.h"
#include "proto/base/table.h"

#define INSTRUCTIONS_MAX 65536

/* Only what bears on the flow of control is told. */
static Instruction arm64_decode(Cursor code) {
        uint32_t word = (uint32_t) cursor_unsigned(&code, 4);
        Instruction instruction = { OPERATION_BRANCH, .size = 4 };
        int32_t words = 0;

        if (code.failed || word >> 16 == 0 || word >> 21 == 0x6a1) /* udf, brk */
                instruction.operation = OPERATION_TRAP;
        else if (word >> 16 == 0xd65f)
                instruction.operation = OPERATION_RETURN;
        else if (word >> 16 == 0xd61f) /* br */
                instruction.operation = OPERATION_JUMP, instruction.is_indirect = true;
        else if (word >> 26 == 0x25 || word >> 16 == 0xd63f) /* bl, blr */
                instruction.operation = OPERATION_CALL;
        else if (word >> 26 == 0x05) /* b */
                instruction.operation = OPERATION_JUMP, words = (int32_t) (word << 6) >> 6;
        else if (word >> 24 == 0x54 || (word >> 25 & 0x3f) == 0x1a) /* b.cond; cbz, cbnz */
                words = (int32_t) (word << 8) >> 13;
        else if ((word >> 25 & 0x3f) == 0x1b) /* tbz, tbnz */
                words = (int32_t) (word << 13) >> 18;
        else
                instruction.operation = OPERATION_OTHER;
        instruction.offset = 4 * (int64_t) words - 4;
        return instruction;
}

/* The function that a jump enters, directly or through the PLT; or "". If this file defines it, `address` is moved
 * there. */
static const char *callee_find(const Image *image, const Symbols *symbols, uint64_t *address) {
        ElfSymbol symbol;
        GElf_Shdr plt;
        Extent entry;

        if (!plt_section_at(image, *address, &plt))
                return symbols_find(symbols, *address, &symbol) && symbol.address == *address ? symbol.name : "";

        const char *name = plt_find(image, symbols, &plt, *address, &entry);
        if (name && symbol_find_exported(image, name, &symbol) && symbol.type == STT_FUNC)
                *address = symbol.address;
        return name ?: "";
}

static bool returns_its_argument(const char *name) {
        return strstr(name, "memset") || strstr(name, "memcpy") || strstr(name, "memmove");
}

/* A function may end with a call that does not return. What follows need not be code, and a probe inside an
 * instruction would crash the process. Where nothing tells a function's size, as in a stripped musl, only zeroes do. */
static bool call_is_followed(const Image *image, const Symbols *symbols, Cfi *cfi, uint64_t address, uint64_t after) {
        ElfSymbol symbol;
        Extent extent;

        if (cfi_find_function(cfi, address, &extent) && address - extent.address < extent.size)
                return after - extent.address < extent.size;
        if (symbols_find(symbols, address, &symbol) && symbol.size > 0)
                return after - symbol.address < symbol.size;
        return image->header.e_machine == EM_AARCH64 || cursor_peek(image_at(image, after), 0, 1) != 0;
}

bool returns_find(const Image *image, const Symbols *symbols, Cfi *cfi, const ElfSymbol *function, Returns *returns) {
        _cleanup_(table_deinit) Table seen = TABLE_INIT(uint64_t, bool);
        _cleanup_(array_cleanup) ARRAY(uint64_t) todo = {};
        bool is_complete = true;

        array_push(&todo, function->address);
        while (todo.n > 0 && seen.n < INSTRUCTIONS_MAX) {
                uint64_t address = todo.items[--todo.n];

                if (EXCHANGE(*(bool *) table_put(&seen, &address), true))
                        continue;

                Cursor code = image_at(image, address);
                Instruction step =
                        image->header.e_machine == EM_AARCH64 ? arm64_decode(code) : instruction_decode(code);
                uint64_t after = address + step.size, target = after + (uint64_t) step.offset;
                bool jumps = step.operation == OPERATION_JUMP;
                if (step.operation == OPERATION_RETURN)
                        array_push(returns, (Return){ address });
                else if (jumps && step.is_indirect)
                        is_complete = false;
                else if (jumps || step.operation == OPERATION_BRANCH) {
                        if (target - function->address >= function->size &&
                            returns_its_argument(callee_find(image, symbols, &target)) && jumps)
                                array_push(returns, (Return){ address, .is_argument = true });
                        else
                                array_push(&todo, target);
                }

                if (step.operation != OPERATION_RETURN && !jumps && step.operation != OPERATION_TRAP &&
                    after != function->address + function->size &&
                    (step.operation != OPERATION_CALL || call_is_followed(image, symbols, cfi, address, after)))
                        array_push(&todo, after);
        }
        return is_complete && todo.n == 0;
}
