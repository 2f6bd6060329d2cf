/* late-kernel-code module|bpf SECONDS: burns in code that the kernel has to load first. */
#include <err.h>
#include <linux/bpf.h>
#include <linux/if_alg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "burn.h"

/* Asking for the Whirlpool hash loads the module wp512. */
static void burn_in_module(double seconds) {
        static const char block[65536];
        struct sockaddr_alg address = { .salg_family = AF_ALG, .salg_type = "hash", .salg_name = "wp512" };
        int algorithm = socket(AF_ALG, SOCK_SEQPACKET, 0);

        if (bind(algorithm, (struct sockaddr *) &address, sizeof(address)) < 0)
                err(1, "bind");

        int hash = accept(algorithm, NULL, NULL);
        for (double end = thread_seconds() + seconds; thread_seconds() < end;)
                if (write(hash, block, sizeof(block)) < 0)
                        err(1, "write");
}

static void burn_in_bpf(double seconds) {
        static struct bpf_insn code[2000];
        static char packet[64];
        static union bpf_attr load = { .prog_type = BPF_PROG_TYPE_SOCKET_FILTER, .prog_name = "late_filter" }, run;
        const size_t n = sizeof(code) / sizeof(code[0]);

        code[0] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1 };
        for (size_t i = 1; i < n - 1; i++)
                code[i] = (struct bpf_insn){ .code = BPF_ALU64 | BPF_DIV | BPF_K, .imm = 3 };
        code[n - 1] = (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT };

        load.insns = (uintptr_t) code;
        load.insn_cnt = n;
        load.license = (uintptr_t) "MIT";
        long program = syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof(load));
        if (program < 0)
                err(1, "BPF_PROG_LOAD");

        run.test.prog_fd = program;
        run.test.data_in = (uintptr_t) packet;
        run.test.data_size_in = sizeof(packet);
        run.test.repeat = 1000;
        for (double end = thread_seconds() + seconds; thread_seconds() < end;)
                if (syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof(run)) < 0)
                        err(1, "BPF_PROG_TEST_RUN");
}

int main(int argc, char **argv) {
        if (argc != 3)
                errx(2, "usage: late-kernel-code module|bpf SECONDS");
        (strcmp(argv[1], "bpf") == 0 ? burn_in_bpf : burn_in_module)(strtod(argv[2], NULL));
        return 0;
}
