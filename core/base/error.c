#include "base/error.h"

#include <stdio.h>
#include <string.h>

#include "base/strings.h"

void describe(trainfit_error *err, const char *format, ...)
{
    if (!err)
        return;
    char whole[8192];
    FORMAT_INTO(whole, format);

    /* The remedy comes last, so a long path or value loses its middle and not the end. */
    size_t length = strlen(whole);
    int half = (int)(sizeof err->message - sizeof "...") / 2;
    if (length < sizeof err->message)
        memcpy(err->message, whole, length + 1);
    else
        snprintf(err->message, sizeof err->message, "%.*s...%.*s", half, whole, half,
                 whole + length - half);
    make_printable(err->message);
}
