#include "daemon/resolver/unwind/instruction.h"

#define INSTRUCTION_MAX_BYTES 15
#define REX_B 1
#define REX_X 2
#define REX_R 4
#define REX_W 8

typedef struct Encoding {
        unsigned map; /* 0 for opcodes of one byte; 1 after 0f, 2 after 0f 38, 3 after 0f 3a */
        uint8_t opcode, rex;
        bool is_16_bit;
        unsigned extension; /* of the opcode, in the place of a register */
        uint8_t reg, rm, base;
        bool is_relative, is_absolute;
        int64_t displacement, immediate;
} Encoding;

/* What follows each opcode of the first two maps. m: ModRM. b, w, d: 1, 2, 4 bytes. z: 2 or 4. v: 2, 4 or 8. a: 8.
 * B, Z: ModRM, then b or z. t, T: as B and Z for `test`, else ModRM alone. x: a trap, or no instruction. */
static const char forms[2][256 + 1] = {
        "mmmmbzxxmmmmbzxxmmmmbzxxmmmmbzxxmmmmbzxxmmmmbzxxmmmmbzxxmmmmbzxx"
        "xxxxxxxxxxxxxxxx................xxxmxxxxzZbB....bbbbbbbbbbbbbbbb"
        "BZxBmmmmmmmmmmmm..........x.....aaaa....bz......bbbbbbbbvvvvvvvv"
        "BBw.xxBZx.xxxbxxmmmmxxx.mmmmmmmmbbbbbbbbddxb....xxxxx.tT......mm",

        "mmmmx.x...xxxm.Bmmmmmmmmmmmmmmmmmmmmxxxxmmmmmmmm......x.xxxxxxxx"
        "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmBBBBmmm.mmmmmmmm"
        "ddddddddddddddddmmmmmmmmmmmmmmmm...mBmmm...mBmmmmmmmmmmmmxBmmmmm"
        "mmBmBBBm........mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmx",
};

static uint8_t register_number(unsigned bits, bool is_extended) {
        static const uint8_t dwarf[] = { 0, 2, 1, 3, 7, 6, 4, 5 };

        return is_extended ? 8 + bits % 8 : dwarf[bits % 8];
}

static void read_opcode(Cursor *code, Encoding *encoding) {
        static const char prefixes[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, 0x67, '\xf0', '\xf2', '\xf3' };
        uint8_t byte = cursor_unsigned(code, 1);

        for (; byte >> 4 == 4 || memchr(prefixes, byte, sizeof(prefixes)); byte = cursor_unsigned(code, 1)) {
                encoding->is_16_bit |= byte == 0x66;
                encoding->rex = byte >> 4 == 4 ? byte : 0;
        }

        uint8_t next = cursor_peek(*code, 0, 1);
        if (byte == 0x0f) {
                encoding->map = next == 0x38 ? 2 : next == 0x3a ? 3 : 1;
                cursor_skip(code, encoding->map > 1);
        } else if (byte == 0xc5 || byte == 0xc4 || byte == 0x62) { /* VEX of two bytes and of three; EVEX */
                encoding->map = byte == 0xc5 ? 1 : next % 8 ?: 2;
                cursor_skip(code, byte == 0xc5 ? 1 : byte == 0xc4 ? 2 : 3);
        }
        encoding->opcode = encoding->map ? cursor_unsigned(code, 1) : byte;
}

/* An address with an index has no base here. */
static void read_modrm(Cursor *code, Encoding *encoding) {
        unsigned modrm = cursor_unsigned(code, 1), mode = modrm >> 6, base = modrm % 8;
        bool has_index = false;

        encoding->extension = modrm >> 3 & 7;
        encoding->reg = register_number(encoding->extension, encoding->rex & REX_R);
        if (mode == 3) {
                encoding->rm = register_number(base, encoding->rex & REX_B);
                return;
        }

        encoding->is_relative = mode == 0 && base == 5;
        if (base == 4) {
                unsigned sib = cursor_unsigned(code, 1);

                has_index = (sib >> 3 & 7) != 4 || encoding->rex & REX_X;
                base = sib % 8;
        }

        bool has_base = mode != 0 || base != 5;
        encoding->is_absolute = !has_base && !encoding->is_relative;
        if (mode != 0 || !has_base)
                encoding->displacement = cursor_signed(code, mode == 1 ? 1 : 4);
        if (has_base && !has_index)
                encoding->base = register_number(base, encoding->rex & REX_B);
}

static size_t immediate_size(char form, const Encoding *encoding) {
        size_t z = encoding->is_16_bit && !(encoding->rex & REX_W) ? 2 : 4;
        const uint8_t sizes[128] = {
                ['b'] = 1, ['B'] = 1, ['t'] = 1, ['w'] = 2, ['d'] = 4,
                ['z'] = z, ['Z'] = z, ['T'] = z, ['a'] = 8, ['v'] = encoding->rex & REX_W ? 8 : z,
        };

        return (form == 't' || form == 'T') && encoding->extension > 1 ? 0 : sizes[(size_t) form];
}

static Instruction with_registers(Operation operation, uint8_t reg, uint8_t base, int64_t offset) {
        return (Instruction){ .operation = operation, .reg = reg, .base = base, .offset = offset };
}

static Instruction overwriting(uint8_t reg) {
        return with_registers(OPERATION_SET, reg, NO_REGISTER, 0);
}

/* Only what compilers do to the stack pointer and to copies of it is told apart. Other writes need not be: before a
 * function returns, it restores the registers that it must preserve, with a pop or a move. */
static Instruction classify(const Encoding *e) {
        enum {
                ADD = 0,
                SUB = 5,
                CMP = 7,
                CALL = 2,
                JMP = 4,
                PUSH = 6
        };
        uint8_t in_opcode = register_number(e->opcode, e->rex & REX_B);
        bool is_wide = e->rex & REX_W, in_memory = e->rm == NO_REGISTER;

        /* clang-format off */
        switch (e->map << 8 | e->opcode) {
        case 0x01:
                return (Instruction){ OPERATION_ADD, .reg = e->rm };
        case 0x09: case 0x21: case 0x29: case 0x31: case 0xc7: /* or, and, sub, xor, mov */
                return overwriting(e->rm);
        case 0x03: case 0x0b: case 0x23: case 0x2b: case 0x33: case 0x140 ... 0x14f: /* add, or, and, sub, xor, cmov */
                return overwriting(e->reg);
        case 0xb8 ... 0xbf:
                return overwriting(in_opcode);
        case 0x81: case 0x83:
                if (is_wide && (e->extension == ADD || e->extension == SUB))
                        return with_registers(OPERATION_SET, e->rm, e->rm,
                                              e->extension == ADD ? e->immediate : -e->immediate);
                return overwriting(e->extension == CMP ? NO_REGISTER : e->rm);
        case 0x89:
                return !is_wide    ? overwriting(e->rm)
                       : in_memory ? with_registers(OPERATION_STORE, e->reg, e->base, e->displacement)
                                   : with_registers(OPERATION_SET, e->rm, e->reg, 0);
        case 0x8b:
                return !is_wide    ? overwriting(e->reg)
                       : in_memory ? with_registers(OPERATION_LOAD, e->reg, e->base, e->displacement)
                                   : with_registers(OPERATION_SET, e->reg, e->rm, 0);
        case 0x8d: /* lea */
                return with_registers(OPERATION_SET, e->reg, is_wide ? e->base : NO_REGISTER, e->displacement);
        case 0x50 ... 0x57:
                return (Instruction){ OPERATION_PUSH, .reg = in_opcode };
        case 0x68: case 0x6a: case 0x9c:
                return (Instruction){ OPERATION_PUSH, .reg = NO_REGISTER };
        case 0x58 ... 0x5f:
                return (Instruction){ OPERATION_POP, .reg = in_opcode };
        case 0x8f: case 0x9d: /* with an extension, the first starts one of AMD's XOP instructions */
                return (Instruction){ e->extension ? OPERATION_TRAP : OPERATION_POP, .reg = e->rm };
        case 0xc9:
                return (Instruction){ OPERATION_LEAVE };
        case 0xc2: case 0xc3:
                return (Instruction){ OPERATION_RETURN };
        case 0x70 ... 0x7f: case 0xe0 ... 0xe3: case 0x180 ... 0x18f:
                return (Instruction){ OPERATION_BRANCH, .offset = e->immediate };
        case 0xe8:
                return (Instruction){ OPERATION_CALL, .offset = e->immediate };
        case 0xe9: case 0xeb:
                return (Instruction){ OPERATION_JUMP, .offset = e->immediate };
        case 0xff:
                if (e->extension == CALL || e->extension == JMP)
                        return (Instruction){ e->extension == CALL ? OPERATION_CALL : OPERATION_JUMP,
                                              .reg = e->rm, .is_indirect = true, .through_slot = e->is_relative,
                                              .through_table = e->is_absolute,
                                              .offset = e->displacement };
                return (Instruction){ e->extension == PUSH ? OPERATION_PUSH : OPERATION_OTHER, .reg = e->rm };
        default:
                return (Instruction){ OPERATION_OTHER };
        }
        /* clang-format on */
}

Instruction instruction_decode(Cursor code) {
        Encoding encoding = { .rm = NO_REGISTER, .base = NO_REGISTER };
        size_t room = MIN(code.left, (size_t) INSTRUCTION_MAX_BYTES);

        code = cursor_slice(code, 0, room);
        read_opcode(&code, &encoding);

        char form = encoding.map < 2 ? forms[encoding.map][encoding.opcode] : encoding.map == 3 ? 'B' : 'm';
        if (strchr("mBZtT", form))
                read_modrm(&code, &encoding);

        size_t size = immediate_size(form, &encoding);
        if (size > 0)
                encoding.immediate = cursor_signed(&code, size);
        if (form == 'x' || code.failed)
                return (Instruction){ OPERATION_TRAP };

        Instruction instruction = classify(&encoding);
        instruction.size = (uint8_t) (room - code.left);
        return instruction;
}
