#include "memory/allocator.h"

#define SMALL_REQUEST MIB
#define SMALL_SEGMENT (2 * MIB)
#define MEDIUM_REQUEST (10 * MIB)
#define MEDIUM_SEGMENT (20 * MIB)

#define OUT_OF_LINE __attribute__((noinline)) /* of the replay's loop */

/* A segment is a chain of blocks. An expandable one ends in unmapped addresses without limit. */
typedef enum { FREE, USED, UNMAPPED } block_state;

void allocator_init(allocator *a, int64_t capacity, bool expandable)
{
    *a = (allocator){.capacity = min64(capacity, UNLIMITED),
                     .least_refused = TOO_LARGE,
                     .expandable = expandable,
                     .edge.state = USED};
}

void allocator_destroy(allocator *a)
{
    arena_free(&a->blocks);
}

request request_for(allocator *a, int64_t bytes, tensor_stream stream)
{
    request r = {.size = align_up(bytes, BLOCK_BYTES)};
    bool small = r.size <= SMALL_REQUEST;
    block_pool **pool = &a->pools[stream][!small];
    if (!*pool && (*pool = arena_alloc(&a->blocks, sizeof **pool)))
        (*pool)->small = small;
    a->host_full |= !*pool;
    if (r.size)
        r = (request){r.size, small || a->expandable ? BLOCK_BYTES : SMALL_REQUEST + 1, *pool,
                      bin_of(r.size)};
    return r;
}

/* ---- Splitting and merging ---- */

static void discard_block(allocator *a, block *b)
{
    b->next = a->spare;
    a->spare = b;
}

OUT_OF_LINE static bool add_spares(allocator *a)
{
    enum { AT_ONCE = 64 };
    block *more = arena_alloc(&a->blocks, AT_ONCE * sizeof *more);
    for (int i = AT_ONCE - 1; more && i >= 0; i--)
        discard_block(a, &more[i]);
    a->host_full |= !more;
    return more != NULL;
}

/* Comes before each new block or cut, which then cannot fail. */
static bool has_spare(allocator *a)
{
    return a->spare || add_spares(a);
}

static block *new_block(allocator *a, free_list *pool, uint64_t address, int64_t size)
{
    block *b = a->spare;
    a->spare = b->next;
    b->pool = pool;
    b->address = address;
    b->size = size;
    return b;
}

static void list(block *b)
{
    b->state = FREE;
    free_list_add(b);
}

/* Cuts a block down to `size`, and returns the rest. */
static block *cut(allocator *a, block *b, int64_t size)
{
    block *rest = new_block(a, b->pool, b->address + (uint64_t)size, b->size - size);
    rest->state = b->state;
    rest->previous = b;
    rest->next = b->next;
    b->next = rest->next->previous = rest;
    b->size = size;
    return rest;
}

static void absorb_next(allocator *a, block *b)
{
    block *absorbed = b->next;
    b->size += absorbed->size;
    b->next = absorbed->next;
    b->next->previous = b;
    discard_block(a, absorbed);
}

/* Joins an unlisted block with its neighbours in that state, and returns the whole. */
static block *merge(allocator *a, block *b, block_state state)
{
    block *previous = b->previous;
    if (b->next->state == state) {
        if (state == FREE)
            free_list_remove(b->next);
        absorb_next(a, b);
    }
    if (previous->state != state)
        return b;
    if (state == FREE)
        free_list_remove(previous);
    absorb_next(a, previous);
    return previous;
}

/* ---- Getting memory from the device, and giving it back ---- */

static bool reserve(allocator *a, int64_t bytes)
{
    if (bytes > a->capacity - a->reserved) {
        a->least_refused = min64(a->least_refused, size_add(a->reserved, bytes));
        return false;
    }
    a->reserved += bytes;
    a->peak_reserved = max64(a->peak_reserved, a->reserved);
    return true;
}

static block *new_segment(allocator *a, block_pool *pool, int64_t size, block_state state)
{
    /* An expandable segment is alone in its pool, so its addresses are its offsets. */
    block *b = new_block(a, &pool->free, a->next_address, size);
    a->next_address += a->expandable ? 0 : (uint64_t)size;
    b->previous = b->next = &a->edge;
    b->state = state;
    return b;
}

static int64_t page_bytes(const block_pool *pool)
{
    return pool->small ? SMALL_SEGMENT : MEDIUM_SEGMENT;
}

static block *add_segment(allocator *a, block_pool *pool, int64_t size)
{
    int64_t bytes = size < MEDIUM_REQUEST ? page_bytes(pool) : round_up(size, 2 * MIB);
    return has_spare(a) && reserve(a, bytes) ? new_segment(a, pool, bytes, FREE) : NULL;
}

/* The lowest run of unmapped and free addresses that is long enough. The last run has no end. */
static block *find_room_to_expand(const allocator *a, const block_pool *pool, int64_t size)
{
    for (block *b = pool->first_unmapped;; b = b->next) {
        if (b->state != UNMAPPED)
            continue;
        block *start = b->previous->state == FREE ? b->previous : b;
        int64_t room = 0;
        for (b = start; b->state != USED; b = b->next) {
            room += b->size;
            if (room >= size || b->next == &a->edge)
                return start;
        }
    }
}

static block *expand_segment(allocator *a, block_pool *pool, int64_t size)
{
    if (!has_spare(a))
        return NULL;
    if (!pool->first_unmapped)
        pool->first_unmapped = new_segment(a, pool, TOO_LARGE, UNMAPPED);
    block *b = find_room_to_expand(a, pool, size);
    while (b->state != FREE || b->size < size) {
        int64_t missing = size - (b->state == FREE ? b->size : 0);
        block *gap = b->state == FREE ? b->next : b;
        int64_t bytes = min64(round_up(missing, page_bytes(pool)), gap->size);
        if ((gap->next == &a->edge && bytes == gap->size) || !has_spare(a) || !reserve(a, bytes))
            return NULL;
        if (bytes < gap->size)
            cut(a, gap, bytes);
        if (gap == pool->first_unmapped) {
            do
                pool->first_unmapped = pool->first_unmapped->next;
            while (pool->first_unmapped->state != UNMAPPED);
        }
        b = merge(a, gap, FREE);
        list(b);
    }
    free_list_remove(b);
    return b;
}

/* Unmaps a free block's whole pages. The parts of pages at its ends stay free. */
static void unmap(allocator *a, block_pool *pool, block *b)
{
    int64_t offset = (int64_t)b->address;
    int64_t start = round_up(offset, page_bytes(pool));
    int64_t end = (offset + b->size) / page_bytes(pool) * page_bytes(pool);
    if (start >= end || !has_spare(a) || (!a->spare->next && !add_spares(a)))
        return;
    free_list_remove(b);
    if (start > offset) {
        block *front = b;
        b = cut(a, front, start - offset);
        list(front);
    }
    if (end - start < b->size)
        list(cut(a, b, end - start));
    b->state = UNMAPPED;
    a->reserved -= end - start;
    bool first = b->address < pool->first_unmapped->address;
    b = merge(a, b, UNMAPPED);
    if (first)
        pool->first_unmapped = b;
}

static void release_cached(allocator *a, block_pool *pool)
{
    for (block *b = free_list_find(&pool->free, 0, 0), *next = NULL; b; b = next) {
        next = free_list_after(b);
        if (a->expandable) {
            unmap(a, pool, b);
        } else if (b->previous == &a->edge && b->next == &a->edge) {
            a->reserved -= b->size;
            free_list_remove(b);
            discard_block(a, b);
        }
    }
}

static void process_events(allocator *a)
{
    for (block *b = take_finished(&a->queue); b; b = take_finished(&a->queue))
        list(merge(a, b, FREE));
}

static void empty_cache(allocator *a)
{
    a->queue.finished = a->queue.launched;
    process_events(a);
    for (tensor_stream stream = 0; stream < STREAMS; stream++)
        for (int large = 0; large < 2; large++)
            if (a->pools[stream][large])
                release_cached(a, a->pools[stream][large]);
}

/* After emptying its cache PyTorch asks the device again, and does not search its pools. */
OUT_OF_LINE static block *from_device(allocator *a, const request *r)
{
    block *(*get)(allocator *, block_pool *, int64_t) =
        a->expandable ? expand_segment : add_segment;
    block *b = get(a, r->pool, r->size);
    if (b)
        return b;
    a->stalls += a->queue.oldest != NULL;
    empty_cache(a);
    return a->host_full ? NULL : get(a, r->pool, r->size);
}

/* ---- Requests ---- */

static int64_t size_with_growth(const block *b)
{
    return b->size + (b->next->state == UNMAPPED ? b->next->size : 0);
}

/* A block that can grow counts at the size that it could reach. */
OUT_OF_LINE static block *pass_over_growing(block *b)
{
    for (block *next = free_list_after(b); next && size_with_growth(next) < size_with_growth(b);
         next = free_list_after(b))
        b = next;
    return b;
}

block *allocator_take(allocator *a, const request *r)
{
    block *b = free_list_find(&r->pool->free, r->bin, r->size);
    if (b) {
        b = b->next->state == UNMAPPED ? pass_over_growing(b) : b;
        free_list_remove(b);
    } else if (!(b = from_device(a, r))) {
        return NULL;
    }
    /* A large block that is left whole counts in full as allocated. */
    if (b->size - r->size >= r->least_left_over) {
        if (!has_spare(a))
            return NULL;
        list(cut(a, b, r->size));
    }
    b->state = USED;
    a->allocated += b->size;
    return b;
}

void allocator_give_back(allocator *a, block *b)
{
    a->allocated -= b->size;
    list(merge(a, b, FREE));
}

void allocator_give_back_later(allocator *a, block *b)
{
    a->allocated -= b->size;
    queue_block(&a->queue, b);
    process_events(a);
}

void allocator_pass(allocator *a, const program_op *op)
{
    queue_operator(&a->queue, op);
    (op->cue == CUE_EMPTY_CACHE ? empty_cache : process_events)(a);
}
