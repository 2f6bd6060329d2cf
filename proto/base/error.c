#include "proto/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void error_format(Error *error, int number, const char *code, const char *format, ...) {
        va_list arguments;

        snprintf(error->code, sizeof(error->code), "%s", code);
        va_start(arguments, format);
        errno = abs(number);
        vsnprintf(error->message, sizeof(error->message), format, arguments);
        va_end(arguments);
}
