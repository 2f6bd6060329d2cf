#include "proto/base/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

#include "proto/base/macro.h"
#include "proto/base/text.h"

/* The variable is inherited, so it counts only if it names the stream that stderr is. */
static bool stderr_is_journal(void) {
        const char *stream = getenv("JOURNAL_STREAM");
        char expected[48];
        struct stat st;

        if (!stream || fstat(STDERR_FILENO, &st) < 0)
                return false;
        snprintf(expected, sizeof(expected), "%ju:%ju", (uintmax_t) st.st_dev, (uintmax_t) st.st_ino);
        return strcmp(stream, expected) == 0;
}

void log_line(int priority, const char *format, ...) {
        char message[2048], printable[4096];
        int saved = errno;
        va_list arguments;

        va_start(arguments, format);
        vsnprintf(message, sizeof(message), format, arguments);
        va_end(arguments);
        text_printable(message, printable, sizeof(printable));

        if (stderr_is_journal())
                fprintf(stderr, "<%d>%s\n", priority, printable);
        else
                fprintf(stderr, "%s: %s%s\n", program_invocation_short_name, priority == LOG_WARNING ? "warning: " : "",
                        printable);
        errno = saved;
}
