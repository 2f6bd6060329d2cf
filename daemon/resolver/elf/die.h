/* The attributes of a DWARF entry. */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdbool.h>

#define DIE_NESTING_MAX 128

/* Replaces `die` with the one that it refers to by this attribute. */
bool die_follow(Dwarf_Die *die, unsigned name);
/* Replaces `die` with the one that it is an instance or the definition of. */
bool die_follow_origin(Dwarf_Die *die);

/* These look in the entry's origins too. They give NULL or 0 if it is nowhere. */
Dwarf_Attribute *die_attribute(const Dwarf_Die *die, unsigned name, Dwarf_Attribute *ret_attribute);
const char *die_string(const Dwarf_Die *die, unsigned name);
Dwarf_Word die_number(const Dwarf_Die *die, unsigned name);

/* The mangled name, which has the namespaces and the class; or else the plain one. */
const char *die_function_name(const Dwarf_Die *die);

static inline bool language_is_c(Dwarf_Word language) {
        return language == DW_LANG_C89 || language == DW_LANG_C99 || language == DW_LANG_C11;
}
