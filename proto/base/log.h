/* One line on stderr, with the program's name; under the journal, with a priority instead. Control characters are
 * escaped, so a message may quote untrusted text. */
#pragma once

#include <errno.h>
#include <syslog.h>

__attribute__((format(printf, 2, 3))) void log_line(int priority, const char *format, ...);

#define log_error(...) log_line(LOG_ERR, __VA_ARGS__)
#define log_warning(...) log_line(LOG_WARNING, __VA_ARGS__)
#define log_info(...) log_line(LOG_INFO, __VA_ARGS__)

/* Logs with %m standing for `error`, of either sign, and evaluates to it as a negative number. */
#define log_errno(error, ...)                                       \
        ({                                                          \
                int logged_ = (error);                              \
                errno = logged_ < 0 ? -logged_ : logged_;           \
                log_error(__VA_ARGS__);                             \
                logged_<0 ? logged_ : logged_> 0 ? -logged_ : -EIO; \
        })
