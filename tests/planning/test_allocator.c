#include "support.h"

#include <string.h>

#include "memory/allocator.h"

static block *take_on(allocator *a, int64_t bytes, tensor_stream stream)
{
    request r = request_for(a, bytes, stream);
    return allocator_take(a, &r);
}

static block *try_take(allocator *a, int64_t bytes)
{
    return take_on(a, bytes, STREAM_COMPUTE);
}

static block *take(allocator *a, int64_t bytes)
{
    block *b = try_take(a, bytes);
    assert_non_null(b);
    return b;
}

static void segments_come_in_three_sizes(void **state)
{
    (void)state;
    static const int64_t cases[][3] = {
        /* request, allocated, reserved */
        {1, 512, 2 * MIB},
        {MIB, MIB, 2 * MIB},
        {MIB + 1, MIB + 512, 20 * MIB},
        {10 * MIB, 10 * MIB, 10 * MIB},
        {10 * MIB + 1, 10 * MIB + 512, 12 * MIB},
        {11 * MIB, 12 * MIB, 12 * MIB}, /* a remainder of 1 MiB is not split off */
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        allocator a;
        allocator_init(&a, UNLIMITED, false);
        take(&a, cases[i][0]);
        assert_int_equal(a.allocated, cases[i][1]);
        assert_int_equal(a.reserved, cases[i][2]);
        allocator_destroy(&a);
    }
}

static void only_wholly_free_segments_are_released(void **state)
{
    (void)state;
    allocator a;
    allocator_init(&a, 100 * MIB, false);
    allocator_give_back(&a, take(&a, 60 * MIB));
    block *pin = take(&a, 2 * MIB);
    assert_null(try_take(&a, 70 * MIB));
    allocator_give_back(&a, pin);
    take(&a, 70 * MIB);
    assert_int_equal(a.reserved, 70 * MIB);
    assert_int_equal(a.least_refused, 130 * MIB);
    allocator_destroy(&a);
}

static void streams_share_no_blocks(void **state)
{
    (void)state;
    allocator a;
    allocator_init(&a, 100 * MIB, false);
    allocator_give_back(&a, take(&a, 40 * MIB));
    take_on(&a, 40 * MIB, STREAM_GATHER);
    assert_int_equal(a.reserved, 80 * MIB);
    take_on(&a, 40 * MIB, STREAM_REDUCE); /* which releases the first */
    assert_int_equal(a.reserved, 80 * MIB);
    assert_int_equal(a.allocated, 80 * MIB);
    allocator_destroy(&a);
}

static void pass(allocator *a, op_kind kind, host_cue cue, int marks_back)
{
    allocator_pass(a, &(program_op){.kind = kind, .cue = cue, .marks_back = (uint8_t)marks_back});
}

/* A layer's weights, which one kernel reads. */
static void use_recorded(allocator *a)
{
    block *b = take_on(a, 40 * MIB, STREAM_GATHER);
    assert_non_null(b);
    pass(a, OP_MATMUL, NO_CUE, 0);
    allocator_give_back_later(a, b);
    assert_int_equal(a->allocated, 0);
}

static void recorded_blocks_wait_for_the_gpu(void **state)
{
    (void)state;
    static const struct {
        int kernels; /* between two layers */
        host_cue cue;
        int marks_back, blocks;
    } rows[] = {{0, NO_CUE, 0, 10},
                {QUEUED_KERNELS / 4, NO_CUE, 0, 4},
                {QUEUED_KERNELS, NO_CUE, 0, 1},
                {0, CUE_SYNCHRONIZE, 0, 1},
                {0, CUE_AWAIT_MARK, 1, 1},
                {0, CUE_AWAIT_MARK, 2, 2}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        allocator a;
        allocator_init(&a, UNLIMITED, false);
        for (int layer = 0; layer < 10; layer++) {
            use_recorded(&a);
            pass(&a, OP_ALLOCATE, CUE_MARK, 0);
            for (int kernel = 0; kernel < rows[i].kernels; kernel++)
                pass(&a, OP_POINTWISE, NO_CUE, 0);
            pass(&a, OP_ALLOCATE, rows[i].cue, rows[i].marks_back);
        }
        assert_int_equal(a.peak_reserved, 40 * MIB * rows[i].blocks);
        pass(&a, OP_ALLOCATE, CUE_EMPTY_CACHE, 0);
        assert_int_equal(a.reserved, 0);
        allocator_destroy(&a);
    }
}

static void a_full_device_waits_for_them(void **state)
{
    (void)state;
    allocator a;
    allocator_init(&a, 100 * MIB, false);
    for (int layer = 0; layer < 5; layer++)
        use_recorded(&a);
    assert_int_equal(a.stalls, 2);
    allocator_destroy(&a);
}

static void expandable_segments_grow_and_unmap_by_pages(void **state)
{
    (void)state;
    allocator a;
    allocator_init(&a, 100 * MIB, true);
    block *first = take(&a, 50 * MIB);
    assert_int_equal(a.reserved, 60 * MIB);
    take(&a, 15 * MIB);
    assert_int_equal(a.reserved, 80 * MIB);
    allocator_give_back(&a, first);
    take(&a, 70 * MIB); /* two pages go from the front, and three come after the 15 MiB tail */
    assert_int_equal(a.reserved, 100 * MIB);
    assert_int_equal(a.allocated, 85 * MIB);
    assert_null(try_take(&a, 11 * MIB));
    allocator_destroy(&a);
}

/* The default allocator's rules again, as plainly as possible: one array in order of address. */
enum { SLOTS = 200, MOST_PIECES = 4 * SLOTS + 2000 };

typedef struct {
    int64_t size;
    int segment, owner; /* owner is -1 if it is free */
    bool small;
} piece;

typedef struct {
    piece pieces[MOST_PIECES];
    int count, segments;
    int64_t capacity, allocated, reserved;
} plain_allocator;

static void remove_piece(plain_allocator *p, int at)
{
    memmove(&p->pieces[at], &p->pieces[at + 1], (size_t)(--p->count - at) * sizeof(piece));
}

static bool share_segment(const plain_allocator *p, int at)
{
    return at >= 0 && at + 1 < p->count && p->pieces[at].segment == p->pieces[at + 1].segment;
}

static bool plain_add_segment(plain_allocator *p, int64_t size, bool small)
{
    int64_t bytes = size < 10 * MIB ? 20 * MIB : round_up(size, 2 * MIB);
    bytes = small ? 2 * MIB : bytes;
    bool full = p->reserved + bytes > p->capacity;
    for (int i = p->count - 1; full && i >= 0; i--) {
        if (p->pieces[i].owner < 0 && !share_segment(p, i - 1) && !share_segment(p, i)) {
            p->reserved -= p->pieces[i].size;
            remove_piece(p, i);
        }
    }
    if (p->reserved + bytes > p->capacity)
        return false;
    p->reserved += bytes;
    p->pieces[p->count++] = (piece){bytes, p->segments++, -1, small};
    return true;
}

static bool plain_take(plain_allocator *p, int owner, int64_t bytes)
{
    int64_t size = round_up(bytes, 512);
    bool small = size <= MIB;
    int best = -1;
    for (int i = 0; i < p->count; i++) {
        const piece *c = &p->pieces[i];
        if (c->owner < 0 && c->small == small && c->size >= size &&
            (best < 0 || c->size < p->pieces[best].size))
            best = i;
    }
    if (best < 0 && !plain_add_segment(p, size, small))
        return false;
    best = best < 0 ? p->count - 1 : best;
    piece *chosen = &p->pieces[best];
    if (chosen->size - size > (small ? 0 : MIB)) {
        memmove(chosen + 1, chosen, (size_t)(p->count++ - best) * sizeof(piece));
        chosen[1].size -= size;
        chosen->size = size;
    }
    chosen->owner = owner;
    p->allocated += chosen->size;
    return true;
}

static void plain_give_back(plain_allocator *p, int owner)
{
    for (int i = 0; i < p->count; i++) {
        if (p->pieces[i].owner == owner) {
            p->pieces[i].owner = -1;
            p->allocated -= p->pieces[i].size;
        }
    }
    for (int i = p->count - 2; i >= 0; i--) {
        if (share_segment(p, i) && p->pieces[i].owner < 0 && p->pieces[i + 1].owner < 0) {
            p->pieces[i].size += p->pieces[i + 1].size;
            remove_piece(p, i + 1);
        }
    }
}

static uint64_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return *seed >> 24;
}

/* Sizes repeat, as tensors' do, so that ties are common. */
static int64_t random_size(uint64_t *seed)
{
    int64_t factor = (int64_t)(1 + next_random(seed) % 13);
    return factor * 100 << next_random(seed) % 18;
}

static void agrees_with_a_plain_model(void **state)
{
    (void)state;
    static plain_allocator plain = {.capacity = 1500 * MIB};
    allocator a;
    allocator_init(&a, plain.capacity, false);
    block *held[SLOTS] = {0};
    uint64_t seed = 1;
    int refusals = 0;
    for (int i = 0; i < 30000; i++) {
        int slot = (int)(next_random(&seed) % SLOTS);
        if (held[slot]) {
            allocator_give_back(&a, held[slot]);
            plain_give_back(&plain, slot);
            held[slot] = NULL;
        } else {
            int64_t bytes = random_size(&seed);
            held[slot] = try_take(&a, bytes);
            assert_int_equal(held[slot] != NULL, plain_take(&plain, slot, bytes));
            refusals += !held[slot];
        }
        assert_int_equal(a.allocated, plain.allocated);
        assert_int_equal(a.reserved, plain.reserved);
    }
    assert_in_range(refusals, 10, 5000);
    allocator_destroy(&a);
}

/* After a refusal, only pages that hold part of a live block may stay mapped. */
static int64_t bytes_of_touched_pages(block *const *held)
{
    enum { PAGES = 4096 };
    static bool touched[2][PAGES];
    memset(touched, 0, sizeof touched);
    int64_t bytes = 0;
    for (int slot = 0; slot < SLOTS; slot++) {
        if (!held[slot])
            continue;
        const block *b = held[slot];
        int64_t page = b->size <= MIB ? 2 * MIB : 20 * MIB;
        for (int64_t i = (int64_t)b->address / page;
             i <= ((int64_t)b->address + b->size - 1) / page; i++) {
            assert_true(i < PAGES);
            bytes += touched[b->size <= MIB][i] ? 0 : page;
            touched[b->size <= MIB][i] = true;
        }
    }
    return bytes;
}

static void expandable_segments_lose_no_page(void **state)
{
    (void)state;
    allocator a;
    allocator_init(&a, 1200 * MIB, true);
    block *held[SLOTS] = {0};
    uint64_t seed = 2;
    for (int i = 1; i <= 30000; i++) {
        int slot = (int)(next_random(&seed) % SLOTS);
        if (held[slot])
            allocator_give_back(&a, held[slot]);
        held[slot] = held[slot] ? NULL : try_take(&a, random_size(&seed));
        assert_in_range(a.reserved, bytes_of_touched_pages(held), a.capacity);
        if (i % 500 == 0) {
            assert_null(try_take(&a, 2 * GIB));
            assert_int_equal(a.reserved, bytes_of_touched_pages(held));
        }
    }
    allocator_destroy(&a);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(segments_come_in_three_sizes),
        cmocka_unit_test(only_wholly_free_segments_are_released),
        cmocka_unit_test(streams_share_no_blocks),
        cmocka_unit_test(recorded_blocks_wait_for_the_gpu),
        cmocka_unit_test(a_full_device_waits_for_them),
        cmocka_unit_test(expandable_segments_grow_and_unmap_by_pages),
        cmocka_unit_test(agrees_with_a_plain_model),
        cmocka_unit_test(expandable_segments_lose_no_page),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
