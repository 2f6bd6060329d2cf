// Two instances of a generic function, and two closures of one function.
#[inline(always)]
fn work(seed: u64) -> u64 {
    let mut sum = seed;
    for i in 0..40_000_000 {
        sum = sum.wrapping_mul(31) ^ (sum >> 7) ^ i;
    }
    sum
}

#[inline(never)]
fn digest<T: Into<u64>>(value: T) -> u64 {
    work(value.into()) + std::mem::size_of::<T>() as u64
}

#[inline(never)]
fn call(closure: &dyn Fn(u64) -> u64, seed: u64) -> u64 {
    let closure = unsafe { std::ptr::read_volatile(&closure) };
    closure(seed) + 1
}

fn main() {
    let n = std::env::args().count();
    let first = call(&|seed| work(seed) + 2, n as u64);
    let second = call(&|seed| work(seed) + 3, n as u64);
    println!("{}", digest(n as u8) ^ digest(n as u32) ^ first ^ second);
}
