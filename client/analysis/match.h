/* Which symbols of two profiles are the same function, though the binaries were rebuilt or renamed in between. */
#pragma once

#include "proto/model/profile.h"

/* Symbols with equal keys are one function. The strings are ids in the pool that was given. */
typedef struct MatchKey {
        uint32_t name;
        uint32_t qualified; /* 0 if all the functions of that name count as one */
        uint32_t module;    /* 0 for a module that only one profile has, as "app-1.2" and "app-1.3" */
        uint32_t kind;      /* ModuleKind */
} MatchKey;

/* Returns an allocated key for each SymbolId of `profile`. */
MatchKey *match_symbols(const Profile *profile, const Profile *other, Pool *strings);
