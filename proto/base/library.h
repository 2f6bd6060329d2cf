/* For a library that is loaded with dlopen() when it is needed, as relocating it would slow every start. */
#pragma once

#include <dlfcn.h>

/* Calls a function of it, with the type that its header declares. */
#define LIBRARY_CALL(library, function, ...) ((__typeof__(function) *) dlsym(library, #function))(__VA_ARGS__)
