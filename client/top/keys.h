/* One table of keys drives input, the help and the hints on the last line. */
#pragma once

#include "client/top/canvas.h"
#include "client/top/viewer.h"

/* A key is a Unicode character, or one of these. */
enum {
        CODE_TAB = '\t',
        CODE_ENTER = '\n',
        CODE_ESCAPE = 0x1b,
        CODE_BACKSPACE = 0x7f,
        CODE_UP = 0x110000,
        CODE_DOWN,
        CODE_LEFT,
        CODE_RIGHT,
        CODE_PAGE_UP,
        CODE_PAGE_DOWN,
        CODE_HOME,
        CODE_END,
        CODE_BACK_TAB,
        CODE_F0, /* plus a number */
};

typedef struct Key {
        int codes[4];
        const char *label; /* the keys, as the help names them; NULL if the row before describes this one too */
        const char *help;
        void (*run)(Viewer *viewer, int argument);
        int argument;
        const View *view; /* the only view in which it works, or NULL */
        const char *hint; /* "g group", for the last line; the earlier rows get the room first */
} Key;

/* Up to one with no `run`. */
extern const Key keys[];

/* The pane's page must be up to date. */
void keys_press(Viewer *viewer, int code);
void keys_click(Viewer *viewer, const Canvas *canvas, int x, int y);
