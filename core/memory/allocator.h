/* PyTorch's CUDA caching allocator (c10/cuda/CUDACachingAllocator.cpp). */
#pragma once

#include "base/arena.h"
#include "memory/launch_queue.h"

enum { BLOCK_BYTES = 512 }; /* every request is rounded up to this */
#define UNLIMITED ((int64_t)1 << 62)

typedef struct {
    free_list free;
    block *first_unmapped; /* with expandable segments: the lowest such block */
    bool small;
} block_pool;

/* It must not move. */
typedef struct {
    int64_t capacity, allocated, reserved, peak_reserved;
    int64_t least_refused; /* the smallest reserve that was over the capacity, or TOO_LARGE */
    int64_t stalls;        /* how often it was full, and waited for the GPU to give blocks back */
    bool expandable;
    bool host_full; /* the simulation itself ran out of memory */

    block edge; /* beyond both ends of every segment, and always in use */
    block *spare;
    arena blocks;
    uint64_t next_address;
    block_pool *pools[STREAMS][2]; /* small and large, once they are used */
    launch_queue queue;
} allocator;

/* Worked out once for all the tensors of a size. */
typedef struct {
    int64_t size;
    int64_t least_left_over; /* that is split off */
    block_pool *pool;        /* NULL for no bytes, or if the host is full */
    uint32_t bin;
} request;

void allocator_init(allocator *a, int64_t capacity, bool expandable);
void allocator_destroy(allocator *a);

request request_for(allocator *a, int64_t bytes, tensor_stream stream);

/* Of a request that has a pool. NULL if the device or the host is full. */
block *allocator_take(allocator *a, const request *r);
void allocator_give_back(allocator *a, block *b);

/* For a block that record_stream has marked: it stops counting as allocated, and is reused later.
 */
void allocator_give_back_later(allocator *a, block *b);

/* The host has launched the operator, and followed its cue. */
void allocator_pass(allocator *a, const program_op *op);
