/* Stands in front of the heap of the whole process: ours, json-c's, libyaml's and the C library's.
 */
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
    bool failed_in_parser; /* inside json_tokener_parse_ex */
    int leaks;
} heap_report;

/* Stops failing, and frees what has leaked since either of the above. */
heap_report restore_heap(void);
