#include "daemon/resolver/unwind/cfi.h"

#include <dwarf.h>

#include "daemon/resolver/arch.h"
#include "daemon/resolver/elf/sections.h"
#include "proto/base/memory.h"
#include "proto/base/search.h"

#define FUNCTIONS_MAX 1000000

typedef struct Function {
        uint64_t address, size;
} Function;

/* The entries of one section. */
typedef struct Entries {
        Elf_Data data;
        uint64_t address;
        bool is_eh_frame;
} Entries;

struct Cfi {
        const Image *image;
        Elf *segments; /* the file, up to its section headers */
        Dwarf_CFI *eh_frame, *debug_frame;
        Sections *debug_sections;
        Entries eh_entries;
        /* From .eh_frame_hdr: for each function in order, two 32-bit distances from the header, to it and its entry. */
        Cursor index;
        uint64_t header_address;
        /* Those that no index has. */
        ARRAY(Function) functions;
        bool scanned;
};

static uint64_t encoded_read(Cursor *cursor, uint8_t encoding, unsigned word_size) {
        static const uint8_t sizes[8] = { [DW_EH_PE_udata2] = 2, [DW_EH_PE_udata4] = 4, [DW_EH_PE_udata8] = 8 };
        unsigned size = sizes[encoding & 7] ?: word_size;

        if ((encoding & 7) == DW_EH_PE_uleb128)
                return cursor_varint(cursor);
        return encoding & DW_EH_PE_signed ? (uint64_t) cursor_signed(cursor, size) : cursor_unsigned(cursor, size);
}

static uint8_t cie_address_encoding(const Dwarf_CIE *cie, unsigned word_size) {
        Cursor data = cursor_make(cie->augmentation_data, cie->augmentation_data_size);

        for (const char *letter = cie->augmentation; *letter; letter++) {
                if (!strchr("RPL", *letter))
                        continue;

                uint8_t encoding = cursor_unsigned(&data, 1);
                if (*letter == 'R')
                        return encoding;
                if (*letter == 'P')
                        encoded_read(&data, encoding, word_size);
        }
        return DW_EH_PE_absptr;
}

/* Returns false at the end. An entry that describes no function has size 0. */
static bool entries_read(Entries *entries, const Image *image, Dwarf_Off *offset, Function *ret_function) {
        const unsigned char *ident = image->header.e_ident;
        unsigned word_size = image_word_size(image);
        Dwarf_CFI_Entry entry, common;
        Dwarf_Off unused;

        *ret_function = (Function){};
        if (!entries->data.d_buf ||
            dwarf_next_cfi(ident, &entries->data, entries->is_eh_frame, *offset, offset, &entry) != 0)
                return false;
        if (dwarf_cfi_cie_p(&entry) ||
            dwarf_next_cfi(ident, &entries->data, entries->is_eh_frame, entry.fde.CIE_pointer, &unused, &common) != 0 ||
            !dwarf_cfi_cie_p(&common))
                return true;

        uint8_t encoding = cie_address_encoding(&common.cie, word_size);
        Cursor fields = cursor_make(entry.fde.start, (size_t) (entry.fde.end - entry.fde.start));

        ret_function->address = encoded_read(&fields, encoding, word_size);
        ret_function->size = encoded_read(&fields, encoding, word_size);
        if ((encoding & 0x70) == DW_EH_PE_pcrel)
                ret_function->address +=
                        entries->address + (size_t) (entry.fde.start - (uint8_t *) entries->data.d_buf);
        return true;
}

static Entries entries_in(Cursor bytes, uint64_t address, bool is_eh_frame) {
        return (Entries){ { .d_buf = (void *) bytes.bytes, .d_size = bytes.left }, address, is_eh_frame };
}

static void cfi_locate_eh_frame(Cfi *cfi) {
        static const uint8_t usual[] = { 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4,
                                         DW_EH_PE_datarel | DW_EH_PE_sdata4 };
        const GElf_Phdr *segment = image_segment(cfi->image, PT_GNU_EH_FRAME);
        Cursor header = segment ? image_at(cfi->image, segment->p_vaddr) : CURSOR_FAILED;
        GElf_Shdr section;

        if (segment && cursor_starts_with(header, usual, sizeof(usual))) {
                uint64_t address = segment->p_vaddr + 4 + (uint64_t) sign_extend(cursor_peek(header, 4, 4), 32);

                cfi->header_address = segment->p_vaddr;
                cfi->index = cursor_slice(header, 12, 8 * cursor_peek(header, 8, 4));
                cfi->eh_entries = entries_in(image_at(cfi->image, address), address, true);
        } else if (image_section(cfi->image, ".eh_frame", &section))
                cfi->eh_entries = entries_in(image_section_bytes(cfi->image, ".eh_frame"), section.sh_addr, true);
}

/* Going by sections, libdw misses an index that follows .eh_frame, as gold's does, and reads every entry: 40 ms and
 * 15 MiB for LLVM. In a file without section headers it goes by the segments. */
static Dwarf_CFI *cfi_open_eh_frame(Cfi *cfi) {
        const Image *image = cfi->image;
        size_t end = MIN(image->header.e_shoff, image->size);

        if (cfi->index.left > 0 && cfi->index.bytes < image->bytes + end &&
            (uint8_t *) cfi->eh_entries.data.d_buf < cfi->index.bytes)
                cfi->segments = elf_memory((char *) image->bytes, end);
        return dwarf_getcfi_elf(cfi->segments ?: image->elf);
}

Cfi *cfi_new(const Image *image, const Image *debug) {
        Cfi *cfi = memory_new(Cfi, 1);

        cfi->image = image;
        cfi_locate_eh_frame(cfi);
        cfi->eh_frame = cfi_open_eh_frame(cfi);

        cfi->debug_sections = sections_new(image, SECTIONS_FRAMES);
        if (!cfi->debug_sections && debug)
                cfi->debug_sections = sections_new(debug, SECTIONS_FRAMES);
        if (cfi->debug_sections)
                cfi->debug_frame = dwarf_getcfi(cfi->debug_sections->dwarf);
        return cfi;
}

void cfi_free(Cfi *cfi) {
        if (!cfi)
                return;
        if (cfi->eh_frame)
                dwarf_cfi_end(cfi->eh_frame);
        elf_end(cfi->segments);
        sections_free(cfi->debug_sections);
        array_deinit(&cfi->functions);
        free(cfi);
}

/* libdw gives even the plain rules as expressions. */
static bool operand_from_ops(const Dwarf_Op *ops, size_t n, unsigned word_size, Operand *operand) {
        bool is_value = ops[n - 1].atom == DW_OP_stack_value;

        n -= is_value;
        if (n == 1 && ops[0].atom == DW_OP_regx) {
                operand->kind = OPERAND_REGISTER;
                operand->base = (uint8_t) arch_register(word_size, ops[0].number);
                return operand->base < REGISTER_COUNT;
        }
        if (ops[0].atom == DW_OP_call_frame_cfa && (n == 1 || (n == 2 && ops[1].atom == DW_OP_plus_uconst))) {
                operand->kind = is_value ? OPERAND_CFA : OPERAND_AT_CFA;
                operand->offset = n == 2 ? (int64_t) ops[1].number : 0;
                return true;
        }
        operand->kind = is_value ? OPERAND_EXPRESSION : OPERAND_AT_EXPRESSION;
        operand->ops = ops;
        operand->n_ops = (uint32_t) n;
        return true;
}

static bool rule_read_cfa(Rule *rule, Dwarf_Frame *frame, unsigned word_size) {
        Dwarf_Op *ops;
        size_t n;

        if (dwarf_frame_cfa(frame, &ops, &n) < 0 || n == 0)
                return false;

        if (n == 1 && ops[0].atom == DW_OP_bregx) {
                rule_set_cfa(rule, RULE_OPERANDS, (uint8_t) arch_register(word_size, ops[0].number),
                             (int64_t) ops[0].number2);
                return rule->cfa.base < REGISTER_COUNT;
        }
        rule->kind = RULE_OPERANDS;
        rule->cfa = (Operand){ .kind = OPERAND_EXPRESSION, .ops = ops, .n_ops = (uint32_t) n };
        return true;
}

/* Returns false if the register is undefined. Only of the return address is that believed, as libdw says so of %rbx
 * whenever a function leaves it alone. */
static bool rule_read_register(Rule *rule, Dwarf_Frame *frame, unsigned word_size, int number, int target) {
        Operand operand = { .target = (uint8_t) target };
        Dwarf_Op storage[3], *ops;
        size_t n;

        if (dwarf_frame_register(frame, number, storage, &ops, &n) < 0 || (n == 0 && ops))
                return false;

        if (n == 0 && target == REGISTER_PC) {
                storage[0] = (Dwarf_Op){ .atom = DW_OP_regx, .number = (Dwarf_Word) number };
                ops = storage;
                n = 1;
        }
        if (n > 0 && operand_from_ops(ops, n, word_size, &operand))
                rule->saved[rule->n_saved++] = operand;
        return true;
}

bool cfi_find_rule(Cfi *cfi, uint64_t address, Rule *rule) {
        _cleanup_free_ Dwarf_Frame *frame = NULL;
        unsigned word_size = image_word_size(cfi->image);
        bool is_signal = false;

        if (dwarf_cfi_addrframe(cfi->eh_frame, address, &frame) != 0 &&
            dwarf_cfi_addrframe(cfi->debug_frame, address, &frame) != 0)
                return false;

        int return_register = dwarf_frame_info(frame, NULL, NULL, &is_signal);
        if (return_register < 0 || !rule_read_cfa(rule, frame, word_size)) {
                *rule = (Rule){};
                return false;
        }

        rule->interrupts = rule->is_trampoline = is_signal;
        if (!rule_read_register(rule, frame, word_size, return_register, REGISTER_PC)) {
                *rule = (Rule){ .kind = RULE_ROOT };
                return true;
        }
        for (int number = 0, target; (target = arch_register(word_size, number)) >= 0; number++)
                if (target != REGISTER_PC)
                        rule_read_register(rule, frame, word_size, number, target);
        return true;
}

static int function_compare(const void *a, const void *b) {
        return COMPARE(((const Function *) a)->address, ((const Function *) b)->address);
}

static void cfi_scan_entries(Cfi *cfi, Entries entries) {
        Function function;

        for (Dwarf_Off offset = 0;
             cfi->functions.n < FUNCTIONS_MAX && entries_read(&entries, cfi->image, &offset, &function);)
                if (function.size > 0)
                        array_push(&cfi->functions, function);
}

static void cfi_scan(Cfi *cfi) {
        if (cfi->index.left == 0)
                cfi_scan_entries(cfi, cfi->eh_entries);
        if (cfi->debug_sections)
                cfi_scan_entries(cfi,
                                 entries_in(image_section_bytes(cfi->debug_sections->image, ".debug_frame"), 0, false));
        array_sort(&cfi->functions, function_compare);
        cfi->scanned = true;
}

static uint64_t index_address(const Cfi *cfi, size_t row, size_t column) {
        return cfi->header_address + (uint64_t) sign_extend(cursor_peek(cfi->index, 8 * row + 4 * column, 4), 32);
}

static size_t index_count_up_to(const Cfi *cfi, uint64_t address) {
        return COUNT_WHILE(i, cfi->index.left / 8, index_address(cfi, i, 0) <= address);
}

/* The index alone can say no, which saves the page of an entry. */
bool cfi_starts_function(Cfi *cfi, uint64_t address) {
        size_t n = index_count_up_to(cfi, address);
        Extent function;

        if (cfi->index.left > 0 && !cfi->debug_sections && (n == 0 || index_address(cfi, n - 1, 0) != address))
                return false;
        return cfi_find_function(cfi, address, &function) && function.address == address;
}

bool cfi_find_function(Cfi *cfi, uint64_t address, Extent *ret_function) {
        Function found = {};
        size_t n;

        if (!cfi->scanned)
                cfi_scan(cfi);

        n = index_count_up_to(cfi, address);
        if (n > 0) {
                Dwarf_Off offset = index_address(cfi, n - 1, 1) - cfi->eh_entries.address;

                entries_read(&cfi->eh_entries, cfi->image, &offset, &found);
        }

        n = COUNT_WHILE(i, cfi->functions.n, cfi->functions.items[i].address <= address);
        if (n > 0 && cfi->functions.items[n - 1].address >= found.address)
                found = cfi->functions.items[n - 1];

        *ret_function = (Extent){ .address = found.address, .size = found.size };
        return found.size > 0 && found.address <= address;
}
