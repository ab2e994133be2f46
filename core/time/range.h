/* The range around a planned time, which widens with what that time rests on. */
#pragma once

#include "time/constants.h"

/* How much of a time rests on each, from 0 to 1. */
typedef struct {
    double on[DOUBTS];
} reliance;

/* Factors on the time, between which eight of ten runs should fall. */
void time_range(const reliance *rests, const time_constants *c, double range[2]);

/* The doubts that widen the range noticeably, the weightiest first. Returns how many there are. */
int widening_doubts(const reliance *rests, const time_constants *c, doubt found[DOUBTS]);

/* In a few words, such as "offloading". */
const char *doubt_words(doubt which);
