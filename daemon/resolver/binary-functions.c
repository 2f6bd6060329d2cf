/* Which function a place is in, where its name alone does not tell: others have the name, or share the code. */
#include "daemon/resolver/binary.h"
#include "daemon/resolver/elf/folded.h"
#include "daemon/resolver/elf/inlines.h"
#include "proto/base/memory.h"

#define FOLDED_SHOWN_MAX 3

Units *binary_units(Binary *binary) {
        binary->status->in_dwarf = true;
        if (!binary->units)
                binary->units = units_new(binary->debug ?: binary->image, binary->supplement, &binary->split_files);
        return binary->units;
}

bool binary_read_definitions(Binary *binary) {
        if (!binary->definitions)
                binary->definitions = definitions_new();
        binary->definitions->units = binary_units(binary);
        if (binary->definitions->state != DEFINITIONS_READING)
                return true;

        definitions_read(binary->definitions);
        if (binary->definitions->state == DEFINITIONS_READING)
                return false;

        if (binary->definitions->n_units_read > 0)
                units_forget(binary->units);
        return true;
}

static Definitions *binary_definitions(const Binary *binary, const NameCommand *command) {
        Definitions *definitions = command->use_dwarf ? binary->definitions : NULL;

        return definitions && definitions->state == DEFINITIONS_COMPLETE ? definitions : NULL;
}

static Namesakes *binary_namesakes(Binary *binary, const NameCommand *command) {
        Definitions *definitions = binary_definitions(binary, command);
        Namesakes **namesakes = &binary->namesakes[definitions ? 2 : binary->debug && command->use_debug];

        if (!*namesakes)
                *namesakes = namesakes_new(binary_symbols(binary, false, command->use_debug), definitions);
        return *namesakes;
}

bool binary_is_folded(Binary *binary, uint64_t address) {
        _cleanup_(array_cleanup) ElfSymbols folded = {};
        const Symbols *symbols = binary->runtime.row->name ? NULL : binary_symbols(binary, false, true);
        size_t end = symbols ? symbols_first_from(symbols, address + 1) : 0;

        if (end >= 2 && symbols_address(symbols, end - 2) == symbols_address(symbols, end - 1))
                folded = folded_list(symbols, symbols_address(symbols, end - 1), binary->may_fold, NULL);
        return folded.n > 0 && address - folded.items->address < folded.items->size;
}

/* What the call at this offset was written to call; allocated, or NULL. */
static char *binary_find_callee(Binary *binary, uint64_t offset, Naming *naming) {
        uint64_t address;
        Unit *unit;

        if (!binary_verify(binary) || !image_code_address(binary->image, offset, &address))
                return NULL;

        int r = units_find(binary_units(binary), address, &unit);
        const char *name = r > 0 ? inlines_find_callee(unit, address + 1) : NULL;
        naming->answer.again |= r == -EAGAIN;
        return name ? string_copy(name) : NULL;
}

/* "sum_ages | sum_prices", or NULL to be called again. */
static const char *symbols_qualify(Namesakes *namesakes, const ElfSymbols *symbols, char buffer[NAME_MAX_BYTES]) {
        const char *shown[FOLDED_SHOWN_MAX + 1];
        size_t n = 0, length = 0;

        ARRAY_FOREACH(symbol, symbols) {
                size_t i = 0;

                if (!(shown[n] = namesakes_qualify_symbol(namesakes, symbol)))
                        return NULL;
                while (strcmp(shown[i], shown[n]) != 0)
                        i++;
                if (i < n)
                        continue;

                bool fits = n == 0 ||
                            (n < FOLDED_SHOWN_MAX && length + strlen(shown[n]) + strlen(" |  | ...") < NAME_MAX_BYTES);
                length += (size_t) snprintf(buffer + length, NAME_MAX_BYTES - length, "%s%s", n > 0 ? " | " : "",
                                            fits ? shown[n] : "...");
                if (!fits || length >= NAME_MAX_BYTES)
                        break;
                n++;
        }
        return buffer;
}

/* DWARF describes folded code as one of its functions, so what it says holds only if that is the one that ran. */
static void binary_unfold(Binary *binary, Binary *caller, const NameCommand *command, ElfSymbols *folded,
                          Naming *naming) {
        _cleanup_free_ char *callee = caller ? binary_find_callee(caller, command->caller_offset, naming) : NULL;
        NamedFrame *outermost = &naming->frames[naming->answer.n_frames - 1];
        size_t n_called = 0;

        binary->status->file = binary->id;
        ARRAY_FOREACH(symbol, folded)
                if (callee && symbol_is_called(symbol, callee))
                        folded->items[n_called++] = *symbol;
        if (n_called > 0) {
                folded->n = n_called;
                outermost->name = folded->items->name;
        }

        const char *described = outermost->function.symbol;
        if (n_called == 0 || !described || !symbol_is_called(folded->items, described)) {
                naming->frames[0] = (NamedFrame){ outermost->name };
                naming->answer.n_frames = 1;
        }
}

void binary_qualify(Binary *binary, Binary *caller, const NameCommand *command, const ElfSymbol *symbol,
                    Naming *naming) {
        _cleanup_(array_cleanup) ElfSymbols folded = {};
        Namesakes *namesakes = binary_namesakes(binary, command);

        if (symbol->size > 0 && binary_is_folded(binary, symbol->address))
                folded = folded_list(binary_symbols(binary, false, command->use_debug), symbol->address,
                                     binary->may_fold, binary_definitions(binary, command));
        if (folded.n > 0)
                binary_unfold(binary, caller, command, &folded, naming);
        else if (symbol->name)
                array_push(&folded, *symbol);

        for (size_t i = naming->answer.n_frames; i-- > 0;) {
                NamedFrame *frame = &naming->frames[i];

                if (i + 1 == naming->answer.n_frames && folded.n > 0)
                        frame->qualified = symbols_qualify(namesakes, &folded, naming->buffer);
                else if (frame->function.symbol)
                        frame->qualified = namesakes_qualify_inlined(namesakes, &frame->function);
                else
                        continue;
                naming->answer.again |= !frame->qualified;
        }
}
