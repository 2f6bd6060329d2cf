/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* What a sleep is for, by the system call that it is in. */
#pragma once

#include <asm/unistd.h>
#include <linux/fcntl.h>
#include <linux/poll.h>

#include "bpf/arch.h"
#include "bpf/waits/record.h"

#define FLOCK_START_OFFSET 8

/* Returns enum wait_call. */
__noinline __u32 call_classify(int number, __u32 first, __u32 second) {
        switch (number) {
        case __NR_read:
        case __NR_readv:
        case __NR_pread64:
        case __NR_preadv:
        case __NR_preadv2:
        case __NR_recvfrom:
        case __NR_recvmsg:
        case __NR_recvmmsg:
        case __NR_accept:
        case __NR_accept4:
        case __NR_getdents64:
        case __NR_splice:
        case __NR_copy_file_range:
                return CALL_INPUT;
        case __NR_write:
        case __NR_writev:
        case __NR_pwrite64:
        case __NR_pwritev:
        case __NR_pwritev2:
        case __NR_sendto:
        case __NR_sendmsg:
        case __NR_sendmmsg:
        case __NR_sendfile:
        case __NR_connect:
        case __NR_fsync:
        case __NR_fdatasync:
        case __NR_sync_file_range:
        case __NR_fallocate:
        case __NR_ftruncate:
        case __NR_ioctl:
                return CALL_OUTPUT;
        case __NR_nanosleep:
        case __NR_clock_nanosleep:
                return CALL_TIMER;
#ifdef __NR_select
        case __NR_select:
#endif
        case __NR_pselect6:
                return first == 0 ? CALL_TIMER : CALL_EVENTS;
#ifdef __NR_poll
        case __NR_poll:
#endif
        case __NR_ppoll:
                return second == 0 ? CALL_TIMER : second == 1 ? CALL_POLL_ONE : CALL_EVENTS;
#ifdef __NR_epoll_wait
        case __NR_epoll_wait:
        case __NR_pause:
#endif
        case __NR_epoll_pwait:
        case __NR_epoll_pwait2:
        case __NR_io_getevents:
        case __NR_io_uring_enter:
        case __NR_rt_sigsuspend:
        case __NR_rt_sigtimedwait:
        case __NR_wait4:
        case __NR_waitid:
        case __NR_msgrcv:
        case __NR_mq_timedreceive:
                return CALL_EVENTS;
        case __NR_flock:
                return CALL_FLOCK;
        case __NR_fcntl:
                return second == F_SETLKW || second == F_OFD_SETLKW ? CALL_RECORD_LOCK : CALL_OTHER;
        case __NR_semop:
        case __NR_semtimedop:
                return CALL_SEMAPHORE;
        default:
                return CALL_OTHER;
        }
}

/* What some calls keep in the caller's memory. */
union call_detail {
        struct pollfd poll;
        __u64 lock_start;
        __u16 semaphore;
};

/* NULL if it has none. */
static __always_inline void *call_detail_address(const struct system_call *call, enum wait_call class) {
        return (void *) (class == CALL_POLL_ONE      ? call->arguments[0]
                         : class == CALL_SEMAPHORE   ? call->arguments[1]
                         : class == CALL_RECORD_LOCK ? call->arguments[2] + FLOCK_START_OFFSET
                                                     : 0);
}
