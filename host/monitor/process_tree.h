/* The memory and CPU time of a process and its descendants, from /proc. */
#pragma once

#include "base/common.h"

enum { LONGEST_SCAN_GAP_SECONDS = 5 };

/* The CPU time that a run had used by some moment, both since its start. */
typedef struct {
    double at, seconds;
} cpu_reading;

typedef struct {
    int32_t pid;
    bool member;
} known_process;

typedef struct {
    int64_t root;
    bool launcher; /* if so, the root only started the work: it and this process do not count */
    known_process *known; /* in order of pid */
    int32_t count;
    long latest_pid;           /* that the system had given out when they were listed */
    double due, paid_until;    /* scans are spaced to take a set share of a core */
    double bytes, cpu_seconds; /* NAN without /proc; the time leaves out this process's own */
} process_tree;

process_tree new_process_tree(int64_t root, bool launcher);
void process_tree_free(process_tree *t);

/* Scans again if it is time to, and says whether it did. */
bool process_tree_update(process_tree *t, double now);

typedef enum { PROCESS_OURS, PROCESS_OTHER, PROCESS_UNSEEN } kinship;
kinship kinship_of(const process_tree *t, int64_t pid);
