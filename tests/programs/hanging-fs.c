/* hanging-fs open|read FOLDER FILE: a FUSE file system in which every name is a copy of FILE. It never answers a user
 * other than root who opens, or reads, a file; and having been received, such a request cannot even be killed. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define FILE_NODE 2

typedef struct Request {
        struct fuse_in_header header;
        union {
                struct fuse_read_in read;
                char bytes[FUSE_MIN_READ_BUFFER * 2];
        };
} Request;

static void reply(int fuse, const Request *request, int error, void *body, size_t size) {
        struct fuse_out_header header = { sizeof(header) + size, error, request->header.unique };

        if (writev(fuse, (struct iovec[]){ { &header, sizeof(header) }, { body, size } }, 2) < 0)
                perror("writev");
}

static struct fuse_attr attributes(uint64_t node, int file) {
        mode_t type = node == FUSE_ROOT_ID ? S_IFDIR : S_IFREG;

        return (struct fuse_attr){ .ino = node, .size = lseek(file, 0, SEEK_END), .mode = type | 0755, .nlink = 1 };
}

static void serve(int fuse, int file, const Request *request) {
        static char data[1 << 20];
        union {
                struct fuse_init_out init;
                struct fuse_entry_out entry;
                struct fuse_attr_out status;
                struct fuse_open_out open;
        } out;

        memset(&out, 0, sizeof(out));
        switch (request->header.opcode) {
        case FUSE_INIT:
                out.init = (struct fuse_init_out){ FUSE_KERNEL_VERSION, FUSE_KERNEL_MINOR_VERSION, .max_write = 4096 };
                return reply(fuse, request, 0, &out, sizeof(out.init));
        case FUSE_LOOKUP:
                out.entry = (struct fuse_entry_out){ .nodeid = FILE_NODE, .attr = attributes(FILE_NODE, file) };
                return reply(fuse, request, 0, &out, sizeof(out.entry));
        case FUSE_GETATTR:
                out.status.attr = attributes(request->header.nodeid, file);
                return reply(fuse, request, 0, &out, sizeof(out.status));
        case FUSE_OPEN:
                return reply(fuse, request, 0, &out, sizeof(out.open));
        case FUSE_READ:
                return reply(fuse, request, 0, data, pread(file, data, request->read.size, request->read.offset));
        case FUSE_FORGET:
        case FUSE_BATCH_FORGET:
        case FUSE_INTERRUPT:
                return;
        default:
                return reply(fuse, request, -ENOSYS, NULL, 0);
        }
}

int main(int argc, char **argv) {
        unsigned ignored = strcmp(argv[1], "open") == 0 ? FUSE_OPEN : FUSE_READ;
        int fuse = open("/dev/fuse", O_RDWR), file = open(argv[3], O_RDONLY);
        static Request request;
        char options[128];

        snprintf(options, sizeof(options), "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other", fuse);
        if (file < 0 || mount("hanging", argv[2], "fuse", 0, options) < 0) {
                perror("hanging-fs");
                return 1;
        }
        while (read(fuse, &request, sizeof(request)) > 0)
                if (request.header.opcode != ignored || request.header.uid == 0)
                        serve(fuse, file, &request);
        return 0;
}
