#include "cost/allocator.h"

#include <stdlib.h>

#include "base/arena.h"

#define SMALL_REQUEST MIB
#define SMALL_SEGMENT (2 * MIB)
#define MEDIUM_REQUEST (10 * MIB)
#define MEDIUM_SEGMENT (20 * MIB)

#define OUT_OF_LINE __attribute__((noinline))

/* A segment is a chain of blocks. An expandable one ends in unmapped addresses without limit. */
typedef enum { FREE, USED, UNMAPPED } block_state;

static bool is_small(int pool)
{
    return pool % POOLS_IN_A_STREAM == SMALL;
}

request request_for(int64_t bytes, tensor_stream stream)
{
    int64_t size = align_up(bytes, BLOCK_BYTES);
    unsigned pool = stream * POOLS_IN_A_STREAM + (size <= SMALL_REQUEST ? SMALL : LARGE);
    return (request){size, (uint16_t)bin_of(pool, size), (uint8_t)pool};
}

void allocator_init(allocator *a, int64_t capacity, bool expandable)
{
    *a = (allocator){.capacity = min64(capacity, UNLIMITED),
                     .least_refused = TOO_LARGE,
                     .expandable = expandable,
                     .block_count = NO_BLOCK + 1};
}

void allocator_destroy(allocator *a)
{
    free(a->blocks);
}

OUT_OF_LINE static bool grow(allocator *a)
{
    block *grown = grow_array(a->blocks, &a->block_capacity, sizeof *grown);
    if (!grown)
        return false;
    a->blocks = grown;
    grown[NO_BLOCK] = (block){.state = USED, .bin = BINS};
    return true;
}

/* Makes room for the blocks that one split, mapping or unmapping can add, so that it cannot fail.
 */
static bool make_room(allocator *a)
{
    return a->block_count + 4 <= a->block_capacity || grow(a);
}

static int32_t new_block(allocator *a, block value)
{
    int32_t id = a->spare;
    if (id == NO_BLOCK)
        id = a->block_count++;
    else
        a->spare = a->blocks[id].next;
    a->blocks[id] = value;
    return id;
}

static void discard_block(allocator *a, int32_t id)
{
    a->blocks[id].next = a->spare;
    a->spare = id;
}

static bool is(const allocator *a, int32_t id, block_state state)
{
    return a->blocks[id].state == state;
}

static void list(allocator *a, int32_t id)
{
    a->blocks[id].state = FREE;
    free_list_add(&a->free, a->blocks, id);
}

static void unlist(allocator *a, int32_t id)
{
    free_list_remove(&a->free, a->blocks, id);
}

/* ---- Splitting and merging ---- */

/* Cuts a block down to `size`, and returns the rest. */
static int32_t cut(allocator *a, int32_t id, int64_t size)
{
    block rest = a->blocks[id];
    rest.address += (uint64_t)size;
    rest.size -= size;
    rest.previous = id;
    int32_t rest_id = new_block(a, rest);
    a->blocks[rest.next].previous = rest_id;
    a->blocks[id].next = rest_id;
    a->blocks[id].size = size;
    return rest_id;
}

static void absorb_next(allocator *a, int32_t id)
{
    block *b = &a->blocks[id];
    int32_t absorbed = b->next;
    b->size += a->blocks[absorbed].size;
    b->next = a->blocks[absorbed].next;
    a->blocks[b->next].previous = id;
    discard_block(a, absorbed);
}

/* Joins an unlisted block with its neighbours in that state, and returns the whole. */
static int32_t merge(allocator *a, int32_t id, block_state state)
{
    int32_t previous = a->blocks[id].previous;
    if (is(a, a->blocks[id].next, state)) {
        if (state == FREE)
            unlist(a, a->blocks[id].next);
        absorb_next(a, id);
    }
    if (!is(a, previous, state))
        return id;
    if (state == FREE)
        unlist(a, previous);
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

static int32_t new_segment(allocator *a, int pool, int64_t size, block_state state)
{
    /* An expandable segment is alone in its pool, so its addresses are its offsets. */
    uint64_t address = a->next_address;
    a->next_address += a->expandable ? 0 : (uint64_t)size;
    return new_block(
        a, (block){.size = size, .address = address, .bin = BINS, .pool = pool, .state = state});
}

static int32_t add_segment(allocator *a, int pool, int64_t size)
{
    int64_t bytes = is_small(pool) ? SMALL_SEGMENT : MEDIUM_SEGMENT;
    if (size >= MEDIUM_REQUEST)
        bytes = round_up(size, 2 * MIB);
    return reserve(a, bytes) ? new_segment(a, pool, bytes, FREE) : DEVICE_FULL;
}

static int64_t page_bytes(int pool)
{
    return is_small(pool) ? SMALL_SEGMENT : MEDIUM_SEGMENT;
}

/* The lowest run of unmapped and free addresses that is long enough. The last run has no end. */
static int32_t find_room_to_expand(const allocator *a, int pool, int64_t size)
{
    for (int32_t id = a->first_unmapped[pool];; id = a->blocks[id].next) {
        if (!is(a, id, UNMAPPED))
            continue;
        int32_t start = is(a, a->blocks[id].previous, FREE) ? a->blocks[id].previous : id;
        int64_t room = 0;
        for (id = start; !is(a, id, USED); id = a->blocks[id].next) {
            room += a->blocks[id].size;
            if (room >= size || a->blocks[id].next == NO_BLOCK)
                return start;
        }
    }
}

static int32_t expand_segment(allocator *a, int pool, int64_t size)
{
    int32_t *first_unmapped = &a->first_unmapped[pool];
    if (*first_unmapped == NO_BLOCK)
        *first_unmapped = new_segment(a, pool, TOO_LARGE, UNMAPPED);
    int32_t id = find_room_to_expand(a, pool, size);
    while (!is(a, id, FREE) || a->blocks[id].size < size) {
        int64_t missing = size - (is(a, id, FREE) ? a->blocks[id].size : 0);
        int32_t gap = is(a, id, FREE) ? a->blocks[id].next : id;
        int64_t bytes = min64(round_up(missing, page_bytes(pool)), a->blocks[gap].size);
        bool last = a->blocks[gap].next == NO_BLOCK;
        if ((last && bytes == a->blocks[gap].size) || !reserve(a, bytes))
            return DEVICE_FULL;
        if (bytes < a->blocks[gap].size)
            cut(a, gap, bytes);
        if (gap == *first_unmapped) {
            do
                *first_unmapped = a->blocks[*first_unmapped].next;
            while (!is(a, *first_unmapped, UNMAPPED));
        }
        id = merge(a, gap, FREE);
        list(a, id);
    }
    unlist(a, id);
    return id;
}

static int64_t offset_of(const allocator *a, int32_t id)
{
    return (int64_t)a->blocks[id].address;
}

/* Unmaps the whole pages of an unlisted block. The parts of pages at its ends stay free. */
static void unmap(allocator *a, int32_t id, int64_t start, int64_t end)
{
    if (start > offset_of(a, id)) {
        int32_t front = id;
        id = cut(a, front, start - offset_of(a, front));
        list(a, front);
    }
    if (end - start < a->blocks[id].size)
        list(a, cut(a, id, end - start));
    a->blocks[id].state = UNMAPPED;
    a->reserved -= end - start;
    int32_t *first_unmapped = &a->first_unmapped[a->blocks[id].pool];
    bool first = start < offset_of(a, *first_unmapped);
    id = merge(a, id, UNMAPPED);
    if (first)
        *first_unmapped = id;
}

static bool release_cached(allocator *a, int pool)
{
    int64_t page = page_bytes(pool);
    int32_t next = free_list_find(&a->free, a->blocks, bin_of(pool, 0), 0);
    for (int32_t id = next; id != NO_BLOCK; id = next) {
        if (!make_room(a))
            return false;
        const block *b = &a->blocks[id];
        next = free_list_after(&a->free, a->blocks, id);
        if (a->expandable) {
            int64_t start = round_up(offset_of(a, id), page);
            int64_t end = (offset_of(a, id) + b->size) / page * page;
            if (start < end) {
                unlist(a, id);
                unmap(a, id, start, end);
            }
        } else if (b->previous == NO_BLOCK && b->next == NO_BLOCK) {
            a->reserved -= b->size;
            unlist(a, id);
            discard_block(a, id);
        }
    }
    return make_room(a);
}

/* ---- Requests ---- */

static int64_t size_with_growth(const allocator *a, int32_t id)
{
    const block *b = &a->blocks[id];
    return b->size + (is(a, b->next, UNMAPPED) ? a->blocks[b->next].size : 0);
}

/* A block that can grow counts at the size that it could reach. */
OUT_OF_LINE static int32_t pass_over_growing(const allocator *a, int32_t id)
{
    for (;;) {
        int32_t next = free_list_after(&a->free, a->blocks, id);
        if (next == NO_BLOCK || size_with_growth(a, next) >= size_with_growth(a, id))
            return id;
        id = next;
    }
}

OUT_OF_LINE static int32_t from_device(allocator *a, int pool, int64_t size)
{
    int32_t (*get)(allocator *, int, int64_t) = a->expandable ? expand_segment : add_segment;
    int32_t id = get(a, pool, size);
    for (int cached = 0; id == DEVICE_FULL && cached < POOLS; cached++)
        if (!release_cached(a, cached))
            return HOST_FULL;
    return id == DEVICE_FULL ? get(a, pool, size) : id;
}

int32_t allocator_take(allocator *a, request r)
{
    if (!make_room(a))
        return HOST_FULL;
    int32_t id = free_list_find(&a->free, a->blocks, r.bin, r.size);
    if (id == NO_BLOCK) {
        id = from_device(a, r.pool, r.size);
        if (id < 0)
            return id;
    } else {
        id = a->expandable ? pass_over_growing(a, id) : id;
        unlist(a, id);
    }

    /* A large block that is left whole counts in full as allocated. */
    int64_t left_over = a->blocks[id].size - r.size;
    if (left_over > 0 && (left_over > SMALL_REQUEST || is_small(r.pool) || a->expandable))
        list(a, cut(a, id, r.size));
    a->blocks[id].state = USED;
    a->allocated += a->blocks[id].size;
    return id;
}

void allocator_give_back(allocator *a, int32_t id)
{
    a->allocated -= a->blocks[id].size;
    list(a, merge(a, id, FREE));
}
