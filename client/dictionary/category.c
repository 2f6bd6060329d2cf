#include "client/dictionary/category.h"

#include <string.h>
#include <strings.h>

typedef struct CategoryInfo {
        const char *name;
        const char *words; /* each stands between spaces, and matches one part of a name that is split at "_" */
} CategoryInfo;

static const CategoryInfo categories[CATEGORY_MAX] = {
        [CATEGORY_OTHER] = { "other", "" },
        [CATEGORY_SCHEDULER] = { "scheduler", " sched schedule cfs fair rq eevdf ttwu wake wakeup psi cpuacct dl rt "
                                              "resched preempt entity workqueue worker " },
        [CATEGORY_MEMORY] = { "memory", " mm mmap munmap vma vmas vm page pages folio folios pte ptes pmd pud pgd tlb "
                                        "slab kmem kmalloc kfree vmalloc memcg lru lruvec swap anon rmap zone zap "
                                        "hugetlb thp madvise mem fault " },
        [CATEGORY_FILESYSTEM] = { "filesystem", " vfs ext4 xfs btrfs f2fs jbd2 nfs fuse ovl shmem proc kernfs sysfs "
                                                "inode dentry d dcache file filemap path fsnotify iomap mnt mount fd "
                                                "seq xattr writeback " },
        [CATEGORY_BLOCK] = { "block", " blk blkdev blkcg bdev bio nvme scsi ata dm md virtblk elv sbitmap " },
        [CATEGORY_NETWORK] = { "network", " tcp udp ip ip6 ipv4 ipv6 inet inet6 net netif netdev napi skb sk sock "
                                          "socket nf nft netlink neigh fib eth xdp qdisc icmp sctp br veth virtnet " },
        [CATEGORY_LOCKING] = { "locking", " spin mutex rwsem rcu srcu futex osq lockref rwlock " },
        [CATEGORY_INTERRUPT] = { "interrupt", " irq irqentry softirq softirqs sysvec apic x2apic ipi nmi exc gic "
                                              "interrupt tasklet " },
        [CATEGORY_TIMER] = { "timer", " timer timers hrtimer tick ktime clock clockevents clocksource timekeeping "
                                      "tsc timerfd nanosleep " },
        [CATEGORY_SYSCALL] = { "syscall", " sys syscall SYSCALL ksys " },
        [CATEGORY_SECURITY] = { "security", " security selinux apparmor aa avc seccomp audit ima landlock cap cred " },
        [CATEGORY_CRYPTO] = { "crypto", " crypto aes aesni sha1 sha256 sha512 chacha chacha20 blake2s gcm crng " },
        [CATEGORY_VIRTUALIZATION] = { "virtualization", " kvm vmx svm xen hv pv pvclock virtio virtqueue vring vp "
                                                        "vhost vsock " },
        [CATEGORY_IDLE] = { "idle", " idle cpuidle mwait halt " },
        [CATEGORY_PROCESS] = { "process", " fork exec execve binprm elf exit pid signal sigaction ptrace kthread "
                                          "cgroup task " },
        [CATEGORY_IPC] = { "ipc", " pipe unix eventfd ep epoll poll select msg sem shm mq ipc splice " },
        [CATEGORY_TRACING] = { "tracing", " bpf perf ftrace trace kprobe uprobe unwind " },
        [CATEGORY_DRIVER] = { "driver", " pci usb acpi drm i915 amdgpu tty pty uart serial8250 dma iommu snd i2c " },
        [CATEGORY_LIBRARY] = { "library", " memcpy memset memmove memcmp strlen strcmp strncpy rb xa xas mas idr "
                                          "radix bitmap list vsnprintf crc32 crc32c ZSTD LZ4 " },
        [CATEGORY_USER] = { "user", "" },
};

const char *category_name(Category category) {
        return categories[category].name;
}

Category category_from_name(const char *name) {
        for (Category category = 0; category < CATEGORY_USER; category++)
                if (strcasecmp(name, categories[category].name) == 0)
                        return category;
        return CATEGORY_OTHER;
}

/* The earliest word that is known decides, as names run from the subsystem to the detail: tcp_write_timer. */
Category category_guess(const char *symbol) {
        char word[16] = " ";

        for (size_t n; *(symbol += strspn(symbol, "_.")); symbol += n) {
                n = strcspn(symbol, "_.");
                if (n + 2 > sizeof(word))
                        continue;
                memcpy(word + 1, symbol, n);
                word[n + 1] = ' ';
                for (Category category = 0; category < CATEGORY_MAX; category++)
                        if (memmem(categories[category].words, strlen(categories[category].words), word, n + 2))
                                return category;
        }
        return CATEGORY_OTHER;
}
