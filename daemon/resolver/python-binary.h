/* Tells CPython's interpreter, in a program or in libpython, by the symbols that it exports even when stripped. */
#pragma once

#include "daemon/resolver/image.h"

/* For a version or a kind of build whose frames cannot be read. */
#define PYTHON_UNSUPPORTED UINT32_MAX

typedef struct PythonBinary {
        uint32_t minor;                  /* 0 if it is not Python */
        uint64_t eval_offset, eval_size; /* of the function that runs bytecode */
} PythonBinary;

PythonBinary python_binary_find(const Image *image);
