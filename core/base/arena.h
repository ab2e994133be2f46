/* Memory that is freed all at once, and arrays that grow. */
#pragma once

#include "base/common.h"

typedef struct arena_chunk arena_chunk;
typedef struct {
    arena_chunk *first, *current;
    size_t used; /* of the current chunk */
} arena;

/* Zeroed memory, or NULL. A zeroed arena is an empty one. */
void *arena_alloc(arena *a, size_t size);

/* A copy of `text`, or NULL. */
char *arena_string(arena *a, const char *text);

/* Forgets what was allocated, and keeps the memory for what comes next. */
void arena_reset(arena *a);
void arena_free(arena *a);

/* `items` with room for more than `*capacity` of them; NULL, and `items` intact, on failure. */
void *grow_array(void *items, int32_t *capacity, size_t item_size);
