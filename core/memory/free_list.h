/* The free blocks of one of the allocator's pools, in order of size and then of address.
 *
 * Replays spend their time here. Blocks of like size share a bin, and a bit says whether it holds
 * any. A bin is a splay tree, because most hold one block, and the same few come and go in the
 * others, however many a deep model leaves there. */
#pragma once

#include <string.h>

#include "base/common.h"

typedef struct free_list free_list;
typedef struct block block;

struct block {
    int64_t size;
    uint64_t address;       /* older segments have lower ones */
    block *previous, *next; /* its neighbours in the segment */
    union {
        struct {
            block *lower, *higher; /* its children in its bin, while it is listed */
        };
        struct {
            block *next;
            int64_t freed_at;
        } waiting; /* while it is in the launch queue */
    };
    free_list *pool;
    uint32_t bin;
    uint32_t state;
};

/* Sixteen bins for each power of two from 512 up. */
enum { BIN_BITS = 4, LEAST_POWER = 9, BINS = (64 - LEAST_POWER) << BIN_BITS, WORD_BITS = 64 };

struct free_list {
    uint64_t occupied[BINS / WORD_BITS + 1];
    block *root[BINS];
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

static inline bool comes_before(const block *b, int64_t size, uint64_t address)
{
    return b->size != size ? b->size < size : b->address < address;
}

/* Sleator and Tarjan's top-down splay. The new root is the block with that size and address, or
 * else one next to where that would be. */
__attribute__((noinline, unused)) static block *splay(block *root, int64_t size, uint64_t address)
{
    block sides; /* its children collect the blocks that are passed */
    block **lower_end = &sides.lower;
    block **higher_end = &sides.higher;
    while (root->size != size || root->address != address) {
        if (comes_before(root, size, address)) {
            block *next = root->higher;
            if (next && comes_before(next, size, address)) {
                root->higher = next->lower;
                next->lower = root;
                root = next;
            }
            if (!root->higher)
                break;
            *lower_end = root;
            lower_end = &root->higher;
            root = root->higher;
        } else {
            block *next = root->lower;
            if (next && !comes_before(next, size, address + 1)) {
                root->lower = next->higher;
                next->higher = root;
                root = next;
            }
            if (!root->lower)
                break;
            *higher_end = root;
            higher_end = &root->lower;
            root = root->lower;
        }
    }
    *lower_end = root->lower;
    *higher_end = root->higher;
    root->lower = sides.lower;
    root->higher = sides.higher;
    return root;
}

/* The bin's first block from that size and address on, which becomes its root; or NULL. */
static inline block *first_in_bin(free_list *list, uint32_t bin, int64_t size, uint64_t address)
{
    block *root = list->root[bin];
    if (!root)
        return NULL;
    bool before = comes_before(root, size, address);
    if (!(before ? root->higher : root->lower))
        return before ? NULL : root;
    root = list->root[bin] = splay(root, size, address);
    if (!comes_before(root, size, address))
        return root;
    if (!root->higher)
        return NULL;
    block *next = list->root[bin] = splay(root->higher, size, address);
    root->higher = NULL;
    next->lower = root;
    return next;
}

static inline block *first_from(free_list *list, uint32_t bin, int64_t size, uint64_t address)
{
    block *found = first_in_bin(list, bin, size, address);
    if (found)
        return found;
    size_t word = bin / WORD_BITS;
    uint64_t bits = list->occupied[word] & ~(uint64_t)1 << bin % WORD_BITS;
    while (!bits) {
        if (++word == COUNT(list->occupied))
            return NULL;
        bits = list->occupied[word];
    }
    return first_in_bin(list, (uint32_t)(word * WORD_BITS) + (unsigned)__builtin_ctzll(bits), 0, 0);
}

/* The first block of at least that size, which belongs in `bin`; or NULL. */
static inline block *free_list_find(free_list *list, uint32_t bin, int64_t size)
{
    return first_from(list, bin, size, 0);
}

static inline block *free_list_after(const block *b)
{
    return first_from(b->pool, b->bin, b->size, b->address + 1);
}

static inline void free_list_add(block *b)
{
    free_list *list = b->pool;
    uint32_t bin = b->bin = bin_of(b->size);
    block *root = list->root[bin];
    list->root[bin] = b;
    b->lower = b->higher = NULL;
    if (!root) {
        list->occupied[bin / WORD_BITS] |= (uint64_t)1 << bin % WORD_BITS;
        return;
    }
    if (comes_before(root, b->size, b->address) ? root->higher : root->lower)
        root = splay(root, b->size, b->address);
    if (comes_before(root, b->size, b->address)) {
        b->lower = root;
        b->higher = root->higher;
        root->higher = NULL;
    } else {
        b->higher = root;
        b->lower = root->lower;
        root->lower = NULL;
    }
}

static inline void free_list_remove(block *b)
{
    free_list *list = b->pool;
    block **root = &list->root[b->bin];
    if (*root != b)
        splay(*root, b->size, b->address);
    if (b->lower && b->higher) {
        *root = splay(b->lower, b->size, b->address);
        (*root)->higher = b->higher;
    } else if (!(*root = b->higher ? b->higher : b->lower)) {
        list->occupied[b->bin / WORD_BITS] ^= (uint64_t)1 << b->bin % WORD_BITS;
    }
}
