/* workers SECONDS TITLE...: as in a database server, each forked worker writes a title over its arguments, and pads it
 * with NULs or with spaces. With SECONDS 0 they work now and then, until stdin is closed. */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

int main(int argc, char **argv) {
        size_t room = (size_t) (strchr(argv[argc - 1], 0) - argv[0]);
        double seconds = atof(argv[1]);

        for (int i = 2; i < argc; i++)
                if (fork() == 0) {
                        char *title = strdup(argv[i]);

                        memset(argv[0], i % 2 ? ' ' : 0, room);
                        memcpy(argv[0], title, strlen(title));
                        puts("ready");
                        fflush(stdout);
                        do
                                BURN(seconds ?: 0.002);
                        while (!seconds && poll(&(struct pollfd){ .events = POLLIN }, 1, 10) == 0);
                        return 0;
                }
        while (wait(NULL) > 0)
                continue;
}
