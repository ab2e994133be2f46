#include "time/kernels.h"

#include <math.h>

#include "hardware/profile.h"
#include "time/workload.h"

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

/* Power goes as the cube of the clock. fmin passes over a limit that is not known. */
static double short_clock(const gpu *g)
{
    double wanted = constants_of(g)->of[g->architecture].watts_per_tflops * g->half_flops / 1e12;
    return cbrt(fmin(1, g->tdp_watts / wanted));
}

double ceiling_flops(const gpu *g)
{
    return g->half_flops * constants_of(g)->of[g->architecture].matmul * short_clock(g);
}

kernel_rates rates_of(const gpu *g, bool flash_2)
{
    const time_constants *c = constants_of(g);
    const architecture_constants *own = &c->of[g->architecture];
    double clock = short_clock(g);
    /* Without its tensor cores a GPU draws less, and keeps the higher clock. */
    return (kernel_rates){g, c, own->matmul * pow(clock, c->sustained), own->fp32_matmul * clock,
                          flash_2};
}

static double datasheet_rate(const kernel_rates *r, dtype type)
{
    return peak_flops(r->gpu, type) *
           (on_tensor_cores(r->gpu, type) ? r->tensor_share : r->fp32_share);
}

static list_item measured_type(const gpu *g, dtype type)
{
    return dtype_name(type == TF32 && !on_tensor_cores(g, TF32) ? F32 : type);
}

/* Tensor cores load 16 bytes at a time. The batch's rows are never the contiguous dimension. */
static double alignment_share(const kernel_rates *r, const program_op *op)
{
    if (op->kind != OP_MATMUL || dtype_bytes(op->type) != 2 || r->gpu->architecture == ARCH_CPU)
        return 1;
    for (op_dim i = DIM_M; i < DIMS; i++)
        if (i != op->batch_dim && op->dim[i] % 8)
            return r->constants->unaligned;
    return 1;
}

static double datasheet_matmul_seconds(const kernel_rates *r, const program_op *op, int64_t batch)
{
    enum { TILE = 32 };
    double rate = datasheet_rate(r, op->type);
    if (op->kind == OP_CONVOLUTION && op->dim[DIM_GROUPS] > 1) /* which have kernels of their own */
        return op_flops(op, batch) / rate;
    /* A narrow matmul, such as an adapter's, does a whole tile's work. */
    double outputs = (double)dim_at(op, DIM_GROUPS, batch) *
                     (double)round_up(dim_at(op, DIM_M, batch), TILE) *
                     (double)round_up(dim_at(op, DIM_N, batch), TILE);
    double each_k = 2 * outputs / rate;
    /* With too few tiles to fill the GPU, the library takes smaller ones, and splits k. */
    double tail = fmin(r->constants->tail_seconds * (1 + op->extra_launches), 2 * each_k);
    return (each_k + tail) * (double)dim_at(op, DIM_K, batch);
}

static double matmul_seconds(const kernel_rates *r, const program_op *op, int64_t batch)
{
    double seconds = NAN;
    if (r->gpu->measured) {
        /* Many small matmuls fill a device as one with all their rows would. */
        double rows = (double)dim_at(op, DIM_GROUPS, batch) * (double)dim_at(op, DIM_M, batch);
        seconds = op_flops(op, batch) / matmul_rate_at(r->gpu->measured,
                                                       measured_type(r->gpu, op->type).text, rows,
                                                       (double)dim_at(op, DIM_N, batch),
                                                       (double)dim_at(op, DIM_K, batch));
    }
    if (isnan(seconds))
        seconds = datasheet_matmul_seconds(r, op, batch);
    return seconds / alignment_share(r, op);
}

static double attention_share(const kernel_rates *r, const program_op *op)
{
    const gpu *g = r->gpu;
    const time_constants *c = r->constants;
    if (g->architecture == ARCH_CPU)
        return c->cpu_attention;
    bool flash = op->kind == OP_FLASH || op->kind == OP_FLASH_BACKWARD;
    bool made_for_it = flash && !r->flash_2 && architectures[g->architecture].flash_version > 2;
    double older = (flash ? c->flash : c->efficient) *
                   (on_tensor_cores(g, op->type) ? c->of[g->architecture].older_kernels : 1);
    return made_for_it ? c->newer_flash : older;
}

static double attention_seconds(const kernel_rates *r, const program_op *op, int64_t batch)
{
    const gpu *g = r->gpu;
    const matmul_rate *best =
        g->measured ? best_matmul(g->measured, measured_type(g, op->type).text) : NULL;
    double rate = best ? best->flops_per_second : datasheet_rate(r, op->type);
    /* Keys come in blocks, and one that the mask cuts through is computed whole. */
    double block = g->architecture == ARCH_CPU ? 512 : 128;
    double computed = fmin(1, op->unmasked + block / 2 / (double)op->dim[DIM_N]);
    if (g->architecture != ARCH_CPU)
        computed += r->constants->attention_start_keys / (double)op->dim[DIM_N];
    return op_flops(op, batch) * computed / (rate * attention_share(r, op));
}

double compute_seconds(const kernel_rates *r, const program_op *op, int64_t batch)
{
    if (op->kind == OP_RANDOM && r->gpu->architecture == ARCH_CPU)
        return (double)size_at(op->traffic, batch) / dtype_bytes(op->type) *
               r->constants->cpu_random_seconds;
    if (!has_dims(op) || op_flops(op, batch) == 0)
        return 0;
    return is_attention(op) ? attention_seconds(r, op, batch) : matmul_seconds(r, op, batch);
}

double memory_seconds(const kernel_rates *r, const program_op *op, int64_t batch)
{
    const gpu *g = r->gpu;
    const time_constants *c = r->constants;
    double bytes = (double)size_at(op->traffic, batch);
    /* A CPU's caches reward only a loop over the same memory, and each result goes somewhere new.
     */
    double span = g->architecture == ARCH_CPU ? INFINITY : bytes;
    double rate = g->measured ? stream_rate_at(g->measured, span) : g->bandwidth * c->bandwidth;
    if (op->kind == OP_SOFTMAX_BACKWARD && g->architecture != ARCH_CPU)
        bytes *= 2; /* two kernels, with a scratch tensor between them */
    if (op->kind == OP_DEQUANTIZE)
        rate *= c->dequantize / c->bandwidth;
    return bytes / rate;
}

double launch_seconds(const kernel_rates *r, const program_op *op)
{
    const time_constants *c = r->constants;
    if (r->gpu->architecture == ARCH_CPU)
        return c->cpu_dispatch_seconds;
    if (op->kind == OP_DEQUANTIZE)
        return c->quantized_launch_seconds;
    double usual = op->phase == PHASE_BACKWARD && !op->recomputed ? c->autograd_launch_seconds
                                                                  : c->python_launch_seconds;
    return r->gpu->measured ? fmax(usual, r->gpu->measured->launch_seconds) : usual;
}
