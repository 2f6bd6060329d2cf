/* The far end of --host: joins stdin and stdout to the daemon's socket. The daemon sees the user who logged in. */
#include <poll.h>

#include "client/base/options.h"
#include "client/source/transport.h"
#include "proto/base/file.h"
#include "proto/base/macro.h"

static const Usage usage = {
        .synopsis = "bridge [OPTION]...",
        .description = "Joins stdin and stdout to the daemon's socket. --host runs this through ssh.\n",
        .examples = "cpuprof --host db1 top\n",
};

/* Returns false at the end of either stream. */
static bool forward(int from_fd, int to_fd) {
        char bytes[64 * KIB];
        ssize_t n = TEMP_FAILURE_RETRY(read(from_fd, bytes, sizeof(bytes)));

        return n > 0 && fd_write_all(to_fd, bytes, (size_t) n) == 0;
}

int command_bridge(Endpoint *endpoint, char **argv) {
        Error error;

        options_parse(&usage, (OptionGroup[]){ {} }, endpoint, argv);
        if (endpoint->host)
                return usage_error("bridge", "it runs at the far end of --host, and takes none");

        _cleanup_close_ int fd = transport_open_local(endpoint, false, NULL, &error);
        if (fd < 0)
                return command_fail(&error);

        struct pollfd watched[] = { { fd, POLLIN }, { STDIN_FILENO, POLLIN } };
        while (TEMP_FAILURE_RETRY(poll(watched, ELEMENTSOF(watched), -1)) > 0)
                if ((watched[0].revents && !forward(fd, STDOUT_FILENO)) ||
                    (watched[1].revents && !forward(STDIN_FILENO, fd)))
                        break;
        return EXIT_SUCCESS;
}
