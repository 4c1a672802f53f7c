/* When waiting for a launch in the application's own thread could deadlock, and what is done then.
 */
#include "layer.h"

#include <pthread.h>
#include <signal.h>
#include <time.h>

typedef struct {
    void (*function)(void *);
    void *argument;
} Job;

typedef struct {
    EventCallback function;
    void *data;
} Listener;

static atomic_int open_user_events, helpers;
static atomic_bool shares_memory;  /* so a kernel may be waiting for the host */
static atomic_bool has_called_off; /* the application has failed an event, and what waits for it */
static _Thread_local int callback_depth;

bool may_wait(void)
{
    return open_user_events <= 0 && !shares_memory && !callback_depth;
}

void stop_waiting(void)
{
    shares_memory = true;
}

/* Of a launch that has been waited for; 0 unless the driver is to blame. */
Status failure_of(Handle event, Status of_the_wait)
{
    Status status = of_the_wait;
    if (!status && event)
        next.GetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL);
    return status < 0 && !has_called_off ? status : 0;
}

static void *run_job(void *argument)
{
    Job *job = argument;
    job->function(job->argument);
    free(job);
    helpers--;
    return NULL;
}

/* A helper must not call a driver that is being shut down. */
static void wait_for_helpers(void)
{
    for (int waits = 0; helpers && waits < 200; waits++)
        nanosleep(&(struct timespec){.tv_nsec = 10000000}, NULL);
}

void in_a_helper(void (*function)(void *), void *argument)
{
    static atomic_flag is_prepared = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&is_prepared))
        atexit(wait_for_helpers);
    Job *job = copied(&(Job){function, argument}, sizeof *job);
    pthread_t thread;
    sigset_t all, before; /* the application's signals are not for this thread */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    helpers++;
    const int error = pthread_create(&thread, NULL, run_job, job);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        run_job(job);
    else
        pthread_detach(thread);
}

static Handle create_user_event(Handle context, Status *status)
{
    const Handle event = next.CreateUserEvent(context, status);
    open_user_events += event != NULL;
    return event;
}

static Status set_user_event(Handle event, Status outcome)
{
    if (outcome < 0)
        has_called_off = true;
    const Status status = next.SetUserEventStatus(event, outcome);
    open_user_events -= status == 0;
    return status;
}

static void call_back(Handle event, Status status, void *argument)
{
    Listener *listener = argument;
    callback_depth++;
    listener->function(event, status, listener->data);
    callback_depth--;
    free(listener);
}

static Status set_callback(Handle event, Status when, EventCallback function, void *data)
{
    Listener *listener = copied(&(Listener){function, data}, sizeof *listener);
    const Status status = next.SetEventCallback(event, when, function ? call_back : NULL, listener);
    if (status)
        free(listener);
    return status;
}

void watch_events(void)
{
    hooks.CreateUserEvent = create_user_event;
    hooks.SetUserEventStatus = set_user_event;
    hooks.SetEventCallback = set_callback;
}
