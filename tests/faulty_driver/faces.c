/* How a hang shows, and what it leaves behind in this process. */
#include "faulty.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>

enum { LONGEST_HOLD = 25 };

static bool calls_block;
static cl_context dead_context;
static cl_event failed_event;
static cl_int dead_context_code, failed_event_code;

static bool face_is(const char *name)
{
    return !strcmp(setting("FAULTY_FACE", "never"), name);
}

/* The CODE of `KIND:CODE`, or 0 if the face is of another kind. */
static cl_int face_code(const char *kind)
{
    const char *face = setting("FAULTY_FACE", "never");
    size_t length = strlen(kind);
    if (strncmp(face, kind, length) || face[length] != ':')
        return 0;
    char *end;
    long code = strtol(face + length + 1, &end, 10);
    return code < 0 && !*end ? code : 0;
}

static const char *abort_message(void)
{
    if (face_is("abort:amd"))
        return "HW Exception by GPU node-1 (Agent handle: 0x55d0c0de0000) reason :GPU Hang\n";
    if (face_is("abort:intel"))
        return "Abort was called at 268 line in file:\n"
               "./shared/source/os_interface/linux/drm_neo.cpp\n";
    return face_is("abort:macos") ? "" : NULL;
}

void check_face(void)
{
    if (!(face_is("never") || face_is("blocks") || face_is("unkillable") || abort_message() ||
          face_code("error") || face_code("status") || face_code("immediate")))
        give_up("unknown FAULTY_FACE", getenv("FAULTY_FACE"));
}

/* Whether the face passes for a hang only on a device that has a watchdog. */
bool needs_a_watchdog(void)
{
    return face_code("error") || face_code("status") || face_is("blocks") ||
           face_is("abort:intel") || face_is("abort:macos");
}

static void sleep_for(double seconds)
{
    struct timespec left = {seconds, (seconds - (time_t)seconds) * 1e9};
    while (nanosleep(&left, &left))
        continue;
}

void block_forever(void)
{
    for (;;)
        pause();
}

/* Past any handler of LLVM's or Python's, which would add words of its own. */
static _Noreturn void die_by(int number)
{
    signal(number, SIG_DFL);
    raise(number);
    abort();
}

void crash(void)
{
    die_by(SIGSEGV);
}

/* A parent cannot reap a traced process before its tracer lets go, even after SIGKILL. The
 * tracer is an orphan in a session of its own, so that killing a group or a tree misses it. */
static _Noreturn void become_unkillable(void)
{
    double seconds = number_setting("FAULTY_HOLD", 20);
    seconds = seconds < LONGEST_HOLD ? seconds : LONGEST_HOLD;
    pid_t worker = getpid();
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* Yama otherwise allows only ancestors */
    pid_t child = fork();
    if (child == 0) {
        if (setsid() < 0 || fork() != 0)
            _exit(0);
        prctl(PR_SET_NAME, "faulty-holder");
        if (ptrace(PTRACE_SEIZE, worker, 0, PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL))
            give_up("cannot hold the process", "ptrace is not allowed");
        closefrom(0);
        sleep_for(seconds);
        _exit(0); /* which kills the worker, by EXITKILL */
    }
    waitpid(child, NULL, 0);
    sleep_for(seconds + 1);
    die_by(SIGKILL);
}

static cl_int kill_context(cl_context context, cl_int code)
{
    pocl.clRetainContext(context); /* so that no later one gets its address */
    dead_context = context;
    return dead_context_code = code;
}

/* Returns what clFinish is to return, if it returns. */
cl_int show_face(const char *kernel, cl_context context, cl_event event)
{
    if (face_code("immediate")) {
        log_launch(kernel, "crash");
        return kill_context(context, face_code("immediate"));
    }
    wedge_device();
    log_launch(kernel, "hang");
    if (face_is("never"))
        block_forever();
    if (face_is("unkillable"))
        become_unkillable();
    sleep_for(number_setting("FAULTY_DELAY", 2));
    if (abort_message()) {
        fputs(abort_message(), face_is("abort:intel") ? stdout : stderr); /* with no flush */
        die_by(SIGABRT);
    }
    if (face_code("error"))
        return kill_context(context, face_code("error"));
    if (face_code("status")) {
        pocl.clRetainEvent(event);
        failed_event = event;
        failed_event_code = face_code("status");
    }
    calls_block = face_is("blocks");
    return CL_SUCCESS;
}

cl_int context_error(cl_context context)
{
    if (calls_block)
        block_forever();
    return context && context == dead_context ? dead_context_code : CL_SUCCESS;
}

cl_int event_error(cl_event event)
{
    if (calls_block)
        block_forever();
    return event && event == failed_event ? failed_event_code : CL_SUCCESS;
}
