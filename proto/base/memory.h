/* Allocation that does not fail. Every input has a limit and Linux overcommits, so a failed malloc() means a bug or a
 * hard ulimit; the program then says so and aborts, and no caller carries an error path that never runs. */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <string.h>

/* Whether AddressSanitizer or ThreadSanitizer is linked in. */
extern void __asan_init(void) __attribute__((weak)), __tsan_init(void) __attribute__((weak));
#define MEMORY_IS_SANITIZED (__asan_init != NULL || __tsan_init != NULL)

#define memory_new(type, n) ((type *) memory_zeroed((n), sizeof(type)))
/* For what is read all over before it is written. Each fresh page of calloc() would then fault twice. */
#define memory_new_touched(type, n) ((type *) memset(memory_resize(NULL, (n), sizeof(type)), 0, (n) * sizeof(type)))

__attribute__((returns_nonnull)) void *memory_zeroed(size_t n, size_t size);
__attribute__((returns_nonnull)) void *memory_resize(void *memory, size_t n, size_t size);
/* The copy is followed by a NUL. */
__attribute__((returns_nonnull)) void *memory_copy(const void *memory, size_t size);
__attribute__((returns_nonnull)) char *string_copy(const char *text);
__attribute__((returns_nonnull, format(printf, 1, 2))) char *string_format(const char *format, ...);
__attribute__((returns_nonnull, format(printf, 1, 0))) char *string_vformat(const char *format, va_list arguments);
/* As string_format(), of the arguments that follow `format` in the calling function. */
#define string_format_arguments(format)                                \
        ({                                                             \
                va_list arguments_;                                    \
                va_start(arguments_, format);                          \
                char *formatted_ = string_vformat(format, arguments_); \
                va_end(arguments_);                                    \
                formatted_;                                            \
        })
__attribute__((noreturn)) void memory_exhausted(void);
