#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

int usage_error(const char *format, ...)
{
    char line[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    for (char *c = line; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\177')
            *c = '?';
    fprintf(stderr, "trainfit: %s\n", line);
    return EXIT_BAD_INPUT;
}

int library_error(trainfit_status status, const trainfit_error *err)
{
    fprintf(stderr, "trainfit: %s\n", err->message);
    return status == TRAINFIT_INVALID ? EXIT_BAD_INPUT : EXIT_FAULT;
}

int print_text(const char *text)
{
    if (fputs(text, stdout) != EOF && fflush(stdout) == 0 && !ferror(stdout))
        return EXIT_DONE;
    if (errno != EPIPE)
        perror("trainfit: cannot write to standard output");
    return EXIT_FAULT;
}

bool wants_color(FILE *stream)
{
    const char *no_color = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return isatty(fileno(stream)) && !(no_color && *no_color) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

int print_result(const trainfit_result *result, bool json)
{
    if (!json)
        return print_text(trainfit_result_text(result, wants_color(stdout)));
    int status = print_text(trainfit_result_json(result));
    return status == EXIT_DONE ? print_text("\n") : status;
}

int print_answer(trainfit_status status, trainfit_result *result, const trainfit_error *err,
                 bool json)
{
    int code = status == TRAINFIT_OK ? print_result(result, json) : library_error(status, err);
    trainfit_result_free(result);
    return code;
}
