#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "shell/expansion.h"

enum { MOST_NESTING = 16 };

typedef struct {
    const scanner *scanner;
    const char *next;
    int depth;
    bool failed;
} sum;

static char peek(sum *s)
{
    s->next += strspn(s->next, " \t\n" WAS_QUOTED);
    return *s->next;
}

/* Small enough that no product of two overflows. */
static int64_t checked(sum *s, int64_t number)
{
    s->failed |= number > INT32_MAX || number < -INT32_MAX;
    return s->failed ? 1 : number;
}

static int64_t terms(sum *s);

/* NOLINTBEGIN(misc-no-recursion): no deeper than MOST_NESTING */
static int64_t named(sum *s, size_t length)
{
    shell *sh = s->scanner->sh;
    const char *name = shell_format(sh, "%.*s", (int)length, s->next);
    const variable *v = find_variable(sh, s->scanner->variables, name);
    sum inner = {s->scanner, v && v->value && !v->set_by_function ? v->value : "", s->depth, false};
    int64_t number = terms(&inner);
    s->failed |= inner.failed || peek(&inner);
    s->next += length;
    return number;
}

static int64_t factor(sum *s)
{
    char first = peek(s);
    int64_t number = 0;
    char *end = NULL;
    shell_spend(s->scanner->sh, 1);
    if (s->failed || ++s->depth > MOST_NESTING) {
        s->failed = true;
    } else if (isdigit((unsigned char)first)) {
        number = strtoll(s->next, &end, 0);
        s->next = end;
    } else if (first == '-' && s->next[1] != '-') {
        s->next++;
        number = -factor(s);
    } else if (first == '(') {
        s->next++;
        number = terms(s);
        s->failed |= peek(s) != ')';
        s->next += !s->failed;
    } else {
        s->failed = !name_length(s->next);
        number = s->failed ? 0 : named(s, name_length(s->next));
    }
    s->depth--;
    return checked(s, number);
}

static int64_t product(sum *s)
{
    int64_t left = factor(s);
    while (!s->failed && peek(s) && strchr("*/%", *s->next)) {
        char sign = *s->next++;
        int64_t right = factor(s);
        if (sign == '*')
            left = checked(s, left * right);
        else if (right)
            left = sign == '/' ? left / right : left % right;
        else
            s->failed = true;
    }
    return left;
}

static int64_t terms(sum *s)
{
    int64_t left = product(s);
    while (!s->failed && (peek(s) == '+' || peek(s) == '-')) {
        int sign = *s->next++ == '+' ? 1 : -1;
        left = checked(s, left + sign * product(s));
    }
    return left;
}
/* NOLINTEND(misc-no-recursion) */

bool evaluate_arithmetic(const scanner *s, const char *text, int64_t *out)
{
    sum whole = {.scanner = s, .next = text};
    *out = terms(&whole);
    return !whole.failed && !peek(&whole);
}
