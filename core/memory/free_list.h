/* The free blocks of one of the allocator's pools, in order of size and then of address.
 *
 * Replays spend their time here. Blocks of like size share a bin, which is a ring in that order,
 * and a bit says whether it holds any. Blocks mostly come and go at a ring's ends, or next to the
 * one that came last. */
#pragma once

#include <string.h>

#include "base/common.h"

typedef struct free_list free_list;
typedef struct block block;

struct block {
    int64_t size;
    uint64_t address;       /* older segments have lower ones */
    block *previous, *next; /* its neighbours in the segment */
    block *before, *after;  /* and in its ring, while it is listed */
    free_list *pool;
    uint32_t bin; /* BINS while it is not */
    uint32_t state;
};

/* Sixteen bins for each power of two from 512 up. */
enum { BIN_BITS = 4, LEAST_POWER = 9, BINS = (64 - LEAST_POWER) << BIN_BITS, WORD_BITS = 64 };

struct free_list {
    uint64_t occupied[BINS / WORD_BITS + 1];
    block *first[BINS];
    block *latest; /* that went inside a ring; it may have left since */
};

/* A double's leading bits are its logarithm. */
static inline uint32_t bin_of(int64_t size)
{
    enum { MANTISSA_BITS = 52, EXPONENT_OF_ONE = 1023 };
    double real = (double)size;
    uint64_t bits = 0;
    memcpy(&bits, &real, sizeof bits);
    return (uint32_t)(bits >> (MANTISSA_BITS - BIN_BITS)) -
           ((EXPONENT_OF_ONE + LEAST_POWER) << BIN_BITS);
}

static inline bool comes_before(const block *a, const block *b)
{
    return a->size != b->size ? a->size < b->size : a->address < b->address;
}

/* The first block in a later bin, or NULL. */
static inline block *first_beyond(const free_list *list, uint32_t bin)
{
    size_t word = bin / WORD_BITS;
    uint64_t bits = list->occupied[word] & ~(uint64_t)1 << bin % WORD_BITS;
    while (!bits) {
        if (++word == COUNT(list->occupied))
            return NULL;
        bits = list->occupied[word];
    }
    return list->first[word * WORD_BITS + (unsigned)__builtin_ctzll(bits)];
}

/* The first block of at least that size, which belongs in `bin`; or NULL. */
static inline block *free_list_find(const free_list *list, uint32_t bin, int64_t size)
{
    block *low = list->first[bin];
    if (low && low->size >= size)
        return low;
    if (!low || low->before->size < size)
        return first_beyond(list, bin);
    /* From both ends, as either may have a great many blocks of one size. */
    for (block *high = low->before; low->size < size; low = low->after, high = high->before)
        if (high->before->size < size)
            return high;
    return low;
}

static inline block *free_list_after(const block *b)
{
    return b->after != b->pool->first[b->bin] ? b->after : first_beyond(b->pool, b->bin);
}

/* The block that `b` goes in front of, when it belongs at neither end of the ring. */
static inline block *place_inside(block *low, block *b, uint32_t bin)
{
    block *high = low->before;
    block *latest = b->pool->latest;
    if (latest && latest->bin == bin && latest->pool == b->pool)
        *(comes_before(b, latest) ? &high : &low) = latest;
    b->pool->latest = b;
    for (;; high = high->before) {
        low = low->after;
        if (comes_before(b, low))
            return low;
        if (comes_before(high->before, b))
            return high;
    }
}

static inline void free_list_add(block *b)
{
    free_list *list = b->pool;
    uint32_t bin = bin_of(b->size);
    block *after = list->first[bin];
    if (!after) {
        list->occupied[bin / WORD_BITS] |= (uint64_t)1 << bin % WORD_BITS;
        list->first[bin] = b->before = b->after = b;
    } else {
        if (comes_before(b, after))
            list->first[bin] = b;
        else if (comes_before(b, after->before))
            after = place_inside(after, b, bin);
        b->after = after;
        b->before = after->before;
        after->before = b->before->after = b;
    }
    b->bin = bin;
}

static inline void free_list_remove(block *b)
{
    free_list *list = b->pool;
    uint32_t bin = b->bin;
    b->bin = BINS;
    if (b->after == b) {
        list->occupied[bin / WORD_BITS] ^= (uint64_t)1 << bin % WORD_BITS;
        list->first[bin] = NULL;
        return;
    }
    b->before->after = b->after;
    b->after->before = b->before;
    if (list->first[bin] == b)
        list->first[bin] = b->after;
}
