/* Most of a model's layers do just what the one before did. Of a run of such layers the simulator
 * runs three, and the middle one stands for all that lie between the other two. */
#pragma once

#include "program/program.h"

typedef enum { FOLD_REGULAR, FOLD_IRREGULAR, FOLD_NO_MEMORY } fold_result;

/* Puts the tensors in order, and lists the segments of the folded layers. They are regular if each
 * does what its two neighbours do, and its tensors die either with theirs or one layer apart from
 * theirs. Only then is the program the one that running every layer gives. */
fold_result find_repeated_segments(program *prog);
