#include "daemon/serve/worker.h"

#include "daemon/serve/server.h"

static void on_thread(void *userdata) {
        Worker *worker = userdata;

        worker->result = worker->run(worker, &worker->error);
}

static void on_done(void *userdata) {
        _cleanup_free_ Worker *worker = userdata;
        Call *call = worker->call;

        array_remove_value(&worker->server->workers, worker);
        account_end_work(worker->account, worker->lane, clock_now_ns(CLOCK_MONOTONIC) - worker->started_ns);
        if (call) {
                call->worker = NULL;
                if (worker->result < 0)
                        call_fail(call, &worker->error);
                else
                        worker->finish(worker, call);
        }
        if (worker->release)
                worker->release(worker);
}

void worker_start(Worker *worker, Call *call) {
        call->worker = worker;
        worker->server = call->server;
        worker->call = call;
        worker->account = call->peer->account;
        worker->lane = call->turn.lane;
        worker->started_ns = clock_now_ns(CLOCK_MONOTONIC);
        worker->job = (Job){ on_thread, on_done, worker };
        array_push(&worker->server->workers, worker);
        account_begin_work(worker->account, worker->lane);

        if (worker->is_brief)
                on_thread(worker);
        else if (job_start(&worker->job, worker->server->event) >= 0)
                return;
        else
                worker->result = error_set(&worker->error, EAGAIN, "limit", "cannot start a thread; try again");
        on_done(worker);
}

void worker_cancel(Worker *worker) {
        worker->call = NULL;
        worker->cancelled = true;
}
