#include "client/top/terminal.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include "client/top/input.h"
#include "client/top/palette.h"
#include "client/top/screen.h"

/* Last, as it defines `lines` and `columns`. */
#include <term.h>
#undef lines
#undef columns

typedef struct Terminal {
        Viewer *viewer;
        FILE *keyboard;
        SCREEN *screen;
        int signal_fd;
        sigset_t earlier_mask;
        Palette palette;
        Canvas canvas;
} Terminal;

/* The keys come from the controlling terminal if stdin is something else, such as the profile. */
static FILE *keyboard_open(void) {
        return isatty(STDIN_FILENO) ? fdopen(dup(STDIN_FILENO), "re") : fopen("/dev/tty", "re");
}

bool terminal_is_usable(void) {
        _cleanup_fclose_ FILE *keyboard = isatty(STDOUT_FILENO) ? keyboard_open() : NULL;
        const char *name = getenv("TERM");

        return keyboard && name && *name && strcmp(name, "dumb") != 0;
}

static void restore_and_crash(int number) {
        endwin();
        raise(number);
}

static void terminal_take_signals(Terminal *terminal) {
        static const int awaited[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCONT };
        static const int fatal[] = { SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL };
        struct sigaction earlier;
        sigset_t mask;

        sigemptyset(&mask);
        for (size_t i = 0; i < ELEMENTSOF(awaited); i++)
                sigaddset(&mask, awaited[i]);
        sigprocmask(SIG_BLOCK, &mask, &terminal->earlier_mask);
        terminal->signal_fd = signalfd(-1, &mask, SFD_NONBLOCK | SFD_CLOEXEC);

        for (size_t i = 0; i < ELEMENTSOF(fatal); i++)
                if (sigaction(fatal[i], NULL, &earlier) == 0 && earlier.sa_handler == SIG_DFL)
                        sigaction(fatal[i],
                                  &(struct sigaction){ .sa_handler = restore_and_crash, .sa_flags = SA_RESETHAND },
                                  NULL);
}

/* Curses itself gives the terminal back on Ctrl-Z. */
static int terminal_open(Terminal *terminal, Error *error) {
        int found;

        terminal_take_signals(terminal);
        terminal->keyboard = keyboard_open();
        if (!terminal->keyboard || terminal->signal_fd < 0)
                return error_set(error, errno, "terminal", "cannot open the terminal: %m; --once needs none");

        /* Over ssh it is common that the machine does not know the terminal, and nearly all of them act as an xterm. */
        bool is_known = setupterm(NULL, STDOUT_FILENO, &found) == OK && del_curterm(cur_term) == OK;
        terminal->screen = newterm(is_known ? NULL : "xterm", stdout, terminal->keyboard);
        if (!terminal->screen)
                return error_set(error, ENOENT, "terminal",
                                 "TERM=%s is not known here; install ncurses-base, or use --once", getenv("TERM"));

        input_start();
        curs_set(0);
        palette_init(&terminal->palette);
        return 0;
}

static void terminal_deinit(Terminal *terminal) {
        if (terminal->screen) {
                endwin();
                delscreen(terminal->screen);
        }
        fclosep(&terminal->keyboard);
        closep(&terminal->signal_fd);
        canvas_deinit(&terminal->canvas);
        sigprocmask(SIG_SETMASK, &terminal->earlier_mask, NULL);
}

static void terminal_compose(Terminal *terminal) {
        screen_compose(terminal->viewer, MAX(COLS, 1), MAX(LINES, 1), &terminal->canvas);
}

static void terminal_draw(Terminal *terminal) {
        const Lines *lines = &terminal->canvas.lines;

        erase();
        for (int y = 0; y < MIN((int) lines->n, LINES); y++) {
                move(y, 0);
                ARRAY_FOREACH(glyph, &lines->items[y].glyphs) {
                        CellStyle style = palette_style(&terminal->palette, glyph->style);
                        cchar_t cell;

                        setcchar(&cell, (wchar_t[]){ (wchar_t) glyph->character, 0 }, style.attributes, style.pair,
                                 NULL);
                        add_wch(&cell);
                }
        }
        refresh();
}

/* Returns the signal that ends the viewer, or 0. */
static int terminal_take_signal(Terminal *terminal) {
        struct signalfd_siginfo info;
        struct winsize size;

        if (read(terminal->signal_fd, &info, sizeof(info)) != sizeof(info))
                return 0;
        if (info.ssi_signo != SIGWINCH && info.ssi_signo != SIGCONT)
                return (int) info.ssi_signo;
        if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0)
                resize_term(size.ws_row, size.ws_col);
        clearok(curscr, true);
        return 0;
}

int terminal_run(Viewer *viewer, Error *error) {
        _cleanup_(terminal_deinit) Terminal terminal = { .viewer = viewer, .signal_fd = -1 };
        int r = terminal_open(&terminal, error);

        for (bool changed = true; r == 0 && !viewer->is_done;) {
                struct pollfd watched[] = {
                        { fileno(terminal.keyboard), POLLIN },
                        { terminal.signal_fd, POLLIN },
                        { connection_fd(viewer->feed.connection), POLLIN },
                };

                if (changed)
                        terminal_compose(&terminal);
                terminal_draw(&terminal);
                poll(watched, ELEMENTSOF(watched), feed_timeout_msec(&viewer->feed));
                if (watched[0].revents & (POLLHUP | POLLERR | POLLNVAL))
                        return SIGHUP;

                /* Keys come first, as they refer to what is on the screen. Each needs the page that the one before
                 * has left. */
                while (!viewer->is_done && input_dispatch(viewer, &terminal.canvas))
                        terminal_compose(&terminal);
                r = watched[1].revents ? terminal_take_signal(&terminal) : 0;
                changed = feed_dispatch(&viewer->feed) || watched[1].revents;
        }
        return r;
}
