/* docs/plan.md gives the source of each figure. */
#include "plan/bounds.h"

static const double most_cached_share = 0.3;

static gap_bounds nccl_gap(const job *j)
{
    return (gap_bounds){.adds[UNIT_COMMUNICATOR] =
                            (job_data_ranks(j) > 1) + (j->tensor_parallel > 1)};
}

bool waits_for_streams(const job *j)
{
    return job_data_ranks(j) > 1 && j->sharding != SHARDING_DDP;
}

gap_bounds all_left_out(const job *j)
{
    return gap_sum(j->left_out, nccl_gap(j));
}

void note_communication(const job *j, notes *said)
{
    if (j->gpus > 1)
        leave_out(said, "nccl_buffers", nccl_gap(j),
                  "NCCL's buffers, which are outside PyTorch's allocator.");
    if (waits_for_streams(j))
        leave_out(said, "stream_cache", (gap_bounds){0},
                  "Freed blocks that wait for another stream: up to %.0f%% of reserved memory. A "
                  "job with no room for them is tight, as the allocator stalls to get them back.",
                  most_cached_share * 100);
}

/* NCCL has buffers for each channel, and more channels on faster links. */
static double communicator_bytes(const hardware *h)
{
    if (h->gpu && !has_fast_links(h->gpu))
        return 0.5 * GIB;
    bool has_switch_reduction =
        h->architecture == ARCH_HOPPER || h->architecture == ARCH_BLACKWELL_HBM;
    return (has_switch_reduction ? 3.25 : 1.75) * GIB;
}

static unsigned roles_of(unsigned saves)
{
    return (saves & SAVES_LOGITS ? 1U << ROLE_LOGITS : 0) |
           (saves & SAVES_LAYERS ? 1U << ROLE_ACTIVATION | 1U << ROLE_TEMPORARY | 1U << ROLE_SCRATCH
                                 : 0) |
           (saves & SAVES_STATE ? 1U << ROLE_GRADIENT | 1U << ROLE_STATE : 0) |
           (saves & SAVES_WEIGHTS ? 1U << ROLE_WEIGHT : 0);
}

static double unit_bytes(const bounded_job *b, gap_unit unit)
{
    const job *j = &b->planner->job;
    const model_label *m = &b->planner->subject->label;
    const program_inventory *counts = &b->simulation->program->inventory;
    const double fp32 = sizeof(float);
    double embedding = (double)m->vocab * (double)m->hidden;
    switch (unit) {
    case UNIT_MIB:
        return MIB;
    case UNIT_LOGITS:
        return fp32 * (double)max64(b->batch, j->eval_batch) * (double)job_sequences(j) *
               (double)j->seq * (double)m->vocab;
    case UNIT_ACTIVATIONS:
        return (double)peak_of_roles(&b->simulation->timeline, b->batch,
                                     roles_of(SAVES_ACTIVATIONS));
    case UNIT_TRAINED:
        return fp32 * (double)counts->trainable_parameters;
    case UNIT_WEIGHTS:
        return (double)counts->weight_bytes;
    case UNIT_EMBEDDINGS:
        return fp32 * embedding;
    case UNIT_LAYER:
        return fp32 * fmax(0, (double)counts->parameters - embedding) / (double)max64(m->layers, 1);
    default:
        return communicator_bytes(b->hardware);
    }
}

int64_t most_added(const bounded_job *b, gap_bounds g)
{
    double bytes = 0;
    for (gap_unit unit = 0; unit < GAP_UNITS; unit++)
        if (g.adds[unit] > 0)
            bytes += g.adds[unit] * unit_bytes(b, unit);
    return g.unbounded || bytes >= 0x1p63 ? TOO_LARGE : (int64_t)ceil(bytes);
}

int64_t least_needed(const bounded_job *b, unsigned saves)
{
    return peak_of_roles(&b->simulation->timeline, b->batch, ~roles_of(saves));
}

int64_t most_cached(const bounded_job *b, int64_t room)
{
    const job *j = &b->planner->job;
    if (!waits_for_streams(j))
        return 0;
    int64_t share = (int64_t)((double)room * most_cached_share);
    /* FSDP 2 frees behind events, with two collectives in flight. FSDP 1 and DeepSpeed use
     * record_stream, which holds blocks for as long as the host runs ahead. */
    const gap_bounds in_flight = {.adds = {[UNIT_LAYER] = 2, [UNIT_EMBEDDINGS] = 2}};
    return j->sharding == SHARDING_FSDP2 ? min64(share, most_added(b, in_flight)) : share;
}
