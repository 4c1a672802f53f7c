{% set is_built_slowly = is_slow and criteria.failure.phase == "build" %}
enum ending { ENDED, FOUND_IT, GOT_AN_ERROR, GAVE_UP, DIED, HUNG };

struct outcome {
    enum ending ending;
    enum phase phase;      /* the last */
    double launch_seconds; /* that the last launch ran */
};

static enum ending ending_of(int status)
{
    switch (status) {
    case CHILD_PASSED:
        return ENDED;
    case CHILD_SAW_IT:
        return FOUND_IT;
    case CHILD_GOT_ERROR:
        return GOT_AN_ERROR;
    case CHILD_GAVE_UP:
        return GAVE_UP;
    }
    if (status > 0)
        printf("the driver ended the process with status %d\n", status);
    return DIED;
}

/* Runs the child, and ends it if a phase takes too long.{{ " The driver compiles at the first launch." if is_slow and not is_built_slowly else "" }} */
static struct outcome watch(const char *wanted, double limit)
{
    struct outcome seen = {GAVE_UP, SETTING_UP, 0};
    struct process process;
    if (!start(&process, wanted)) {
        printf("cannot start a process\n");
        return seen;
    }
    for (double since = now();;) {
        int status = 0;
        char byte;
        const int is_over = has_ended(&process, &status);
        const int has_news = hear(&process, &byte, is_over ? 0 : 20);
        const double waited = now() - since;
        if (seen.phase == RUNNING)
            seen.launch_seconds = waited;
        if (has_news) {
            seen.phase = (enum phase)byte;
            since = now();
        }
        if (is_over) {
            while (hear(&process, &byte, 0))
                seen.phase = (enum phase)byte;
            seen.ending = ending_of(status);
            break;
        }
        if (!has_news && waited > (seen.phase == {{ "BUILDING" if is_built_slowly else "RUNNING" }} ? limit : LONG_SECONDS)) {
{% if is_slow and not is_built_slowly %}
            printf("no end after %.0f s of %s\n", waited,
                   seen.phase == RUNNING ? "compiling for the launch" : phase_names[seen.phase]);
{% else %}
            printf("no end after %.0f s of %s\n", waited, phase_names[seen.phase]);
{% endif %}
            seen.ending = HUNG;
            break;
        }
    }
    dismiss(&process, seen.ending == HUNG);
    return seen;
}

static int reproduces(struct outcome seen)
{
{% if kind == "hang" and criteria.failure.phase == "build" %}
    return seen.ending == HUNG && seen.phase == BUILDING;
{% elif kind == "hang" and criteria.device.isolates_failures and not criteria.failure.is_by_a_watchdog %}
    return seen.ending == HUNG && seen.phase >= RUNNING;
{% elif kind == "hang" %}
    /* A watchdog may end the launch first, with an error or by ending the process. */
    const int is_cut_short = seen.ending == GOT_AN_ERROR || seen.ending == DIED;
{% if criteria.failure.is_by_a_watchdog %}
    return seen.phase >= RUNNING && (seen.ending == HUNG || is_cut_short);
{% else %}
    return seen.phase >= RUNNING &&
           (seen.ending == HUNG || (is_cut_short && seen.launch_seconds > {{ watchdogs.least_seconds }}));
{% endif %}
{% elif kind == "crash" and is_an_error %}
    return seen.ending == GOT_AN_ERROR && seen.phase > BUILDING;
{% elif kind == "crash" %}
    return seen.ending == DIED && seen.phase >= {{ "SETTING_UP" if criteria.failure.phase == "init" else "BUILDING" }};
{% elif kind == "compile" %}
    return seen.ending == GOT_AN_ERROR && seen.phase == BUILDING;
{% else %}
    return seen.ending == FOUND_IT;
{% endif %}
}

int main(int argc, char **argv)
{
    const char *wanted = argc > 1 && argv[1][0] ? argv[1] : NULL;
    const double limit = argc > 2 ? atof(argv[2]) : {{ "SLOW_SECONDS" if is_slow else "LONG_SECONDS" }};
    if (argc > 3 || !(limit > 0)) {
        fprintf(stderr, "usage: %s [DEVICE [SECONDS]]\n", argv[0]);
        return CANNOT_RUN;
    }
    setvbuf(stdout, NULL, _IONBF, 0); /* so that a crash loses nothing */
{% if starts > 1 or is_slow %}
    /* Each try must really build the program, so the drivers' caches are turned off. */
{% for name, value in cache_switches.items() %}
    setenv({{ name | c_string }}, {{ value | c_string }}, 1);
{% endfor %}
{% endif %}
{% for name, value in case.environment %}
    setenv({{ name | c_string }}, {{ value | c_string }}, 1);
{% endfor %}

    struct outcome seen = watch(wanted, limit);
{% if starts > 1 %}
    for (int i = 1; i < TRIES && seen.ending == ENDED; i++)
        seen = watch(wanted, limit);
{% endif %}
    if (reproduces(seen)) {
        printf("REPRODUCED: the kernel {{ what }}\n");
        return REPRODUCES;
    }
    if (seen.ending == ENDED) {
        printf("PASSED\n");
        return PASSES;
    }
    printf("NO VERDICT: it stopped while %s\n", phase_names[seen.phase]);
    return CANNOT_RUN;
}
