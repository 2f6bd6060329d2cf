/* A failure in words, for when the code that knows the cause is not the code that shows it. */
#pragma once

#include <errno.h>

typedef struct Error {
        char code[32]; /* as in a reply: "bad-request", "limit", ... */
        char message[512];
} Error;

__attribute__((format(printf, 4, 5))) void error_format(Error *error, int number, const char *code, const char *format,
                                                        ...);

/* Fills `error`, with %m standing for `number`, of either sign, and evaluates to that as a negative number. */
#define error_set(error, number, code, ...)                         \
        ({                                                          \
                int failed_ = (number);                             \
                error_format(error, failed_, code, __VA_ARGS__);    \
                failed_<0 ? failed_ : failed_> 0 ? -failed_ : -EIO; \
        })
