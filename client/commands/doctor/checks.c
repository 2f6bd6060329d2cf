#include "client/commands/doctor/checks.h"

#include "proto/base/macro.h"
#include "proto/base/memory.h"

Finding finding(Verdict verdict, const char *fix, const char *format, ...) {
        return (Finding){ .verdict = verdict,
                          .message = string_format_arguments(format),
                          .fix = fix ? string_copy(fix) : NULL };
}

void finding_deinit(Finding *finding) {
        free(TAKE_PTR(finding->message));
        free(TAKE_PTR(finding->fix));
}
