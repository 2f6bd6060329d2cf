/* Overloads, methods, lambdas, and names that differ only after their first kilobyte. */
#include <utility>

#include "work.h"

struct Image {
        DISTINCT Image() {
                WORK;
        }
        DISTINCT Image(const Image &) {
                WORK;
        }
        DISTINCT void size() {
                WORK;
        }
        DISTINCT void size() const {
                WORK;
        }
};

DISTINCT void encode(int) {
        WORK;
}
DISTINCT void encode(const char *) {
        WORK;
}
DISTINCT void decode(int) {
        WORK;
}
DISTINCT void parse(int) {
        WORK;
}
DISTINCT void parse(double) {
        WORK;
} /* is never called */
INLINED void clamp(int) {
        WORK;
}
INLINED void clamp(double) {
        WORK;
}

namespace {
struct Cart {
        INLINED void total() {
                WORK;
        }
};
struct Invoice {
        INLINED void total() {
                WORK;
        }
};
} // namespace

template <int N> struct column_of_a_table {};
template <class... Columns> struct Table {
        DISTINCT void insert_row() {
                WORK;
        }
        DISTINCT void erase_row() {
                WORK;
        }
};
template <int... N> Table<column_of_a_table<N>...> make_table(std::integer_sequence<int, N...>) {
        return {};
}

DISTINCT int main() {
        ROUNDS {
                Image first;
                const Image second(first);
                auto table = make_table(std::make_integer_sequence<int, 120>());

                first.size();
                second.size();
                encode(1);
                encode("x");
                decode(1);
                parse(1);
                clamp(1);
                clamp(1.0);
                Cart().total();
                Invoice().total();
                table.insert_row();
                table.erase_row();
                []() __attribute__((always_inline)) {
                        WORK;
                }
                ();
                []() __attribute__((always_inline)) {
                        WORK;
                }
                ();
        }
        return 0;
}
