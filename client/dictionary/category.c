#include "client/dictionary/category.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

typedef struct CategoryInfo {
        const char *name;
        const char *words; /* each stands between spaces, and matches one part of a name that is split at "_" */
} CategoryInfo;

static const CategoryInfo categories[CATEGORY_MAX] = {
        [CATEGORY_OTHER] = { "other", "" },
        [CATEGORY_SCHEDULER] = { "scheduler", " sched schedule cfs eevdf ttwu wake wakeup psi cpuacct "
                                              "resched preempt workqueue " },
        [CATEGORY_MEMORY] = { "memory", " mm mmap munmap vma vmas page pages folio folios pte ptes pmd pud pgd tlb "
                                        "slab kmem kmalloc kfree vmalloc memcg lru lruvec swap anon rmap zone zap "
                                        "filemap hugetlb thp madvise fault " },
        [CATEGORY_FILESYSTEM] = { "filesystem", " vfs ext4 xfs btrfs f2fs jbd2 nfs fuse ovl shmem proc kernfs sysfs "
                                                "inode dentry d dcache file path fsnotify iomap mnt mount "
                                                "xattr writeback " },
        [CATEGORY_BLOCK] = { "block", " blk blkdev blkcg bdev bio nvme scsi ata dm virtblk sbitmap " },
        [CATEGORY_NETWORK] = { "network", " tcp udp ip ip6 ipv4 ipv6 inet inet6 net netif netdev napi skb sk sock "
                                          "socket nf nft netlink neigh fib eth xdp qdisc icmp sctp br veth virtnet " },
        [CATEGORY_LOCKING] = { "locking", " spin mutex rwsem rcu srcu futex osq lockref rwlock " },
        [CATEGORY_INTERRUPT] = { "interrupt", " irq irqentry softirq softirqs sysvec apic x2apic ipi nmi exc gic "
                                              "interrupt tasklet " },
        [CATEGORY_TIMER] = { "timer", " timer timers hrtimer tick ktime clock clockevents clocksource timekeeping "
                                      "tsc timerfd nanosleep " },
        [CATEGORY_SYSCALL] = { "syscall", " sys syscall SYSCALL ksys " },
        [CATEGORY_SECURITY] = { "security", " security selinux apparmor avc seccomp audit ima landlock cred " },
        [CATEGORY_CRYPTO] = { "crypto", " crypto aes aesni sha1 sha256 sha512 chacha chacha20 blake2s gcm crng " },
        [CATEGORY_VIRTUALIZATION] = { "virtualization", " kvm vmx svm xen hv pv pvclock virtio virtqueue vring "
                                                        "vhost vsock " },
        [CATEGORY_IDLE] = { "idle", " idle cpuidle mwait halt " },
        [CATEGORY_PROCESS] = { "process", " fork exec execve binprm elf pid signal sigaction ptrace kthread "
                                          "cgroup " },
        [CATEGORY_IPC] = { "ipc", " pipe unix eventfd ep epoll shm ipc splice " },
        [CATEGORY_TRACING] = { "tracing", " bpf perf ftrace trace kprobe uprobe unwind " },
        [CATEGORY_DRIVER] = { "driver", " pci usb acpi drm i915 amdgpu tty pty uart serial8250 dma iommu snd i2c " },
        [CATEGORY_LIBRARY] = { "library", " memcpy memset memmove memcmp strlen strcmp strncpy xa xas mas idr "
                                          "radix bitmap vsnprintf crc32 crc32c ZSTD LZ4 " },
        [CATEGORY_USER] = { "user", "" },
};

/* Verbs and the like, which come before the word that tells. */
static const char prefixes[] =
        " do try to get put set alloc free update handle check account clear find add del remove lookup init flush prepare enqueue dequeue raw native arch asm x86 x64 ia32 arm64 se compat generic common ";
/* Things that every part of the kernel handles, which tell only if no other word disagrees. */
static const char common_words[] =
        " anon page pages folio folios mm kmalloc kfree zone fault file inode path pid cgroup signal schedule wake wakeup irq interrupt clock timer tick idle pv bdev mas trace ";

const char *category_name(Category category) {
        return categories[category].name;
}

Category category_from_name(const char *name) {
        for (Category category = 0; category < CATEGORY_USER; category++)
                if (strcasecmp(name, categories[category].name) == 0)
                        return category;
        return CATEGORY_OTHER;
}

static bool list_has(const char *list, const char *word, size_t length) {
        char padded[20];

        return snprintf(padded, sizeof(padded), " %.*s ", (int) length, word) < (int) sizeof(padded) &&
               strstr(list, padded);
}

static Category category_of_word(const char *word, size_t length) {
        for (Category category = 0; category < CATEGORY_MAX; category++)
                if (list_has(categories[category].words, word, length))
                        return category;
        return CATEGORY_OTHER;
}

/* Names run from the subsystem to the detail, as in tcp_write_timer. So if the first word is not known, no later one
 * tells: vmgenid_poll is a driver's. */
Category category_guess(const char *symbol) {
        Category guess = CATEGORY_OTHER;

        for (size_t n; *(symbol += strspn(symbol, "_")) && *symbol != '.'; symbol += n) {
                Category category = category_of_word(symbol, n = strcspn(symbol, "_."));

                if (guess && category && category != guess)
                        return CATEGORY_OTHER;
                if (guess || list_has(prefixes, symbol, n))
                        continue;
                if (!list_has(common_words, symbol, n))
                        return category;
                guess = category;
        }
        return guess;
}
