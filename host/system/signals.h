/* Keeps signals from the calling thread while it writes, without touching the program's handlers.
 */
#pragma once

#include <signal.h>

typedef enum { RAISED_BY_WRITES, EVERY_SIGNAL } held_signals;

typedef struct {
    sigset_t mask, pending; /* as they were before */
} signal_hold;

signal_hold hold_signals(held_signals which);

/* Drops a SIGPIPE or SIGXFSZ that came meanwhile, since the write's errno has said the same, and
 * lets the others arrive. */
void release_signals(const signal_hold *hold);
