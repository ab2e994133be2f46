/* Turns the graph's calls of modules, and its backward nodes, into a strategy's hooks on units. */
#pragma once

#include "parallel/strategy.h"

graph_hooks hooks_of(const strategy *s);

/* The backward pass has come to that module, and has left the units that do not hold it. */
void reach_module(graph *g, int32_t module);
