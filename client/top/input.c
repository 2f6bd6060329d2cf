#include "client/top/input.h"

#include <curses.h>

#include "client/top/keys.h"

#define ESCAPE_DELAY_MSEC 25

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

static Input input_of_mouse(const MEVENT *event) {
        if (event->bstate & (BUTTON4_PRESSED | BUTTON5_PRESSED))
                return (Input){ INPUT_WHEEL, event->bstate & BUTTON4_PRESSED ? CODE_UP : CODE_DOWN };
        return (Input){ event->bstate & BUTTON1_PRESSED ? INPUT_CLICK : INPUT_NONE, .x = event->x, .y = event->y };
}

static Input input_of_special(int key) {
        MEVENT event;

        if (key == KEY_MOUSE && getmouse(&event) == OK)
                return input_of_mouse(&event);
        for (size_t i = 0; i < ELEMENTSOF(special_keys); i++)
                if (special_keys[i].curses == key)
                        return (Input){ INPUT_KEY, special_keys[i].code };
        return (Input){};
}

static Input input_of_sequence(const char *sequence) {
        int button, x, y;
        char action;

        /* The mouse, as xterm's mode 1006 reports it. */
        if (sscanf(sequence, "<%4d;%4d;%4d%c", &button, &x, &y, &action) == 4 && action == 'M') {
                mmask_t state = button == 64 ? BUTTON4_PRESSED : button == 65 ? BUTTON5_PRESSED : 0;

                return input_of_mouse(
                        &(MEVENT){ .x = x - 1, .y = y - 1, .bstate = button == 0 ? BUTTON1_PRESSED : state });
        }
        for (size_t i = 0; i < ELEMENTSOF(special_keys); i++)
                for (size_t j = 0; j < ELEMENTSOF(special_keys[i].sequences) && special_keys[i].sequences[j]; j++)
                        if (strcmp(special_keys[i].sequences[j], sequence) == 0)
                                return (Input){ INPUT_KEY, special_keys[i].code };
        return (Input){};
}

/* A sequence that curses does not know must be taken whole, or each of its characters would act as a key. */
static Input input_after_escape(void) {
        char sequence[32] = {};
        int c = getch();

        if (c != '[' && c != 'O') {
                if (c != ERR)
                        ungetch(c);
                return (Input){ INPUT_KEY, CODE_ESCAPE };
        }
        for (size_t n = 0; (c = getch()) >= ' ' && c <= '~';) {
                if (n + 1 < sizeof(sequence))
                        sequence[n++] = (char) c;
                if (c >= '@')
                        break;
        }
        return input_of_sequence(sequence);
}

bool input_read(Input *ret) {
        wint_t key;
        int kind = get_wch(&key);

        if (kind == ERR)
                return false;
        if (kind == KEY_CODE_YES)
                *ret = input_of_special((int) key);
        else if (key == CODE_ESCAPE)
                *ret = input_after_escape();
        else
                *ret = (Input){ INPUT_KEY, key == '\b' ? CODE_BACKSPACE : (int) key };
        return true;
}
