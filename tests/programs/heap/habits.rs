// keep_boxes() ends with 64 MiB. With `--cfg arena`, memory comes from an allocator that never calls malloc().

// Debian 12's Rust has no std::hint::black_box.
fn black_box(block: Vec<u8>) -> Vec<u8> {
    unsafe { std::arch::asm!("/* {0} */", in(reg) block.as_ptr()) };
    block
}

#[cfg(arena)]
mod arena {
    use std::alloc::{GlobalAlloc, Layout};
    use std::sync::atomic::{AtomicUsize, Ordering};

    static mut BYTES: [u8; 1 << 28] = [0; 1 << 28];
    struct Arena(AtomicUsize);

    unsafe impl GlobalAlloc for Arena {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            let start = self.0.fetch_add(layout.size() + layout.align(), Ordering::Relaxed);
            let block = (std::ptr::addr_of_mut!(BYTES) as *mut u8).add(start);
            block.add(block.align_offset(layout.align()))
        }
        unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
    }

    #[global_allocator]
    static ARENA: Arena = Arena(AtomicUsize::new(0));
}

#[no_mangle]
#[inline(never)]
fn keep_boxes() {
    for _ in 0..2048 {
        std::mem::forget(black_box(Vec::<u8>::with_capacity(32 * 1024)));
    }
}

#[no_mangle]
#[inline(never)]
fn drop_boxes() {
    for _ in 0..2048 {
        black_box(Vec::<u8>::with_capacity(32 * 1024));
    }
}

fn main() {
    keep_boxes();
    drop_boxes();
}
