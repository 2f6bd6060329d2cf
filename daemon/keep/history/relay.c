#include "daemon/keep/history/relay.h"

#include <pthread.h>

typedef struct Race {
        const Relay *relay;
        pthread_mutex_t lock;
        pthread_cond_t moved;
        size_t n_taken, n_finished;
        bool ended;
} Race;

static void *race_run(void *userdata) {
        Race *race = userdata;
        const Relay *relay = race->relay;

        pthread_mutex_lock(&race->lock);
        while (!race->ended && race->n_taken < relay->n_items) {
                size_t position = race->n_taken++;

                pthread_mutex_unlock(&race->lock);
                void *item = relay->prepare(position, relay->userdata);
                pthread_mutex_lock(&race->lock);

                while (race->n_finished < position)
                        pthread_cond_wait(&race->moved, &race->lock);
                if (race->ended)
                        relay->discard(item);
                else
                        race->ended = !relay->finish(item, relay->userdata);
                race->n_finished++;
                pthread_cond_signal(&race->moved);
        }
        pthread_mutex_unlock(&race->lock);
        return NULL;
}

void relay_run(const Relay *relay) {
        Race race = { relay, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
        pthread_t partner;
        bool has_partner = relay->n_items > 1 && pthread_create(&partner, NULL, race_run, &race) == 0;

        race_run(&race);
        if (has_partner)
                pthread_join(partner, NULL);
}
