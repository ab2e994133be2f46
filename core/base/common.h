/* Macros and overflow-checked arithmetic that every layer uses. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(format_at) __attribute__((format(printf, (format_at), (format_at) + 1)))

#define KIB ((int64_t)1 << 10)
#define MIB ((int64_t)1 << 20)
#define GIB ((int64_t)1 << 30)

/* Sizes saturate at TOO_LARGE, so that a chain of them is checked once, at its end. */
#define TOO_LARGE INT64_MAX

static inline int64_t size_add(int64_t a, int64_t b)
{
    int64_t sum = 0;
    return __builtin_add_overflow(a, b, &sum) ? TOO_LARGE : sum;
}

static inline int64_t size_mul(int64_t a, int64_t b)
{
    int64_t product = 0;
    return __builtin_mul_overflow(a, b, &product) ? TOO_LARGE : product;
}

static inline int64_t ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b != 0);
}

static inline int64_t round_up(int64_t size, int64_t unit)
{
    return size_mul(ceil_div(size, unit), unit);
}

/* The same for a size that is not negative and a unit that is a power of two, and faster. */
static inline int64_t align_up(int64_t size, int64_t unit)
{
    return size > TOO_LARGE - unit ? TOO_LARGE : (size + unit - 1) & -unit;
}

static inline int64_t min64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* A sum in which NAN stands for a part that is not known. */
static inline double add_known(double a, double b)
{
    if (isnan(a))
        return b;
    return isnan(b) ? a : a + b;
}
