/* Settings, and the state that processes share through the folder FAULTY_STATE. */
#include "faulty.h"

#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <sys/stat.h>
#include <time.h>

/* A mistake in a test must not pass for a simulated failure, so this is no abort(). */
void give_up(const char *problem, const char *subject)
{
    fprintf(stderr, "faulty driver: %s: %s\n", problem, subject);
    _exit(78);
}

const char *setting(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

double number_setting(const char *name, double fallback)
{
    const char *text = setting(name, NULL);
    if (!text)
        return fallback;
    char *end;
    double value = strtod(text, &end);
    if (*end || !(value >= 0))
        give_up("not a number of 0 or more", name);
    return value;
}

bool has_bug(const char *name)
{
    char *list = strdupa(setting("FAULTY_BUG", "")), *rest;
    bool found = false;
    for (char *bug = strtok_r(list, ", ", &rest); bug; bug = strtok_r(NULL, ", ", &rest)) {
        char word[32];
        snprintf(word, sizeof word, " %s ", bug);
        if (!strstr(" round size buffers loop listing pressure leftover stray ", word))
            give_up("unknown FAULTY_BUG", bug);
        found |= !strcmp(bug, name);
    }
    return found;
}

bool state_path(const char *name, char path[PATH_MAX])
{
    const char *folder = setting("FAULTY_STATE", NULL);
    return folder && snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX;
}

/* Returns the file's new length, or 0 without a folder. Appends are atomic between processes. */
static off_t append(const char *name, const char *text)
{
    char path[PATH_MAX];
    if (!state_path(name, path))
        return 0;
    mkdir(getenv("FAULTY_STATE"), 0777);
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (file < 0 || write(file, text, strlen(text)) < 0)
        give_up("cannot write", path);
    off_t length = lseek(file, 0, SEEK_CUR);
    close(file);
    return length;
}

static uint64_t splitmix64(uint64_t x)
{
    x += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

static struct timespec now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time;
}

/* The counter is the length of the file of that name. Without a folder the clock stands in. */
bool draw(const char *counter, double probability)
{
    uint64_t count = append(counter, ".");
    uint64_t bits = splitmix64(number_setting("FAULTY_SEED", 0));
    for (const char *letter = counter; *letter; letter++)
        bits = splitmix64(bits + *letter);
    bits = splitmix64(bits + (count ? count : (uint64_t)now().tv_nsec));
    return (bits >> 11) * 0x1p-53 < probability;
}

void log_launch(const char *kernel, const char *outcome)
{
    char line[512];
    struct timespec time = now();
    snprintf(line, sizeof line, "%.3f %s %s\n", time.tv_sec + time.tv_nsec / 1e9, kernel, outcome);
    append("log", line);
}

void wedge_device(void)
{
    if (strcmp(setting("FAULTY_WEDGE", "0"), "0"))
        append("dead", "");
}

bool is_wedged(const char *manner)
{
    char path[PATH_MAX];
    return !strcmp(setting("FAULTY_WEDGE", "0"), manner) && state_path("dead", path) &&
           access(path, F_OK) == 0;
}
