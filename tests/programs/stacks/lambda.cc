/* main → a method → a lambda, with a method inlined into the lambda. */
#include "../burn.h"

namespace geometry {

template <typename T> struct Mesh {
        inline __attribute__((always_inline)) void refine(T seconds) {
                BURN(seconds);
        }

        DISTINCT void build(T seconds) {
                auto step = [&]() DISTINCT { refine(seconds); };

                step();
        }
};

} // namespace geometry

int main() {
        geometry::Mesh<double>().build(0.15);
        return 0;
}
