#include "client/top/input.h"

#include <curses.h>

#include "client/top/keys.h"

#define ESCAPE_DELAY_MSEC 25
#define WHEEL_ROWS 3

/* Terminals do not always send what their terminfo entry says, above all behind tmux or ssh. So each key has the usual
 * sequences too, without their first two characters. */
static const struct {
        int code, curses;
        const char *sequences[3];
} special_keys[] = {
        { CODE_UP, KEY_UP, { "A" } },
        { CODE_DOWN, KEY_DOWN, { "B" } },
        { CODE_RIGHT, KEY_RIGHT, { "C" } },
        { CODE_LEFT, KEY_LEFT, { "D" } },
        { CODE_PAGE_UP, KEY_PPAGE, { "5~" } },
        { CODE_PAGE_DOWN, KEY_NPAGE, { "6~" } },
        { CODE_HOME, KEY_HOME, { "H", "1~", "7~" } },
        { CODE_END, KEY_END, { "F", "4~", "8~" } },
        { CODE_BACK_TAB, KEY_BTAB, { "Z" } },
        { CODE_ENTER, KEY_ENTER },
        { CODE_BACKSPACE, KEY_BACKSPACE },
        { CODE_F0 + 1, KEY_F(1), { "P", "11~" } },
        { CODE_F0 + 3, KEY_F(3), { "R", "13~" } },
        { CODE_F0 + 4, KEY_F(4), { "S", "14~" } },
        { CODE_F0 + 5, KEY_F(5), { "15~" } },
        { CODE_F0 + 6, KEY_F(6), { "17~" } },
        { CODE_F0 + 10, KEY_F(10), { "21~" } },
};

void input_start(void) {
        cbreak();
        noecho();
        keypad(stdscr, true);
        nodelay(stdscr, true);
        set_escdelay(ESCAPE_DELAY_MSEC);
        mouseinterval(0);
        mousemask(BUTTON1_PRESSED | BUTTON4_PRESSED | BUTTON5_PRESSED, NULL);
}

static void take_mouse(Viewer *viewer, const Canvas *canvas, const MEVENT *event) {
        if (event->bstate & (BUTTON4_PRESSED | BUTTON5_PRESSED))
                for (int i = 0; i < WHEEL_ROWS; i++)
                        keys_press(viewer, event->bstate & BUTTON4_PRESSED ? CODE_UP : CODE_DOWN);
        else if (event->bstate & BUTTON1_PRESSED)
                keys_click(viewer, canvas, event->x, event->y);
}

static void take_special(Viewer *viewer, const Canvas *canvas, int key) {
        MEVENT event;

        if (key == KEY_MOUSE && getmouse(&event) == OK)
                take_mouse(viewer, canvas, &event);
        for (size_t i = 0; i < ELEMENTSOF(special_keys); i++)
                if (special_keys[i].curses == key)
                        keys_press(viewer, special_keys[i].code);
}

static void take_sequence(Viewer *viewer, const Canvas *canvas, const char *sequence) {
        int button, x, y;
        char action;

        /* The mouse, as xterm's mode 1006 reports it. */
        if (sscanf(sequence, "<%4d;%4d;%4d%c", &button, &x, &y, &action) == 4 && action == 'M') {
                mmask_t state = button == 64 ? BUTTON4_PRESSED : button == 65 ? BUTTON5_PRESSED : 0;

                take_mouse(viewer, canvas,
                           &(MEVENT){ .x = x - 1, .y = y - 1, .bstate = button == 0 ? BUTTON1_PRESSED : state });
        }
        for (size_t i = 0; i < ELEMENTSOF(special_keys); i++)
                for (size_t j = 0; j < ELEMENTSOF(special_keys[i].sequences) && special_keys[i].sequences[j]; j++)
                        if (strcmp(special_keys[i].sequences[j], sequence) == 0)
                                keys_press(viewer, special_keys[i].code);
}

/* A sequence that curses does not know must be taken whole, or each of its characters would act as a key. */
static void take_escape(Viewer *viewer, const Canvas *canvas) {
        char sequence[32] = {};
        int c = getch();

        if (c != '[' && c != 'O') {
                if (c != ERR)
                        ungetch(c);
                return keys_press(viewer, CODE_ESCAPE);
        }
        for (size_t n = 0; (c = getch()) >= ' ' && c <= '~';) {
                if (n + 1 < sizeof(sequence))
                        sequence[n++] = (char) c;
                if (c >= '@')
                        break;
        }
        take_sequence(viewer, canvas, sequence);
}

bool input_dispatch(Viewer *viewer, const Canvas *canvas) {
        wint_t key;
        int kind = get_wch(&key);

        if (kind == ERR)
                return false;
        if (kind == KEY_CODE_YES)
                take_special(viewer, canvas, (int) key);
        else if (key == CODE_ESCAPE)
                take_escape(viewer, canvas);
        else if (key == '\f')
                clearok(curscr, true);
        else
                keys_press(viewer, key == '\b' ? CODE_BACKSPACE : (int) key);
        return true;
}
