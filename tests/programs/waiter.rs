// One wait on each of Rust's locks, and two that are only rest. Holds the locks until stdin ends.
use std::sync::{Condvar, Mutex, RwLock};
use std::{io, thread};

static TABLE_LOCK: Mutex<u64> = Mutex::new(0);
static CACHE_LOCK: RwLock<u64> = RwLock::new(0);
static DONE: Mutex<bool> = Mutex::new(false);
static QUEUE_FILLED: Condvar = Condvar::new();

#[inline(never)]
fn on_mutex() {
    *TABLE_LOCK.lock().unwrap() += 1;
}

#[inline(never)]
fn on_read() {
    assert_eq!(*CACHE_LOCK.read().unwrap(), 0);
}

#[inline(never)]
fn on_condvar() {
    drop(QUEUE_FILLED.wait_while(DONE.lock().unwrap(), |done| !*done));
}

#[inline(never)]
fn on_park() {
    thread::park();
    assert!(!thread::panicking());
}

#[inline(never)]
fn holder() -> [thread::JoinHandle<()>; 4] {
    let _guards = (TABLE_LOCK.lock().unwrap(), CACHE_LOCK.write().unwrap());
    let threads = [on_mutex, on_read, on_condvar, on_park].map(thread::spawn);
    io::stdin().read_line(&mut String::new()).unwrap();
    threads
}

fn main() {
    let threads = holder();
    *DONE.lock().unwrap() = true;
    QUEUE_FILLED.notify_all();
    for handle in threads {
        handle.thread().unpark();
        handle.join().unwrap();
    }
}
