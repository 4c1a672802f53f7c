/* An OpenCL loader layer that saves each build and launch before it reaches the driver.
 * docs/capture.md describes what it writes. It prints nothing, and changes no call's result. */
#pragma once

#define _GNU_SOURCE
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "opencl.h"

enum { FORMAT = 1, DIGEST_SIZE = 33, NAME_SIZE = 32 };

/* Shared by all processes of the command, and with kreduce, which sets the first four. */
typedef struct {
    _Atomic uint64_t window, most_bytes, most_launch_bytes, wanted_number;
    _Atomic uint64_t loads, launches, matches, builds, oldest, bytes;
    _Atomic uint64_t kept; /* the launch that was wanted or has failed; recording ends with it */
    _Atomic uint64_t failed_build, write_error;
    _Atomic uint64_t unrecorded; /* a launch outside the window that has not ended well */
    _Atomic uint64_t unrecorded_preparing; /* the same launch, until it starts to run */
    _Atomic uint64_t queries;              /* for a program's binary */
    /* kreduce sets these while it checks every launch. All outputs are then saved. */
    _Atomic uint64_t checker; /* its process */
    _Atomic uint64_t checked; /* the launches up to this one may be forgotten */
    _Atomic uint64_t has_a_backlog;
} State;

typedef struct {
    char digest[DIGEST_SIZE];
    void *bytes;
    size_t size;
} Blob;

typedef struct {
    const char *origin; /* "source", or why there is none */
    char *units;        /* JSON objects, each followed by a comma */
    Blob *blobs;        /* its sources and headers */
    size_t blob_count;
    uint64_t build; /* the number of the build that made it, or 0 */
} Program;

typedef struct {
    enum { UNSET, BYTES, NO_BYTES, SHARED_POINTER } kind;
    size_t size;
    void *bytes;
} Setting;

/* A buffer or image on its way to the host. */
typedef struct {
    Handle memory, arrival;
    Flags flags;
    Count type;
    size_t region[3];
    Blob blob;
    Status status;
} Transfer;

extern Calls next, hooks;
extern State *state;

/* store.c */
bool open_store(void);
void *allocated(size_t size);
void *copied(const void *bytes, size_t size);
void name_blob(Blob *blob);
void put_text(FILE *json, const char *text);
void begin_entry(const char *entry);
void save_blob(const char *entry, const Blob *blob);
void save_record(const char *entry, const char *file, const char *json, bool is_durable);
void save_mark(const char *entry, const char *name);
void remove_mark(const char *entry, const char *name);
void remove_entry(const char *entry);
void forget_old_launches(uint64_t newest);
void await_room(void);

/* objects.c */
void watch_objects(void);
bool is_memory(Handle handle);
void put_sampler(FILE *json, Handle handle);
Setting *settings_of(Handle kernel, Count count);
void put_device(FILE *json, Handle device);
void *replace_known(void **table, Handle handle, void *value);
void *known(void **table, Handle handle);
void lock_tables(void);
void unlock_tables(void);

/* programs.c */
void watch_programs(void);
Program program_of(Handle handle);
void save_program(FILE *json, const char *entry, const Program *program);
void free_program(Program *program);

/* transfers.c */
void describe_memory(FILE *json, Transfer *transfer, Handle memory);
void start_transfer(Transfer *transfer, Handle queue, Count waits, const Handle *wait_list);
bool finish_transfer(Transfer *transfer);

/* waiting.c */
void watch_events(void);
bool may_wait(void);
void stop_waiting(void);
Status failure_of(Handle event, Status of_the_wait);
void in_a_helper(void (*function)(void *), void *argument);

/* starts.c */
void name_launch(char *entry, uint64_t number);
void note_preparing(const char *entry);
void note_start(uint64_t number);
void await_start(uint64_t number, Handle queue, Handle event);

/* launches.c */
void watch_launches(void);
