#include "client/analysis/annotate/instructions.h"

#include <capstone.h>
#include <elf.h>

#include "proto/base/library.h"
#include "proto/base/memory.h"

#if CS_API_MAJOR < 6
#define CS_ARCH_AARCH64 CS_ARCH_ARM64
#endif

typedef struct Architecture {
        uint16_t machine;
        cs_arch family;
        cs_mode mode;
        size_t step_bytes; /* over what Capstone does not know */
} Architecture;

static const Architecture architectures[] = {
        { EM_X86_64, CS_ARCH_X86, CS_MODE_64, 1 },
        { EM_386, CS_ARCH_X86, CS_MODE_32, 1 },
        { EM_AARCH64, CS_ARCH_AARCH64, CS_MODE_LITTLE_ENDIAN, 4 },
};

static const Architecture *architecture_find(uint16_t machine) {
        for (size_t i = 0; i < ELEMENTSOF(architectures); i++)
                if (architectures[i].machine == machine)
                        return &architectures[i];
        return NULL;
}

/* A direct branch ends in its target: "jne 0x1189", "cbz x0, #0x7a4". Returns 0 for any other instruction. */
static uint64_t branch_target(const cs_insn *decoded) {
        const char *space = strrchr(decoded->op_str, ' '), *last = space ? space + 1 : decoded->op_str;
        char *end;

        if (!strchr("jbct", decoded->mnemonic[0]))
                return 0;

        uint64_t target = strtoull(last + (*last == '#'), &end, 16);
        return *end ? 0 : target;
}

static void add_instructions(Instructions *instructions, Pool *strings, void *library, csh handle, size_t step_bytes,
                             const Bytes *code, uint64_t address) {
        _cleanup_(table_deinit) Table targets = TABLE_INIT(uint64_t, bool);
        cs_insn *decoded = LIBRARY_CALL(library, cs_malloc, handle);
        const uint8_t *rest = (const uint8_t *) code->items;

        for (size_t left = code->n; left > 0;) {
                Instruction instruction = { address };
                _cleanup_free_ char *text = NULL;

                if (LIBRARY_CALL(library, cs_disasm_iter, handle, &rest, &left, &address, decoded)) {
                        text = string_format("%-*s%s%s", *decoded->op_str ? 7 : 0, decoded->mnemonic,
                                             *decoded->op_str ? " " : "", decoded->op_str);
                        table_put(&targets, &(uint64_t){ branch_target(decoded) });
                } else {
                        size_t skipped = MIN(step_bytes, left);

                        text = string_copy("(unknown)");
                        rest += skipped, address += skipped, left -= skipped;
                }
                instruction.text = pool_add_text(strings, text);
                array_push(instructions, instruction);
        }
        LIBRARY_CALL(library, cs_free, decoded, 1);
        ARRAY_FOREACH(instruction, instructions)
                instruction->is_target = table_get(&targets, &instruction->address);
}

int instructions_disassemble(Instructions *instructions, Pool *strings, uint16_t machine, const Bytes *code,
                             uint64_t address, Error *error) {
        _cleanup_free_ char *soname = string_format("libcapstone.so.%d", CS_API_MAJOR);
        const Architecture *architecture = architecture_find(machine);
        void *library = dlopen(soname, RTLD_NOW | RTLD_NODELETE);
        csh handle;

        if (!library)
                return error_set(error, ENOENT, "unreadable", "%s is not installed", soname);
        if (!architecture ||
            LIBRARY_CALL(library, cs_open, architecture->family, architecture->mode, &handle) != CS_ERR_OK)
                return error_set(error, EOPNOTSUPP, "unreadable", "only x86 and arm64 code can be disassembled");
        if (architecture->family == CS_ARCH_X86)
                LIBRARY_CALL(library, cs_option, handle, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT);
        add_instructions(instructions, strings, library, handle, architecture->step_bytes, code, address);
        LIBRARY_CALL(library, cs_close, &handle);
        return 0;
}
