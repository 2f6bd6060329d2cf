/* A likelihood-ratio test of two counts. Unlike a z-score, it holds up when counts are small and one profile is far
 * longer than the other. */
#include "client/analysis/noise.h"

#include <math.h>

#include "proto/base/macro.h"

/* A timer that always finds a thread running counts its time almost exactly, but not quite. */
#define VARIANCE_MIN 0.05

static double deviance(double observed, double expected) {
        return observed > 0 ? 2 * observed * log(observed / expected) : 0;
}

/* Each tick finds the function running or not, so the count is binomial: it varies less than a Poisson count does. */
static double variance(const Observation *observation) {
        double filled = observation->capacity > 0 ? observation->amount / observation->capacity : 0;

        return observation->amount / observation->weight * MAX(1 - filled, VARIANCE_MIN);
}

double noise_probability(const Observation *a, const Observation *b) {
        if (a->weight <= 0 || b->weight <= 0 || a->exposure <= 0 || b->exposure <= 0 || a->amount + b->amount <= 0)
                return 1;

        double count_a = a->amount / a->weight, n = count_a + b->amount / b->weight;
        double chances_a = a->exposure / a->weight, chances_b = b->exposure / b->weight;
        double expected_a = n * chances_a / (chances_a + chances_b);

        /* A continuity correction: counts are whole, and the test's distribution is not. */
        if (fabs(count_a - expected_a) <= 0.5)
                return 1;
        count_a -= copysign(0.5, count_a - expected_a);

        double ratio = deviance(count_a, expected_a) + deviance(n - count_a, n - expected_a);
        return erfc(sqrt(MAX(ratio, 0.0) * n / (variance(a) + variance(b)) / 2));
}
