/* Stands in front of the heap of the whole process: ours, and every library's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Fails allocation number `first` from now, and with `for_good` every later one too. */
void fail_allocation(long first, bool for_good);

/* Fails none, and notes a hash of the call stack of each of the next `room` allocations. */
void note_allocations(uint64_t *stacks, long room);

typedef struct {
    long allocations;
    bool failed;
    /* glibc's regcomp and regexec lose parts of their automaton. */
    bool failed_in_leaky_call;
    int leaks;
} heap_report;

/* Stops failing, and frees what such a call has leaked. */
heap_report restore_heap(void);
