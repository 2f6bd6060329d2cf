/* Keys and mouse events from curses, in the viewer's own codes. */
#pragma once

#include <stdbool.h>

typedef enum InputKind {
        INPUT_NONE, /* something that means nothing here */
        INPUT_KEY,
        INPUT_CLICK,
        INPUT_WHEEL, /* `code` is the arrow key of its direction */
} InputKind;

typedef struct Input {
        InputKind kind;
        int code;
        int x, y;
} Input;

/* Once curses has started. */
void input_start(void);
/* Returns false if nothing is waiting. */
bool input_read(Input *ret);
