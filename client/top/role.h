/* What a piece of text is, as opposed to how it looks. palette.c gives each role its colour. */
#pragma once

#include <stdint.h>

#include "client/dictionary/category.h"

typedef enum Role {
        ROLE_PLAIN,
        ROLE_FAINT,
        ROLE_STRONG,
        ROLE_LABEL,
        ROLE_HEADING,
        ROLE_CURSOR,
        ROLE_PICKED, /* the cursor among coloured boxes */
        ROLE_MOMENT, /* the cursor on the time strip */
        ROLE_MATCH,
        ROLE_WARNING,
        ROLE_USER,
        ROLE_USER_PALE, /* these two tell neighbouring modules apart */
        ROLE_USER_DEEP,
        ROLE_KERNEL,
        ROLE_OTHERS, /* busy, but hidden or not selected */
        ROLE_WAITER,
        ROLE_HOLDER,
        ROLE_GROWN,
        ROLE_SHRUNK,
        ROLE_CATEGORY, /* the first of one for each Category */
        ROLE_MAX = ROLE_CATEGORY + CATEGORY_MAX,
} Role;

/* A Role, and any of these. */
typedef uint16_t Style;
enum {
        STYLE_ROLE_MASK = 0xff,
        STYLE_FILLED = 1 << 8, /* the role's colour is the background */
        STYLE_BAR = 1 << 9,    /* part of a bar, which reverse video would turn into its opposite */
};

static inline Style category_style(Category category) {
        return (Style) (ROLE_CATEGORY + category);
}
