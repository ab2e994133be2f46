#include "cost/roofline.h"

#include <math.h>

#include "cost/constants.h"
#include "device/profile.h"

const char *bound_name(bound which)
{
    static const char *const names[BOUNDS] = {"compute", "memory", "launch", "communication",
                                              "offload"};
    return names[which];
}

static bool on_tensor_cores(const gpu *g, dtype type)
{
    if (type == TF32 || type == BF16)
        return type == BF16 ? g->has_bf16 : architectures[g->architecture].tf32;
    return type == F16 || dtype_bytes(type) == 1;
}

double peak_flops(const gpu *g, dtype type)
{
    if (dtype_bytes(type) > 4) /* the catalogue has no such rates */
        return NAN;
    return on_tensor_cores(g, type) ? g->half_flops * 2 / dtype_bytes(type) : g->fp32_flops;
}

/* The share of a datasheet's rate that the kernel sustains. */
static double kernel_share(const trace_op *op, const gpu *g)
{
    const gpu_efficiency *own = &gpu_efficiencies[g->architecture];
    if (!on_tensor_cores(g, op->type) && g->architecture != ARCH_CPU)
        return is_attention(op) ? efficiency.fp32_attention : own->fp32_matmul;
    if (!is_attention(op))
        return own->matmul;
    return op->kind == OP_FLASH || op->kind == OP_FLASH_BACKWARD ? own->flash : own->efficient;
}

/* Kernels work in tiles, so a narrow product, such as an adapter's, does a whole tile's work. */
static double executed_flops(const trace_op *op, int64_t batch)
{
    enum { TILE = 32 };
    if (is_attention(op))
        return op_flops(op, batch) * op->unmasked;
    if (op->kind == OP_CONVOLUTION && op->dim[DIM_GROUPS] > 1) /* which have kernels of their own */
        return op_flops(op, batch);
    double flops = 2 * (double)dim_at(op, DIM_GROUPS, batch) * (double)dim_at(op, DIM_K, batch);
    return flops * (double)round_up(dim_at(op, DIM_M, batch), TILE) *
           (double)round_up(dim_at(op, DIM_N, batch), TILE);
}

static double datasheet_seconds(const trace_op *op, int64_t batch, const gpu *g)
{
    /* fmin passes over a power that is not known. */
    double watts_allow = g->tdp_watts * gpu_efficiencies[g->architecture].tflops_per_watt * 1e12;
    double clock = on_tensor_cores(g, op->type) ? fmin(1, watts_allow / g->half_flops) : 1;
    return executed_flops(op, batch) / (peak_flops(g, op->type) * kernel_share(op, g) * clock);
}

/* NAN if the type was not measured. */
static double measured_seconds(const trace_op *op, int64_t batch, const gpu *g)
{
    list_item type = dtype_name(op->type == TF32 && !on_tensor_cores(g, TF32) ? F32 : op->type);
    if (is_product(op)) {
        /* Many small products fill a device as one with all their rows would. */
        double rows = (double)dim_at(op, DIM_GROUPS, batch) * (double)dim_at(op, DIM_M, batch);
        return op_flops(op, batch) / product_rate_at(g->measured, type.text, rows,
                                                     (double)dim_at(op, DIM_N, batch),
                                                     (double)dim_at(op, DIM_K, batch));
    }
    const product_rate *best = best_product(g->measured, type.text);
    double share = kernel_share(op, g) / kernel_share(&(trace_op){.type = op->type}, g);
    return best ? executed_flops(op, batch) / (best->flops_per_second * share) : NAN;
}

static double compute_seconds(const trace_op *op, int64_t batch, const gpu *g)
{
    if (op_flops(op, batch) == 0)
        return 0;
    double seconds = g->measured ? measured_seconds(op, batch, g) : NAN;
    return isnan(seconds) ? datasheet_seconds(op, batch, g) : seconds;
}

static double memory_seconds(const trace_op *op, int64_t batch, const gpu *g)
{
    double bytes = (double)size_at(op->traffic, batch);
    double rate =
        g->measured ? stream_rate_at(g->measured, bytes) : g->bandwidth * efficiency.bandwidth;
    if (op->kind == OP_SOFTMAX_BACKWARD)
        bytes *= 2; /* two kernels, with a scratch tensor between them */
    if (op->kind == OP_DEQUANTIZE)
        rate *= efficiency.dequantize / efficiency.bandwidth;
    return bytes / rate;
}

static double host_seconds(const trace_op *op, const gpu *g)
{
    if (g->architecture == ARCH_CPU)
        return efficiency.cpu_dispatch_seconds;
    double usual = op->phase == PHASE_BACKWARD && !op->recomputed
                       ? efficiency.autograd_launch_seconds
                       : efficiency.python_launch_seconds;
    return g->measured ? fmax(usual, g->measured->launch_seconds) : usual;
}

/* The seconds of one phase, on each of the things that work side by side. */
typedef struct {
    double device, host;
    double links[BOUNDS], overlap; /* what can run behind that share of the device's time */
} lanes;

static op_cost uncorrected_op(const trace_op *op, int64_t batch, const gpu *g, const cluster *c)
{
    if (op->kind == OP_ALLOCATE)
        return (op_cost){0, BOUND_MEMORY};
    if (uses_link(op))
        return (op_cost){link_seconds(op, batch, g, c),
                         has_dims(op) ? BOUND_COMMUNICATION : BOUND_OFFLOAD};
    double compute = compute_seconds(op, batch, g);
    double memory = memory_seconds(op, batch, g);
    bound limit = memory > compute ? BOUND_MEMORY : BOUND_COMPUTE;
    /* Measured rates have each kernel's start in them already. */
    double kernels = 1 + op->extra_launches;
    double busy = g->measured ? fmax(fmax(memory, compute), kernels * g->measured->launch_seconds)
                              : fmax(memory, compute) + kernels * efficiency.kernel_seconds;
    return (op_cost){isnan(compute + memory) ? NAN : busy, limit};
}

op_cost estimate_op(const trace_op *op, int64_t batch, const gpu *g, const cluster *c)
{
    op_cost cost = uncorrected_op(op, batch, g, c);
    cost.seconds *= time_factor(g);
    return cost;
}

static double add_kernels(const kernel_group *group, int64_t batch, const gpu *g,
                          lanes *phase_lanes, step_cost *cost)
{
    const trace_op *op = group->op;
    op_cost one = uncorrected_op(op, batch, g, NULL);
    double busy = one.seconds;
    double launch = (1 + op->extra_launches) * host_seconds(op, g);
    double drained = op->waits ? 2 * launch : 0; /* the queue empties, and has to refill */
    cost->seconds_bound_by[one.limit] += group->count * busy;
    cost->seconds_bound_by[BOUND_LAUNCH] += group->count * drained;
    phase_lanes->device += group->count * (busy + drained);
    phase_lanes->host += group->count * launch;
    return busy;
}

static double add_links(const workload *w, const kernel_group *group, int64_t batch, const gpu *g,
                        const cluster *c, lanes *phase_lanes, step_cost *cost)
{
    const trace_op *op = group->op;
    double seconds = group->count * link_seconds(op, batch, g, c);
    bound which = has_dims(op) ? BOUND_COMMUNICATION : BOUND_OFFLOAD;
    (op->overlap > 0 ? phase_lanes->links : cost->seconds_bound_by)[which] += seconds;
    /* What is sent once in a step has only the last micro-step to hide behind. */
    phase_lanes->overlap =
        fmax(phase_lanes->overlap, op->overlap / (group->repeated ? 1 : w->micro_steps));
    return seconds;
}

step_cost estimate_step(const workload *w, int64_t batch, const gpu *g, const cluster *c)
{
    step_cost cost = {0};
    lanes all[PHASES] = {0};
    for (const kernel_group *group = w->groups; group < w->groups + w->count; group++) {
        lanes *own = &all[group->op->phase];
        if (isnan(uses_link(group->op) ? add_links(w, group, batch, g, c, own, &cost)
                                       : add_kernels(group, batch, g, own, &cost)))
            return (step_cost){.seconds = NAN, .joules = NAN, .unrated = group->op};
    }
    /* On a GPU launches are asynchronous, so the slowest lane sets the pace of each pass. */
    for (const lanes *one = all; one < all + PHASES; one++) {
        double waiting = g->architecture == ARCH_CPU ? one->host : fmax(0, one->host - one->device);
        bound slower = one->links[BOUND_OFFLOAD] > one->links[BOUND_COMMUNICATION]
                           ? BOUND_OFFLOAD
                           : BOUND_COMMUNICATION;
        cost.seconds_bound_by[BOUND_LAUNCH] += waiting;
        cost.seconds_bound_by[slower] +=
            fmax(0, one->links[slower] - (one->device + waiting) * one->overlap);
    }

    for (bound b = 0; b < BOUNDS; b++) {
        double busy = b == BOUND_COMPUTE ? efficiency.compute_power : efficiency.memory_power;
        cost.seconds += cost.seconds_bound_by[b] * time_factor(g);
        cost.joules += cost.seconds_bound_by[b] *
                       (b < BOUND_LAUNCH ? busy : efficiency.idle_power) * g->tdp_watts;
        if (cost.seconds_bound_by[b] > cost.seconds_bound_by[cost.mostly])
            cost.mostly = b;
    }
    for (bound b = 0; b < BOUNDS; b++)
        cost.seconds_bound_by[b] *= time_factor(g);
    cost.joules *= time_factor(g);
    return cost;
}
