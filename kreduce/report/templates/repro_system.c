/* Starting and ending the child, and hearing from it. The status of one that died is negative. */
#ifdef _WIN32
struct process { HANDLE handle, news, kept; };
#define TO_PARENT "KREDUCE_REPRO_PIPE"
#define setenv(name, value, overwrite) _putenv_s(name, value)

static double now(void) { return (double)GetTickCount64() / 1e3; }

/* There is no fork, so the child is this program again, and finds its pipe in a variable. */
static int start(struct process *process, const char *wanted)
{
    if (getenv(TO_PARENT)) {
        to_parent = _open_osfhandle((intptr_t)atoll(getenv(TO_PARENT)), 0);
        child(wanted);
    }
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, TRUE};
    STARTUPINFOA streams = {.cb = sizeof streams};
    PROCESS_INFORMATION started;
    char number[32];
    if (!CreatePipe(&process->news, &process->kept, &inherited, 0))
        return 0;
    snprintf(number, sizeof number, "%lld", (long long)(intptr_t)process->kept);
    SetEnvironmentVariableA(TO_PARENT, number);
    SetErrorMode(SEM_NOGPFAULTERRORBOX); /* a crash must not wait for a click */
    if (!CreateProcessA(NULL, GetCommandLineA(), NULL, NULL, TRUE, 0, NULL, NULL, &streams, &started))
        return 0;
    CloseHandle(started.hThread);
    process->handle = started.hProcess;
    return 1;
}

static int hear(struct process *process, char *byte, int milliseconds)
{
    DWORD count = 0;
    if (PeekNamedPipe(process->news, NULL, 0, NULL, &count, NULL) && count)
        return ReadFile(process->news, byte, 1, &count, NULL);
    Sleep((DWORD)milliseconds);
    return 0;
}

static int has_ended(struct process *process, int *status)
{
    DWORD code;
    if (WaitForSingleObject(process->handle, 0) || !GetExitCodeProcess(process->handle, &code))
        return 0;
    if ((*status = (int)code) < 0)
        printf("the process died of exception %#lx\n", (unsigned long)code);
    return 1;
}

static void dismiss(struct process *process, int is_hung)
{
    if (is_hung)
        TerminateProcess(process->handle, 1);
    CloseHandle(process->handle);
    CloseHandle(process->news);
    CloseHandle(process->kept);
}
#else
struct process { pid_t id; int ends[2]; };

static double now(void)
{
    struct timespec reading;
    clock_gettime(CLOCK_MONOTONIC, &reading);
    return (double)reading.tv_sec + (double)reading.tv_nsec / 1e9;
}

/* The writing end stays open in the parent, so that poll waits instead of reporting its closing. */
static int start(struct process *process, const char *wanted)
{
    process->id = pipe(process->ends) == 0 ? fork() : -1;
    if (process->id == 0) {
        close(process->ends[0]);
        to_parent = process->ends[1];
        child(wanted);
    }
    return process->id > 0;
}

static int hear(struct process *process, char *byte, int milliseconds)
{
    struct pollfd news = {process->ends[0], POLLIN, 0};
    return poll(&news, 1, milliseconds) > 0 && read(news.fd, byte, 1) == 1;
}

static int has_ended(struct process *process, int *status)
{
    int raw;
    if (waitpid(process->id, &raw, WNOHANG) != process->id)
        return 0;
    if ((*status = WIFSIGNALED(raw) ? -1 : WEXITSTATUS(raw)) < 0)
        printf("the process died of signal %d (%s)\n", WTERMSIG(raw), strsignal(WTERMSIG(raw)));
    return 1;
}

static void dismiss(struct process *process, int is_hung)
{
    if (is_hung)
        kill(process->id, SIGKILL); /* and no wait: one that is stuck in a driver may never end */
    close(process->ends[0]);
    close(process->ends[1]);
}
#endif
