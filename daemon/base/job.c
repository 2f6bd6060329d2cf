#include "daemon/base/job.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "proto/base/macro.h"

static void *thread_main(void *userdata) {
        const Job *job = userdata;

        job->run(job->userdata);
        eventfd_write(job->event_fd, 1);
        return NULL;
}

static void job_close(Job *job) {
        job->is_running = false;
        job->source = sd_event_source_disable_unref(job->source);
        closep(&job->event_fd);
}

static int on_finished(sd_event_source *source, int fd, uint32_t events, void *userdata) {
        Job *job = userdata;

        pthread_join(job->thread, NULL);
        job_close(job);
        if (job->done)
                job->done(job->userdata);
        return 0;
}

int job_start(Job *job, sd_event *event) {
        job->is_running = true;
        job->event_fd = eventfd(0, EFD_CLOEXEC);

        int r = job->event_fd < 0 ? -errno : 0;
        if (r >= 0 && event)
                r = sd_event_add_io(event, &job->source, job->event_fd, EPOLLIN, on_finished, job);
        if (r >= 0)
                r = -pthread_create(&job->thread, NULL, thread_main, job);
        if (r < 0)
                job_close(job);
        return r;
}

bool job_wait(Job *job, int timeout_msec) {
        struct pollfd finished = { .fd = job->event_fd, .events = POLLIN };

        if (!job->is_running)
                return true;
        while (poll(&finished, 1, timeout_msec) < 0 && errno == EINTR)
                continue;
        if (finished.revents)
                on_finished(job->source, job->event_fd, finished.revents, job);
        return finished.revents;
}

void job_detach(void *(*run)(void *userdata), void *userdata) {
        pthread_t thread;

        if (pthread_create(&thread, NULL, run, userdata) == 0)
                pthread_detach(thread);
        else
                run(userdata);
}
