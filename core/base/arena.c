#include "base/arena.h"

#include <stdlib.h>
#include <string.h>

struct arena_chunk {
    arena_chunk *next;
    size_t size;
    int64_t data[];
};

enum { CHUNK_BYTES = 60 * 1024 };

static bool next_chunk(arena *a, size_t size)
{
    arena_chunk **link = a->current ? &a->current->next : &a->first;
    if (!*link || (*link)->size < size) {
        size = size > CHUNK_BYTES ? size : CHUNK_BYTES;
        arena_chunk *chunk = malloc(sizeof *chunk + size);
        if (!chunk)
            return false;
        *chunk = (arena_chunk){.next = *link, .size = size};
        *link = chunk;
    }
    a->current = *link;
    a->used = 0;
    return true;
}

void *arena_alloc(arena *a, size_t size)
{
    size = (size + sizeof(int64_t) - 1) & ~(sizeof(int64_t) - 1);
    if ((!a->current || a->used + size > a->current->size) && !next_chunk(a, size))
        return NULL;
    void *memory = (char *)a->current->data + a->used;
    a->used += size;
    return memset(memory, 0, size);
}

char *arena_string(arena *a, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = arena_alloc(a, size);
    return copy ? memcpy(copy, text, size) : NULL;
}

void arena_reset(arena *a)
{
    a->current = NULL;
}

void arena_free(arena *a)
{
    while (a->first) {
        arena_chunk *next = a->first->next;
        free(a->first);
        a->first = next;
    }
    a->current = NULL;
}

void *grow_array(void *items, int32_t *capacity, size_t item_size)
{
    if (*capacity > INT32_MAX / 4)
        return NULL;
    int32_t larger = *capacity ? *capacity * 2 : 256;
    void *grown = realloc(items, (size_t)larger * item_size);
    if (grown)
        *capacity = larger;
    return grown;
}
