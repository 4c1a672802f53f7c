/* Programs: their sources, headers and options, and an entry for each call that may compile one,
 * while it lasts. */
#include "layer.h"

#include <inttypes.h>
#include <unistd.h>

static void *programs;

static void add_blob(Program *program, const Blob *blob)
{
    Blob *grown = allocated((program->blob_count + 1) * sizeof *grown);
    for (size_t i = 0; i < program->blob_count; i++)
        grown[i] = program->blobs[i];
    grown[program->blob_count] = *blob;
    grown[program->blob_count++].bytes = copied(blob->bytes, blob->size);
    free(program->blobs);
    program->blobs = grown;
}

static void add_program(Program *whole, const Program *part)
{
    char *units;
    if (asprintf(&units, "%s%s", whole->units ? whole->units : "", part->units ? part->units : "") <
        0)
        abort();
    free(whole->units);
    whole->units = units;
    for (size_t i = 0; i < part->blob_count; i++)
        add_blob(whole, &part->blobs[i]);
    if (strcmp(part->origin, "source"))
        whole->origin = part->origin;
}

/* A copy, which the caller frees. */
Program program_of(Handle handle)
{
    Program copy = {.origin = "source"};
    lock_tables();
    const Program *found = known(&programs, handle);
    add_program(&copy, found ? found : &(Program){.origin = "unknown"});
    copy.build = found ? found->build : 0;
    unlock_tables();
    return copy;
}

void free_program(Program *program)
{
    for (size_t i = 0; i < program->blob_count; i++)
        free(program->blobs[i].bytes);
    free(program->blobs);
    free(program->units);
}

/* Takes the program over. */
static Handle remember(Handle handle, Program program)
{
    lock_tables();
    Program *old =
        handle ? replace_known(&programs, handle, copied(&program, sizeof program)) : NULL;
    unlock_tables();
    if (old || !handle)
        free_program(old ? old : &program);
    free(old);
    return handle;
}

void save_program(FILE *json, const char *entry, const Program *program)
{
    for (size_t i = 0; i < program->blob_count; i++)
        save_blob(entry, &program->blobs[i]);
    const int length = strlen(program->units);
    fprintf(json, ", \"origin\": \"%s\", \"units\": [%.*s]", program->origin, length - !!length,
            program->units);
}

static Handle create_from_source(Handle context, Count count, const char **strings,
                                 const size_t *lengths, Status *status)
{
    const Handle handle = next.CreateProgramWithSource(context, count, strings, lengths, status);
    char *bytes;
    Blob blob = {0};
    FILE *text = open_memstream(&bytes, &blob.size);
    for (Count i = 0; handle && i < count; i++)
        fwrite(strings[i], 1,
               lengths && lengths[i] ? strnlen(strings[i], lengths[i]) : strlen(strings[i]), text);
    fclose(text);
    blob.bytes = bytes;
    name_blob(&blob);
    Program program = {.origin = "source"};
    add_blob(&program, &blob);
    free(bytes);
    return remember(handle, program);
}

static Handle create_from_binary(Handle context, Count count, const Handle *devices,
                                 const size_t *lengths, const void *binaries, Status *statuses,
                                 Status *status)
{
    return remember(
        next.CreateProgramWithBinary(context, count, devices, lengths, binaries, statuses, status),
        (Program){.origin = "binary"});
}

static Handle create_from_il(Handle context, const void *il, size_t size, Status *status)
{
    return remember(next.CreateProgramWithIL(context, il, size, status), (Program){.origin = "il"});
}

static Handle create_built_in(Handle context, Count count, const Handle *devices, const char *names,
                              Status *status)
{
    return remember(next.CreateProgramWithBuiltInKernels(context, count, devices, names, status),
                    (Program){.origin = "built-in"});
}

/* The program as it is about to be compiled. Its first blob is always its own source. */
static Program as_compiled(Handle handle, const char *options, Count header_count,
                           const Handle *headers, const char **names)
{
    Program old = program_of(handle), program = {.origin = old.origin};
    size_t size;
    FILE *json = open_memstream(&program.units, &size);
    if (old.blob_count) {
        char *folder = getcwd(NULL, 0);
        add_blob(&program, &old.blobs[0]);
        fprintf(json, "{\"source\": \"%s\", \"options\": ", old.blobs[0].digest);
        put_text(json, options);
        fputs(", \"folder\": ", json);
        put_text(json, folder);
        free(folder);
        fputs(", \"headers\": [", json);
        for (Count i = 0; headers && names && i < header_count; i++) {
            Program header = program_of(headers[i]);
            if (header.blob_count) {
                fputs(program.blob_count > 1 ? ", [" : "[", json);
                put_text(json, names[i]);
                fprintf(json, ", \"%s\"]", header.blobs[0].digest);
                add_blob(&program, &header.blobs[0]);
            }
            free_program(&header);
        }
        fputs("]},", json);
    }
    fclose(json);
    free_program(&old);
    return program;
}

static void name_build(char *entry, uint64_t number)
{
    snprintf(entry, NAME_SIZE, "build-%" PRIu64, number);
}

static Handle first_device(Handle program, Count count, const Handle *given)
{
    Handle devices[64] = {given && count ? given[0] : NULL};
    if (!devices[0] && program)
        next.GetProgramInfo(program, CL_PROGRAM_DEVICES, sizeof devices, devices, NULL);
    return devices[0];
}

static void save_start(const char *entry, const Program *program, Handle device)
{
    char *text;
    size_t size;
    begin_entry(entry);
    FILE *json = open_memstream(&text, &size);
    fprintf(json, "{\"format\": %d, \"process\": %d, \"launches_before\": %" PRIu64, FORMAT,
            (int)getpid(), (uint64_t)state->launches);
    fprintf(json, ", \"builds_so_far\": %" PRIu64 ", \"of_build\": %" PRIu64,
            (uint64_t)state->builds, program->build);
    put_device(json, device);
    save_program(json, entry, program);
    fputs("}\n", json);
    fclose(json);
    save_record(entry, "start.json", text, true);
    free(text);
}

/* Returns its number, or 0 once recording has ended. */
static uint64_t begin_build(const Program *program, Handle device)
{
    if (state->kept)
        return 0;
    const uint64_t number = ++state->builds;
    char entry[NAME_SIZE];
    name_build(entry, number);
    save_start(entry, program, device);
    return number;
}

/* Only the last one that failed is kept. */
static Status end_build(uint64_t number, const char *call, Status status)
{
    char entry[NAME_SIZE], text[100];
    name_build(entry, number);
    if (number && status) {
        snprintf(text, sizeof text, "{\"call\": \"%s\", \"status\": %d}\n", call, status);
        save_record(entry, "end.json", text, false);
        name_build(entry, atomic_exchange(&state->failed_build, number));
    }
    remove_entry(entry);
    return status;
}

static Status build(Handle handle, Count count, const Handle *devices, const char *options,
                    Callback callback, void *data)
{
    Program program = as_compiled(handle, options, 0, NULL, NULL);
    program.build = begin_build(&program, first_device(handle, count, devices));
    remember(handle, program);
    return end_build(program.build, "clBuildProgram",
                     next.BuildProgram(handle, count, devices, options, callback, data));
}

static Status compile(Handle handle, Count count, const Handle *devices, const char *options,
                      Count header_count, const Handle *headers, const char **names,
                      Callback callback, void *data)
{
    Program program = as_compiled(handle, options, header_count, headers, names);
    program.build = begin_build(&program, first_device(handle, count, devices));
    remember(handle, program);
    return end_build(program.build, "clCompileProgram",
                     next.CompileProgram(handle, count, devices, options, header_count, headers,
                                         names, callback, data));
}

static Handle link_parts(Handle context, Count count, const Handle *devices, const char *options,
                         Count part_count, const Handle *parts, Callback callback, void *data,
                         Status *status)
{
    Program whole = {.origin = "source", .units = allocated(0)};
    for (Count i = 0; parts && i < part_count; i++) {
        Program part = program_of(parts[i]);
        add_program(&whole, &part);
        free_program(&part);
    }
    const Handle first = parts && part_count ? parts[0] : NULL;
    whole.build = begin_build(&whole, first_device(first, count, devices));
    Status own_status = 0, *result = status ? status : &own_status;
    const Handle handle = next.LinkProgram(context, count, devices, options, part_count, parts,
                                           callback, data, result);
    end_build(whole.build, "clLinkProgram", *result);
    return remember(handle, whole);
}

/* Some drivers put off most of their compiling until they are asked for the binary. */
static Status query(Handle handle, Count what, size_t room, void *value, size_t *size)
{
    if (state->kept || (what != CL_PROGRAM_BINARY_SIZES && what != CL_PROGRAM_BINARIES))
        return next.GetProgramInfo(handle, what, room, value, size);
    char entry[NAME_SIZE];
    snprintf(entry, sizeof entry, "query-%" PRIu64, (uint64_t)++state->queries);
    Program program = program_of(handle);
    save_start(entry, &program, first_device(handle, 0, NULL));
    free_program(&program);
    const Status status = next.GetProgramInfo(handle, what, room, value, size);
    remove_entry(entry);
    return status;
}

void watch_programs(void)
{
    hooks.CreateProgramWithSource = create_from_source;
    hooks.CreateProgramWithBinary = create_from_binary;
    hooks.CreateProgramWithIL = create_from_il;
    hooks.CreateProgramWithBuiltInKernels = create_built_in;
    hooks.BuildProgram = build;
    hooks.CompileProgram = compile;
    hooks.LinkProgram = link_parts;
    hooks.GetProgramInfo = query;
}
