/* The recording on disk. Each entry is a folder of hard links into data/, so the file system
 * counts who still needs a blob, across processes. */
#include "layer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MOST_UNCHECKED = 1000 };
static const char CHECKED[] = "checked"; /* kreduce leaves this mark in an entry */

State *state;
static char *root;

typedef struct {
    char text[PATH_MAX];
} Path;

static Path path_of(const char *folder, const char *file)
{
    Path path;
    snprintf(path.text, sizeof path.text, "%s/%s/%s", root, folder, file);
    return path;
}

bool open_store(void)
{
    const char *folder = getenv("KREDUCE_RECORDING");
    if (!folder)
        return false;
    root = copied(folder, strlen(folder));
    const int file = open(path_of(".", "state").text, O_RDWR | O_CLOEXEC);
    void *shared = mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (file >= 0)
        close(file);
    state = shared == MAP_FAILED ? NULL : shared;
    return state != NULL;
}

/* Zeroed, with a NUL after it. */
void *allocated(size_t size)
{
    void *memory = calloc(size + 1, 1);
    if (!memory)
        abort();
    return memory;
}

void *copied(const void *bytes, size_t size)
{
    return size ? memcpy(allocated(size), bytes, size) : allocated(0);
}

static uint64_t stirred(uint64_t lane, uint64_t word)
{
    lane = (lane ^ word) * 0x9e3779b97f4a7c15;
    return (lane ^ lane >> 29) * 0xbf58476d1ce4e5b9 ^ lane >> 47;
}

/* Fast, and no defence against forgery: it only finds data that is stored already. */
void name_blob(Blob *blob)
{
    uint64_t lanes[4] = {1, 2, 3, blob->size}, words[4], halves[2] = {5, 7};
    const char *bytes = blob->bytes;
    for (size_t at = 0; at < blob->size; at += sizeof words) {
        if (blob->size - at >= sizeof words)
            memcpy(words, bytes + at, sizeof words);
        else
            memcpy(memset(words, 0, sizeof words), bytes + at, blob->size - at);
        for (int i = 0; i < 4; i++)
            lanes[i] = stirred(lanes[i], words[i]);
    }
    for (int i = 0; i < 8; i++)
        halves[i / 4] = stirred(halves[i / 4], lanes[i % 4]);
    snprintf(blob->digest, DIGEST_SIZE, "%016" PRIx64 "%016" PRIx64, halves[0], halves[1]);
}

/* A JSON string with one character for each byte. */
void put_text(FILE *json, const char *text)
{
    fputc('"', json);
    for (const unsigned char *at = (const unsigned char *)(text ? text : ""); *at; at++) {
        const bool is_plain = *at >= ' ' && *at <= '~' && *at != '"' && *at != '\\';
        fprintf(json, is_plain ? "%c" : "\\u%04x", *at);
    }
    fputc('"', json);
}

/* The program goes on; kreduce tells the user. */
static bool note_error(void)
{
    state->write_error = errno;
    return false;
}

static bool write_file(const char *path, const char *bytes, size_t size, bool is_durable)
{
    const int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0)
        return note_error();
    bool is_good = true;
    while (size && is_good) {
        const ssize_t written = write(file, bytes, size);
        if (written > 0)
            bytes += written, size -= written;
        else if (errno != EINTR)
            is_good = note_error();
    }
    if (is_good && is_durable && fsync(file))
        is_good = note_error();
    close(file);
    if (!is_good)
        unlink(path);
    return is_good;
}

static void sync_folder(const char *folder)
{
    const int file = open(path_of(folder, "").text, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        fsync(file);
        close(file);
    }
}

void begin_entry(const char *entry)
{
    if (mkdir(path_of(entry, "").text, 0777))
        note_error();
}

void save_blob(const char *entry, const Blob *blob)
{
    const Path shared = path_of("data", blob->digest), own = path_of(entry, blob->digest);
    if (link(shared.text, own.text) == 0 || access(own.text, F_OK) == 0)
        return;
    if (write_file(own.text, blob->bytes, blob->size, true)) {
        state->bytes += blob->size;
        if (link(own.text, shared.text))
            errno = 0; /* it is only not shared, as on a file system without links */
    }
}

/* It appears whole or not at all. */
void save_record(const char *entry, const char *file, const char *json, bool is_durable)
{
    const Path partial = path_of(entry, "partial");
    if (write_file(partial.text, json, strlen(json), is_durable))
        rename(partial.text, path_of(entry, file).text);
    if (is_durable) {
        sync_folder(entry);
        sync_folder(".");
    }
}

/* An empty file, which need not outlast the machine. */
void save_mark(const char *entry, const char *name)
{
    write_file(path_of(entry, name).text, "", 0, false);
}

void remove_mark(const char *entry, const char *name)
{
    unlink(path_of(entry, name).text);
}

static void remove_blob(const char *entry, const char *digest)
{
    const Path shared = path_of("data", digest), own = path_of(entry, digest);
    struct stat mine, theirs;
    if (stat(own.text, &mine) || unlink(own.text))
        return;
    const bool is_shared = stat(shared.text, &theirs) == 0 && theirs.st_ino == mine.st_ino;
    if (is_shared ? theirs.st_nlink == 1 && unlink(shared.text) == 0 : mine.st_nlink == 1)
        state->bytes -= mine.st_size;
}

void remove_entry(const char *entry)
{
    unlink(path_of(entry, "start.json").text); /* first, so that it never looks unfinished */
    unlink(path_of(entry, "end.json").text);
    unlink(path_of(entry, CHECKED).text);
    DIR *folder = opendir(path_of(entry, "").text);
    if (!folder)
        return;
    for (const struct dirent *file; (file = readdir(folder));)
        if (strlen(file->d_name) == DIGEST_SIZE - 1)
            remove_blob(entry, file->d_name);
    closedir(folder);
    rmdir(path_of(entry, "").text);
}

static bool has_file(uint64_t number, const char *file)
{
    char entry[NAME_SIZE];
    name_launch(entry, number);
    return access(path_of(entry, file).text, F_OK) == 0;
}

static bool is_too_large(void)
{
    return (int64_t)state->bytes > (int64_t)state->most_bytes;
}

/* One that is still running stays, and removes itself when it ends. Where launches are
 * checked, kreduce sets `oldest` back to it afterwards. */
void forget_old_launches(uint64_t newest)
{
    const uint64_t first_unchecked = state->checked + 1;
    if (state->checker && newest > first_unchecked)
        newest = first_unchecked;
    for (uint64_t gone; (gone = state->oldest) < newest;) {
        if (newest - gone < state->window && !is_too_large())
            break;
        char entry[NAME_SIZE];
        name_launch(entry, gone);
        if (atomic_compare_exchange_strong(&state->oldest, &gone, gone + 1) &&
            gone != state->kept && has_file(gone, state->checker ? CHECKED : "end.json"))
            remove_entry(entry);
    }
}

/* Holds the program back while kreduce is far behind. That cannot deadlock, since its backlog is of
 * launches that have ended. */
void await_room(void)
{
    for (pid_t checker; (checker = state->checker);) {
        forget_old_launches(state->launches + 1);
        if (!is_too_large() && state->launches - state->checked < MOST_UNCHECKED)
            return;
        if (kill(checker, 0) && errno == ESRCH)
            state->checker = 0;
        else if (!state->has_a_backlog && !has_file(state->checked + 1, "end.json"))
            return;
        nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
    }
}
