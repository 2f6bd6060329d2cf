// One wait on each of the C++ library's locks, and two that are only rest.
#include <condition_variable>
#include <future>
#include <mutex>
#include <shared_mutex>
#include <thread>

#include "burn.h"

namespace store {
std::mutex table_lock;
std::shared_mutex cache_lock;
} // namespace store

static std::mutex queue_lock;
static std::condition_variable queue_filled;
static std::promise<void> answer;
static bool done;

extern "C" {
DISTINCT void on_mutex() {
        std::lock_guard guard(store::table_lock);
}

DISTINCT void on_read() {
        std::shared_lock guard(store::cache_lock);
}

DISTINCT void on_condvar() {
        std::unique_lock guard(queue_lock);
        queue_filled.wait(guard, [] { return done; });
}

DISTINCT void on_future() {
        answer.get_future().wait();
}

DISTINCT void holder(std::thread *threads) {
        std::scoped_lock guard(store::table_lock, store::cache_lock);

        for (auto run : { on_mutex, on_read, on_condvar, on_future })
                *threads++ = std::thread(run);
        getchar();
}
}

// Holds the locks until stdin ends.
int main() {
        std::thread threads[4];

        holder(threads);
        {
                std::lock_guard guard(queue_lock);
                done = true;
        }
        queue_filled.notify_all();
        answer.set_value();
        for (auto &thread : threads)
                thread.join();
}
