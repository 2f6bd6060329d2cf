/* Three functions with the same code. One is called by its name, one through a pointer, and one never. */
#ifdef STATIC
#define FOLDABLE static __attribute__((noinline))
#else
#define FOLDABLE __attribute__((noinline))
#endif

#define SUM(name)                                  \
        FOLDABLE void name(void) {                 \
                for (int i = 0; i < 50000000; i++) \
                        sink = sink * 31 + i;      \
        }

static volatile unsigned sink;

#if defined HOST
void sum_ages(void), sum_prices(void), sum_weights(void);
#elif defined ALIASES
SUM(sum_ages)
void sum_prices(void) __attribute__((alias("sum_ages"))), sum_weights(void) __attribute__((weak, alias("sum_ages")));
#else
SUM(sum_ages)
SUM(sum_prices)
SUM(sum_weights)
#endif

#ifndef LIBRARY
void (*volatile pointer)(void) = sum_weights;

__attribute__((noinline)) void by_name(int rarely) {
        if (rarely)
                sum_ages();
        sum_prices();
        sink++;
}

__attribute__((noinline)) void by_pointer(void) {
        pointer();
        sink++;
}

int main(int argc, char **argv) {
        by_name(argc > 5);
        by_pointer();
        return 0;
}
#endif
