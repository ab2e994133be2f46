#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

static volatile sig_atomic_t interrupted;

/* Stops between two lines; or a second later, if a pipe that nobody reads is in the way. */
static void interrupt(int number)
{
    if (number == SIGALRM)
        _exit(EXIT_DONE);
    interrupted = 1;
    alarm(1);
}

/* Draws over the last table. Without colour, the table's own colour codes are left out. */
static int draw(const char *table, int *lines)
{
    bool color = wants_color(stdout);
    if (*lines)
        printf("\033[%dA\r\033[J", *lines);
    *lines = 0;
    for (const char *c = table; *c; c++) {
        if (*c == '\033' && !color) {
            c += strcspn(c, "m");
        } else {
            *lines += *c == '\n';
            putchar(*c);
        }
    }
    return print_text("");
}

static int show_readings(trainfit_watch *watch, long long count, bool json)
{
    const char *terminal = getenv("TERM");
    bool live = !json && isatty(STDOUT_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    int code = EXIT_DONE;
    int lines = 0;
    for (long long shown = 0; shown != count && !interrupted && code == EXIT_DONE; shown++) {
        trainfit_error err;
        trainfit_result *reading = NULL;
        trainfit_status status = trainfit_watch_next(watch, &reading, &err);
        if (status != TRAINFIT_OK)
            code = library_error(status, &err);
        else if (!interrupted)
            code = live ? draw(trainfit_result_text(reading, true), &lines)
                        : print_result(reading, json);
        trainfit_result_free(reading);
    }
    return code;
}

static int watch(const arguments *given)
{
    char *end = NULL;
    long long count = given->own_value ? strtoll(given->own_value, &end, 10) : -1;
    if (end && (*end || count < 1))
        return usage_error("--count: '%s' is not a whole number from 1 up", given->own_value);
    const struct sigaction stopping = {.sa_handler = interrupt, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &stopping, NULL);
    sigaction(SIGTERM, &stopping, NULL);
    sigaction(SIGALRM, &stopping, NULL);

    trainfit_error err;
    trainfit_watch *opened = NULL;
    trainfit_status status = trainfit_watch_open(given->options, &opened, &err);
    int code = status == TRAINFIT_OK ? show_readings(opened, count, given->json)
                                     : library_error(status, &err);
    trainfit_watch_close(opened);
    return code;
}

const command watch_command = {
    .name = "watch",
    .summary = "a live view of the devices; also for Prometheus",
    .usage = "Usage: trainfit watch [options] [--json]\n\n"
             "Shows memory, utilization, power and temperature until Ctrl-C: as a table on a\n"
             "terminal, as plain lines in a pipe, or with --json as one object to a line.\n\n",
    .has_options = true,
    .own_flag = {.name = "count",
                 .takes = "value",
                 .values = "N",
                 .help = "Stop after that many readings."},
    .run = watch,
};
