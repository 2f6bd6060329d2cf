/* Could chance alone have made two sampled amounts differ as they do? */
#pragma once

typedef struct Observation {
        double amount;   /* the sum of the samples' values */
        double weight;   /* the value that one sample stands for */
        double exposure; /* what the amount is compared per: 1, the time sampled, or the profile's total */
        double capacity; /* the most that the amount could have been; 0 if there is no such limit */
} Observation;

/* The probability of a difference this large, either way, if the true amount per exposure is the same in both. */
double noise_probability(const Observation *a, const Observation *b);
