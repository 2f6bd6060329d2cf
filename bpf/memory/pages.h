/* SPDX-License-Identifier: MIT OR GPL-2.0 */
/* The pages that are followed: one in each block of frames, chosen by a hash, so that the rest need no lookup when they
 * are freed. What a page is for cannot be told when it is allocated, and so is looked up when it is listed. */
#pragma once

#include "bpf/memory/sizes.h"

#define BLOCKS_PER_ALLOCATION_MAX 128
#define PAGE_MAPPING_ANON 1
#define PAGE_IS_TAIL 1 /* in the word that is otherwise `lru.next` */
/* By then an anonymous page has been mapped. */
#define PAGE_SETTLED_NS 5000000000ULL

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct page {
        struct list_head lru;
        void *mapping;
        atomic_t _mapcount;
        atomic_t compound_mapcount; /* in the first tail, before Linux 6.3 */
};

struct folio {
        atomic_t _entire_mapcount;
};

#pragma clang attribute pop

struct followed_page {
        __u64 touch, time_ns;
        __u64 head; /* the first page of its allocation */
        __u32 pid, exec_id;
        __u64 weight_shift;
};

/* By the address of the struct page. A listing visits every bucket, so the large map, which the daemon sizes for all of
 * memory, is only for those that the small one has no room for. */
struct {
        __uint(type, BPF_MAP_TYPE_HASH);
        __uint(max_entries, 4096);
        __type(key, __u64);
        __type(value, struct followed_page);
} followed_pages SEC(".maps"), more_followed_pages SEC(".maps");

__u64 n_more_followed;

/* Linux 6.1 takes only the stack, or another map, for a value: so it is copied. */
static __always_inline void page_follow(__u64 page, struct followed_page followed) {
        if (bpf_map_update_elem(&followed_pages, &page, &followed, BPF_ANY) != 0 &&
            bpf_map_update_elem(&more_followed_pages, &page, &followed, BPF_ANY) == 0)
                __sync_fetch_and_add(&n_more_followed, 1);
}

static __always_inline void page_forget(__u64 page) {
        bpf_map_delete_elem(&followed_pages, &page);
        if (n_more_followed > 0 && bpf_map_delete_elem(&more_followed_pages, &page) == 0)
                __sync_fetch_and_add(&n_more_followed, -1);
}

/* The address of the allocation's followed page in the `n`th block that it touches; 0 if that page is not in it. Frames
 * are numbered here by the address of their struct page, which differs from their real number by a constant. */
static __always_inline __u64 allocation_followed_page(__u64 head, __u32 order, __u64 n) {
        __u64 page_size = bpf_core_type_size(struct page), first = head / page_size;
        __u64 shift = memory_settings.block_shift, block = (first >> shift) + n;
        __u64 offset = (block << shift) + (block * 0x9e3779b97f4a7c15ULL >> (64 - shift)) - first;

        return offset >> order ? 0 : head + offset * page_size;
}

/* How many blocks it can touch. */
static __always_inline __u32 allocation_blocks(__u32 order) {
        return order == 0 ? 1 : (1U << order >> memory_settings.block_shift) + 2;
}

/* A NULL `followed` forgets the page. Returns whether the block has one. */
__noinline int block_follow(__u64 head, __u32 order, __u32 n, struct followed_page *followed) {
        __u64 page = allocation_followed_page(head, order, n);

        if (page && followed)
                page_follow(page, *followed);
        else if (page)
                page_forget(page);
        return page != 0;
}

static __always_inline void allocation_follow(__u64 head, __u32 order, struct followed_page *followed) {
        for (__u32 n = 0; n < BLOCKS_PER_ALLOCATION_MAX && n < allocation_blocks(order); n++)
                block_follow(head, order, n, followed);
}

/* May be true of a large allocation that has none. */
static __always_inline bool allocation_is_followed(__u64 head, __u32 order) {
        return order >= memory_settings.block_shift || allocation_followed_page(head, order, 0) ||
               (order > 0 && allocation_followed_page(head, order, 1));
}

static __always_inline bool page_is_tail(struct page *page) {
        return (__u64) BPF_CORE_READ(page, lru.next) & PAGE_IS_TAIL;
}

/* -1 if it is not anonymous. A huge page may have been split since it was allocated. */
__noinline int page_count_mappings(__u64 page_address, __u64 head_address) {
        struct page *page = (void *) page_address, *head = page_is_tail(page) ? (void *) head_address : page;
        struct page *second = (void *) head + bpf_core_type_size(struct page);
        struct folio *folio = (void *) head;
        int n = BPF_CORE_READ(page, _mapcount.counter) + 1;

        if (!((__u64) BPF_CORE_READ(head, mapping) & PAGE_MAPPING_ANON))
                return -1;
        if (page_is_tail(second))
                n += 1 + (bpf_core_field_exists(folio->_entire_mapcount)
                                  ? BPF_CORE_READ(folio, _entire_mapcount.counter)
                                  : BPF_CORE_READ(second, compound_mapcount.counter));
        return n < 0 ? 0 : n > 2 ? 2 : n;
}

static __always_inline struct record_pages *stage_pages(struct stage *stage) {
        return (void *) stage->tail;
}

__noinline int pages_flush(__u32 stage_index) {
        struct stage *stage = stage_at(stage_index);

        if (!stage)
                return 0;

        struct record_pages *record = stage_pages(stage);
        __u64 size = __builtin_offsetof(struct record_pages, pages) + record->n_pages * sizeof(struct page_state);
        record->note = (struct record_note){ header_now(RECORD_PAGES), .stream = memory_settings.stream };
        OPAQUE(size);
        if (record->n_pages > 0 && size <= sizeof(*record))
                note_send(record, size, record->victim);
        record->n_pages = 0;
        return 0;
}

struct page_listing {
        __u64 now_ns;
        __u32 stage_index, victim;
};

static long page_list(void *map, __u64 *page, struct followed_page *followed, struct page_listing *listing) {
        if (listing->victim && followed->pid != listing->victim)
                return 0;

        int n_mappings = page_count_mappings(*page, followed->head);
        if (n_mappings < 0 && followed->time_ns + PAGE_SETTLED_NS < listing->now_ns) {
                page_forget(*page);
                return 0;
        }

        struct stage *stage = stage_at(listing->stage_index);
        if (!stage)
                return 1;

        struct record_pages *record = stage_pages(stage);
        record->pages[record->n_pages++ & (RECORD_PAGES_MAX - 1)] =
                (struct page_state){ followed->touch, followed->exec_id, followed->weight_shift,
                                     .n_mappings = n_mappings < 0 ? 0 : n_mappings };
        if (record->n_pages >= RECORD_PAGES_MAX)
                pages_flush(listing->stage_index);
        return 0;
}

/* Those of one process, or of all for 0. */
static __always_inline void pages_send(__u32 victim) {
        struct page_listing listing = { bpf_ktime_get_boot_ns(), stage_claim(), victim };
        struct stage *stage = stage_at(listing.stage_index);

        if (!stage) {
                __sync_fetch_and_add(&n_unsent, 1);
                return;
        }
        stage_pages(stage)->victim = victim;
        stage_pages(stage)->n_pages = 0;

        __u32 stage_index = listing.stage_index;
        bpf_for_each_map_elem(&followed_pages, page_list, &listing, 0);
        if (n_more_followed > 0)
                bpf_for_each_map_elem(&more_followed_pages, page_list, &listing, 0);
        pages_flush(stage_index);
        stage_release(stage);
}
