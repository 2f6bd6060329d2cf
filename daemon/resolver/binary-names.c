/* Names for a place in a binary. */
#include "daemon/resolver/binary.h"
#include "daemon/resolver/elf/inlines.h"
#include "daemon/resolver/elf/plt.h"

/* A symbol without a size, as assembly leaves them, may be followed by functions whose symbols were stripped. It
 * reaches an address only within its own section, and if the unwind tables start no other function between. Without
 * tables, its instructions must lead there; and a local function is not believed: the C runtime puts such ones just
 * before a program's own code. */
static bool label_reaches(Binary *binary, const ElfSymbol *label, uint64_t address) {
        Extent function;
        GElf_Shdr section;

        if (cfi_find_function(binary_cfi(binary), address, &function)) {
                if (function.address > label->address)
                        return false;
                if (address - function.address < function.size)
                        return true;
                if (label->address - function.address < function.size)
                        return false;
        }
        return !(label->type == STT_FUNC && label->binding == STB_LOCAL) &&
               image_section_at(binary->image, address, &section) && label->address >= section.sh_addr &&
               (binary->attached.is_vdso || binary_may_flow_to(binary, label->address, address));
}

static bool binary_name_by_runtime(Binary *binary, const NameCommand *command, uint64_t address, Naming *naming) {
        const RuntimeFile *runtime = &binary->runtime;

        return naming->is_verbatim = runtime->row->name && runtime->row->name(runtime, address, command->level, naming);
}

static const char *binary_find_function(Binary *binary, const NameCommand *command, uint64_t address,
                                        ElfSymbol *ret_symbol, Naming *naming) {
        Extent *extent = &naming->answer.extent, found;
        ElfSymbol symbol;
        GElf_Shdr section;

        if (binary_name_by_runtime(binary, command, address, naming))
                return naming->frames[0].name;

        const Symbols *symbols = binary_symbols(binary, false, command->use_debug);
        bool in_plt = plt_section_at(binary->image, address, &section);
        const char *callee = in_plt ? plt_find(binary->image, symbols, &section, address, extent) : NULL;
        if (callee) {
                naming->suffix = "@plt";
                return callee;
        }

        bool has_symbol = !in_plt && symbols_find(symbols, address, &symbol);
        if (has_symbol && symbol.size > 0) {
                *extent = (Extent){ .address = symbol.address, .size = symbol.size };
                return (*ret_symbol = symbol).name;
        }

        *extent = (Extent){ .address = address };
        if (cfi_find_function(binary_cfi(binary), address, &found) && address - found.address < found.size)
                *extent = found;
        if (!has_symbol || !label_reaches(binary, &symbol, address))
                return NULL;

        if (symbol.address != extent->address)
                *extent = (Extent){ .address = symbol.address };
        return (*ret_symbol = symbol).name;
}

static void binary_add_inlines(Binary *binary, const NameCommand *command, uint64_t address, Naming *naming) {
        const char *function = naming->frames[0].name;
        Unit *unit;

        int r = units_find(binary_units(binary), address, &unit);
        naming->answer.again |= r == -EAGAIN;
        if (r <= 0)
                return;

        naming->answer.n_frames = (uint16_t) inlines_find(unit, address, command->level >= LEVEL_LINES, naming->frames);
        if (function)
                naming->frames[naming->answer.n_frames - 1].name = function;
}

static void binary_name_code(Binary *binary, Binary *caller, const NameCommand *command, uint64_t address,
                             Naming *naming) {
        ElfSymbol symbol = {};

        naming->frames[0].name = binary_find_function(binary, command, address, &symbol, naming);
        naming->answer.extent.offset = command->value - (address - naming->answer.extent.address);
        if (naming->suffix || naming->has_inlines || (command->use_dwarf && command->level < LEVEL_INLINES))
                return;

        if (command->use_dwarf) {
                naming->answer.again = !naming->is_verbatim && !binary_read_definitions(binary);
                binary_add_inlines(binary, command, address, naming);
        }
        if (!naming->is_verbatim && !naming->answer.again)
                binary_qualify(binary, caller, command, &symbol, naming);
}

static void binary_name_variable(Binary *binary, const NameCommand *command, Naming *naming) {
        ElfSymbol symbol;

        naming->answer.extent = (Extent){ .address = command->value };
        if (symbols_find(binary_symbols(binary, true, command->use_debug), command->value, &symbol)) {
                naming->frames[0].name = symbol.name;
                naming->answer.extent = (Extent){ .address = symbol.address, .size = symbol.size };
        }
        naming->answer.extent.offset = naming->answer.extent.address;
}

void binary_name(Binary *binary, Binary *caller, const NameCommand *command, Naming *naming) {
        NameAnswer *answer = &naming->answer;
        uint64_t address;

        if (!binary_verify(binary)) {
                if (binary->image || !binary_name_by_runtime(binary, command, command->value, naming))
                        answer->unnamed = binary->failure ?: REASON_NO_SYMBOLS;
                return;
        }

        if (command->kind == FRAME_VARIABLE)
                binary_name_variable(binary, command, naming);
        else if (image_code_address(binary->image, command->value, &address))
                binary_name_code(binary, caller, command, address, naming);

        if (answer->again && (*split_files_wanted(&binary->split_files).name ||
                              (caller && *split_files_wanted(&caller->split_files).name)))
                answer->again = AGAIN_WITH_SPLIT_FILE;
        if (!naming->frames[answer->n_frames - 1].name)
                answer->unnamed = REASON_NO_SYMBOLS;
}
