#pragma once

#include <stdint.h>
#include <time.h>

static inline double clock_seconds(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static inline struct timespec as_timespec(double seconds)
{
    time_t whole = (time_t)seconds;
    return (struct timespec){whole, (long)((seconds - (double)whole) * 1e9)};
}

/* Returns early if a signal is handled. */
static inline void sleep_for(double seconds)
{
    struct timespec span = as_timespec(seconds > 0 ? seconds : 0);
    nanosleep(&span, NULL);
}

/* Whole nanoseconds, since a double loses them after a few months of uptime. */
static inline int64_t monotonic_nanoseconds(void)
{
    struct timespec now = {0};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}
