#include "time/links.h"

#include <math.h>

#include "time/kernels.h"

static double between_gpus(const gpu *g)
{
    return link_bytes_per_second(g) *
           (has_fast_links(g) ? constants_of(g)->fast_link : constants_of(g)->pcie_ring);
}

static double to_host(const gpu *g)
{
    double pcie = has_fast_links(g) ? architectures[g->architecture].pcie_bytes_per_second
                                    : link_bytes_per_second(g);
    return pcie * constants_of(g)->pcie_copy;
}

static bool leaves_machine(const program_op *op, const cluster *c)
{
    return (double)op->dim[DIM_GROUPS] * (double)op->dim[DIM_M] > (double)c->gpus_per_node;
}

bool crosses_slow_link(const program_op *op, const gpu *g, const cluster *c)
{
    return !has_fast_links(g) || leaves_machine(op, c);
}

/* A ring, at the pace of its slowest link. Rings that interleave share each machine's network. */
static double collective_seconds(const program_op *op, double bytes, const gpu *g, const cluster *c)
{
    double ranks = (double)op->dim[DIM_GROUPS];
    double spacing = (double)op->dim[DIM_M];
    double in_node = (double)c->gpus_per_node;
    double rate = between_gpus(g);
    if (leaves_machine(op, c)) {
        double network =
            c->network_bytes_per_second * constants_of(g)->network / fmin(spacing, in_node);
        rate = spacing >= in_node || network < rate ? network : rate;
    }
    double rounds = op->kind == OP_ALL_REDUCE ? 2 : 1;
    return rounds * (ranks - 1) * (bytes / ranks / rate + constants_of(g)->hop_seconds);
}

double link_seconds(const program_op *op, int64_t batch, const gpu *g, const cluster *c)
{
    double bytes = (double)size_at(op->traffic, batch);
    if (op->kind == OP_TRANSFER)
        return bytes / to_host(g);
    if (op->kind == OP_HOST)
        return bytes /
               fmin(constants_of(g)->host_process_bandwidth,
                    constants_of(g)->host_bandwidth / (double)min64(c->gpus, c->gpus_per_node));
    return collective_seconds(op, bytes, g, c);
}
