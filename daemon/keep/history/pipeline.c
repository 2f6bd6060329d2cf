#include "daemon/keep/history/pipeline.h"

#include "daemon/base/job.h"

typedef struct Progress {
        const Pipeline *pipeline;
        pthread_mutex_t lock;
        pthread_cond_t moved;
        size_t n_taken, n_finished;
        bool ended;
} Progress;

static void progress_run(void *userdata) {
        Progress *progress = userdata;
        const Pipeline *pipeline = progress->pipeline;

        pthread_mutex_lock(&progress->lock);
        while (!progress->ended && progress->n_taken < pipeline->n_items) {
                size_t position = progress->n_taken++;

                pthread_mutex_unlock(&progress->lock);
                void *item = pipeline->prepare(position, pipeline->userdata);
                pthread_mutex_lock(&progress->lock);

                while (progress->n_finished < position)
                        pthread_cond_wait(&progress->moved, &progress->lock);
                if (progress->ended)
                        pipeline->discard(item);
                else
                        progress->ended = !pipeline->finish(item, pipeline->userdata);
                progress->n_finished++;
                pthread_cond_signal(&progress->moved);
        }
        pthread_mutex_unlock(&progress->lock);
}

void pipeline_run(const Pipeline *pipeline) {
        Progress progress = { pipeline, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER };
        Job helper = { progress_run, .userdata = &progress };

        if (pipeline->n_items > 1)
                job_start(&helper, NULL);
        progress_run(&progress);
        job_wait(&helper, -1);
}
