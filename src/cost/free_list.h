/* The allocator's free blocks: for each pool, in order of size and then of address.
 *
 * Replays spend their time here. Blocks of like size share a bin, which is a ring in that order,
 * and a bit says whether it holds any. Blocks mostly come and go at a ring's ends, or next to the
 * one that came last. */
#pragma once

#include "base/common.h"

enum { NO_BLOCK = 0 }; /* which is a block all the same, and always in use */

typedef struct {
    int64_t size;
    uint64_t address;       /* older segments have lower ones */
    int32_t previous, next; /* its neighbours in the segment */
    int32_t before, after;  /* and in its ring, while it is free */
    uint16_t bin;
    uint8_t pool, state;
} block;

enum { SMALL, LARGE, POOLS_IN_A_STREAM, POOLS = 3 * POOLS_IN_A_STREAM };
enum { BIN_BITS = 4, BINS_IN_A_POOL = 256, BINS = POOLS * BINS_IN_A_POOL, WORD_BITS = 64 };

typedef struct {
    uint64_t occupied[BINS / WORD_BITS];
    struct {
        int32_t first, latest; /* `latest` may have left since */
    } ring[BINS];
} free_list;

/* Sixteen bins for each power of two. A pool's first and last take whatever lies beyond them. */
static inline unsigned bin_of(unsigned pool, int64_t size)
{
    unsigned smallest_power = pool % POOLS_IN_A_STREAM == LARGE ? 20 : 9;
    uint64_t scaled = (uint64_t)size >> (smallest_power - BIN_BITS);
    scaled = scaled < 1U << BIN_BITS ? 1U << BIN_BITS : scaled;
    unsigned shift = 63U - BIN_BITS - (unsigned)__builtin_clzll(scaled);
    unsigned bin = (shift << BIN_BITS) + (unsigned)(scaled >> shift) - (1U << BIN_BITS);
    return pool * BINS_IN_A_POOL + (bin < BINS_IN_A_POOL ? bin : BINS_IN_A_POOL - 1);
}

static inline bool comes_before(const block *a, const block *b)
{
    return a->size != b->size ? a->size < b->size : a->address < b->address;
}

/* The first block in a later bin of the same pool, or NO_BLOCK. */
static inline int32_t first_beyond(const free_list *list, unsigned bin)
{
    unsigned word = bin / WORD_BITS;
    uint64_t bits = list->occupied[word] & ~(uint64_t)1 << bin % WORD_BITS;
    while (!bits) {
        if (++word % (BINS_IN_A_POOL / WORD_BITS) == 0)
            return NO_BLOCK;
        bits = list->occupied[word];
    }
    return list->ring[word * WORD_BITS + (unsigned)__builtin_ctzll(bits)].first;
}

/* The first block of at least that size, which belongs in `bin`; or NO_BLOCK. */
static inline int32_t free_list_find(const free_list *list, const block *blocks, unsigned bin,
                                     int64_t size)
{
    int32_t id = list->ring[bin].first;
    if (blocks[id].size >= size && id != NO_BLOCK)
        return id;
    if (id == NO_BLOCK || blocks[blocks[id].before].size < size)
        return first_beyond(list, bin);
    /* From both ends, as either may have a great many blocks of one size. */
    for (int32_t back = blocks[id].before; blocks[id].size < size; id = blocks[id].after) {
        if (blocks[blocks[back].before].size < size)
            return back;
        back = blocks[back].before;
    }
    return id;
}

static inline int32_t free_list_after(const free_list *list, const block *blocks, int32_t id)
{
    const block *b = &blocks[id];
    return b->after != list->ring[b->bin].first ? b->after : first_beyond(list, b->bin);
}

/* The block that `b` goes in front of, when it belongs at neither end of its ring. */
static inline int32_t place_inside(const free_list *list, const block *blocks, const block *b)
{
    int32_t low = list->ring[b->bin].first;
    int32_t high = blocks[low].before;
    int32_t latest = list->ring[b->bin].latest;
    if (blocks[latest].bin == b->bin && &blocks[latest] != b)
        *(comes_before(b, &blocks[latest]) ? &high : &low) = latest;
    for (;; high = blocks[high].before) {
        low = blocks[low].after;
        if (comes_before(b, &blocks[low]))
            return low;
        if (comes_before(&blocks[blocks[high].before], b))
            return high;
    }
}

static inline void free_list_add(free_list *list, block *blocks, int32_t id)
{
    block *b = &blocks[id];
    unsigned bin = bin_of(b->pool, b->size);
    int32_t after = list->ring[bin].first;
    b->bin = (uint16_t)bin;
    if (after == NO_BLOCK) {
        list->occupied[bin / WORD_BITS] |= (uint64_t)1 << bin % WORD_BITS;
        list->ring[bin].first = b->before = b->after = id;
        return;
    }
    if (comes_before(b, &blocks[after])) {
        list->ring[bin].first = id;
    } else if (comes_before(b, &blocks[blocks[after].before])) {
        after = place_inside(list, blocks, b);
        list->ring[bin].latest = id;
    }
    b->after = after;
    b->before = blocks[after].before;
    blocks[after].before = blocks[b->before].after = id;
}

static inline void free_list_remove(free_list *list, block *blocks, int32_t id)
{
    block *b = &blocks[id];
    unsigned bin = b->bin;
    b->bin = BINS;
    if (b->after == id) {
        list->occupied[bin / WORD_BITS] &= ~((uint64_t)1 << bin % WORD_BITS);
        list->ring[bin].first = NO_BLOCK;
        return;
    }
    blocks[b->before].after = b->after;
    blocks[b->after].before = b->before;
    if (list->ring[bin].first == id)
        list->ring[bin].first = b->after;
}
