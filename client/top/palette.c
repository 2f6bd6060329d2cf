#include "client/top/palette.h"

#include <stdlib.h>

#define DEFAULT (-1)
#define CATEGORY(name) (ROLE_CATEGORY + CATEGORY_##name)

typedef struct RoleColours {
        short of_8, of_256;
        attr_t attributes; /* in colour */
        attr_t without_colour;
        bool is_filled;
} RoleColours;

/* The 256 are middle tones, which can be read on a light background as on a dark one. */
static const RoleColours role_colours[ROLE_MAX] = {
        [ROLE_PLAIN] = { DEFAULT, DEFAULT },
        [ROLE_FAINT] = { DEFAULT, 244 },
        [ROLE_STRONG] = { DEFAULT, DEFAULT, A_BOLD, A_BOLD },
        [ROLE_LABEL] = { COLOR_CYAN, 37 },
        [ROLE_HEADING] = { COLOR_WHITE, 248, A_NORMAL, A_UNDERLINE, true },
        [ROLE_CURSOR] = { COLOR_CYAN, 38, A_NORMAL, A_REVERSE, true },
        [ROLE_PICKED] = { DEFAULT, DEFAULT, A_REVERSE | A_BOLD, A_REVERSE | A_BOLD },
        [ROLE_MOMENT] = { COLOR_CYAN, 45, A_NORMAL, A_BOLD },
        [ROLE_MATCH] = { COLOR_MAGENTA, 207, A_BOLD, A_BOLD },
        [ROLE_WARNING] = { COLOR_YELLOW, 178, A_NORMAL, A_BOLD },
        [ROLE_USER] = { COLOR_GREEN, 71 },
        [ROLE_USER_PALE] = { COLOR_GREEN, 150 },
        [ROLE_USER_DEEP] = { COLOR_GREEN, 72 },
        [ROLE_KERNEL] = { COLOR_RED, 167 },
        [ROLE_OTHERS] = { COLOR_WHITE, 245 },
        [ROLE_WAITER] = { COLOR_YELLOW, 178 },
        [ROLE_HOLDER] = { COLOR_CYAN, 44 },
        [ROLE_GROWN] = { COLOR_RED, 203, A_BOLD, A_BOLD },
        [ROLE_SHRUNK] = { COLOR_BLUE, 75, A_BOLD, A_BOLD },
        [CATEGORY(OTHER)] = { COLOR_RED, 138 },
        [CATEGORY(SCHEDULER)] = { COLOR_YELLOW, 178 },
        [CATEGORY(MEMORY)] = { COLOR_MAGENTA, 170 },
        [CATEGORY(FILESYSTEM)] = { COLOR_BLUE, 69 },
        [CATEGORY(BLOCK)] = { COLOR_BLUE, 110 },
        [CATEGORY(NETWORK)] = { COLOR_CYAN, 44 },
        [CATEGORY(LOCKING)] = { COLOR_RED, 203 },
        [CATEGORY(INTERRUPT)] = { COLOR_YELLOW, 208 },
        [CATEGORY(TIMER)] = { COLOR_YELLOW, 143 },
        [CATEGORY(SYSCALL)] = { COLOR_RED, 173 },
        [CATEGORY(SECURITY)] = { COLOR_MAGENTA, 211 },
        [CATEGORY(CRYPTO)] = { COLOR_MAGENTA, 135 },
        [CATEGORY(VIRTUALIZATION)] = { COLOR_CYAN, 73 },
        [CATEGORY(IDLE)] = { COLOR_WHITE, 243 },
        [CATEGORY(PROCESS)] = { COLOR_YELLOW, 141 },
        [CATEGORY(IPC)] = { COLOR_CYAN, 39 },
        [CATEGORY(TRACING)] = { COLOR_WHITE, 103 },
        [CATEGORY(DRIVER)] = { COLOR_BLUE, 137 },
        [CATEGORY(LIBRARY)] = { COLOR_WHITE, 181 },
        [CATEGORY(USER)] = { COLOR_GREEN, 71 },
};

void palette_init(Palette *palette) {
        const char *no_colour = getenv("NO_COLOR");
        bool coloured = !(no_colour && *no_colour) && has_colors() && start_color() == OK && use_default_colors() == OK;

        for (int role = 0; role < ROLE_MAX; role++) {
                const RoleColours *colours = &role_colours[role];
                short colour = COLORS >= 256 ? colours->of_256 : colours->of_8;

                /* Without colour, boxes are underlined, which leaves reverse video to the cursor. */
                palette->plain[role] = (CellStyle){ colours->without_colour };
                palette->filled[role] = (CellStyle){ colours->without_colour | A_UNDERLINE };
                if (!coloured)
                        continue;

                /* Filling by reverse video makes the text the colour of the terminal's own background. */
                palette->filled[role] = (CellStyle){ A_REVERSE, (short) (role + 1) };
                palette->plain[role] = colours->is_filled ? palette->filled[role]
                                                          : (CellStyle){ colours->attributes, (short) (role + 1) };
                init_pair((short) (role + 1), colour, DEFAULT);
        }
}
