#include "client/commands/doctor/checks.h"

#include <stdarg.h>

#include "proto/base/macro.h"
#include "proto/base/memory.h"

Finding finding(Verdict verdict, const char *fix, const char *format, ...) {
        Finding found = { .verdict = verdict, .fix = fix ? string_copy(fix) : NULL };
        va_list arguments;

        va_start(arguments, format);
        if (vasprintf(&found.message, format, arguments) < 0)
                memory_exhausted();
        va_end(arguments);
        return found;
}

void finding_deinit(Finding *finding) {
        free(TAKE_PTR(finding->message));
        free(TAKE_PTR(finding->fix));
}
