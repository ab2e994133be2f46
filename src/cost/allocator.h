/* PyTorch's CUDA caching allocator (c10/cuda/CUDACachingAllocator.cpp). */
#pragma once

#include "cost/free_list.h"
#include "trace/trace.h"

enum { BLOCK_BYTES = 512 }; /* every request is rounded up to this */
enum { DEVICE_FULL = -2, HOST_FULL = -3 };
#define UNLIMITED ((int64_t)1 << 62)

_Static_assert(POOLS == STREAMS * POOLS_IN_A_STREAM, "streams never share blocks");

typedef struct {
    int64_t capacity, allocated, reserved, peak_reserved;
    int64_t least_refused; /* the smallest reserve that was over the capacity, or TOO_LARGE */
    bool expandable;

    block *blocks;
    int32_t block_count, block_capacity, spare;
    uint64_t next_address;
    int32_t first_unmapped[POOLS]; /* with expandable segments: the lowest such block */
    free_list free;
} allocator;

/* Worked out once for all the tensors of a size. */
typedef struct {
    int64_t size;
    uint16_t bin;
    uint8_t pool;
} request;

request request_for(int64_t bytes, tensor_stream stream);

void allocator_init(allocator *a, int64_t capacity, bool expandable);
void allocator_destroy(allocator *a);

/* Of a size above 0. Returns a block, or DEVICE_FULL, or HOST_FULL if the simulation itself ran out
 * of memory. */
int32_t allocator_take(allocator *a, request r);
void allocator_give_back(allocator *a, int32_t id);
