#include "daemon/resolver/elf/die.h"

#include "daemon/channel/cursor.h"
#include "daemon/resolver/elf/demangle.h"

#define REFERENCES_MAX 16

/* libdw looks in the wrong file for DWARF 5's references to a supplement. */
bool die_follow(Dwarf_Die *die, unsigned name) {
        Dwarf_Attribute reference;

        if (!dwarf_attr(die, name, &reference))
                return false;
        if (dwarf_whatform(&reference) != DW_FORM_ref_sup4)
                return dwarf_formref_die(&reference, die);
        return dwarf_offdie(dwarf_getalt(dwarf_cu_getdwarf(reference.cu)),
                            cursor_peek(cursor_make(reference.valp, 4), 0, 4), die);
}

bool die_follow_origin(Dwarf_Die *die) {
        return die_follow(die, DW_AT_abstract_origin) || die_follow(die, DW_AT_specification);
}

Dwarf_Attribute *die_attribute(const Dwarf_Die *die, unsigned name, Dwarf_Attribute *ret_attribute) {
        Dwarf_Die origin = *die;

        for (unsigned n = 0; !dwarf_attr(&origin, name, ret_attribute); n++)
                if (n == REFERENCES_MAX || !die_follow_origin(&origin))
                        return NULL;
        return ret_attribute;
}

const char *die_string(const Dwarf_Die *die, unsigned name) {
        return dwarf_formstring(die_attribute(die, name, &(Dwarf_Attribute){}));
}

Dwarf_Word die_number(const Dwarf_Die *die, unsigned name) {
        Dwarf_Word number;

        return dwarf_formudata(die_attribute(die, name, &(Dwarf_Attribute){}), &number) == 0 ? number : 0;
}

/* A linkage name that is not mangled is an internal alias, such as __GI_memcpy. */
const char *die_function_name(const Dwarf_Die *die) {
        const char *linkage = die_string(die, DW_AT_linkage_name) ?: die_string(die, DW_AT_MIPS_linkage_name);

        return linkage && symbol_mangling(linkage) != MANGLING_NONE ? linkage : die_string(die, DW_AT_name);
}
