/* The GPUs of data/gpus.csv. */
#pragma once

#include "base/error.h"
#include "base/notes.h"
#include "hardware/architecture.h"

/* A rate or power that is not known is NAN, and such a size is 0. */
typedef struct {
    char id[128], vendor[16];
    char short_forms[64], names[128], pci_ids[32]; /* between '|' */
    architecture_id architecture;
    int64_t nominal_gb, memory_bytes;
    int64_t reserve_bytes, multiprocessors; /* read by the two functions below */
    bool memory_reported;                   /* by a driver, and not just the nominal size */
    bool unified, has_bf16;
    bool recalled; /* its figures were not checked against a source */
    double fp32_flops, half_flops, bandwidth, tdp_watts;
    double interconnect;            /* to other GPUs, in both directions together */
    const struct profile *measured; /* its own rates, which beat those; or NULL */
    double correction;              /* a measured step's time over its prediction; or 0 */
    const struct time_constants *trial_constants; /* only while those are being fitted */
} gpu;

/* The driver's part of the memory, and a process's outside PyTorch's allocator. `g` is NULL for a
 * card of which only the generation is known. */
int64_t reserve_bytes_on(const gpu *g, architecture_id generation);
int64_t context_bytes_on(const gpu *g, architecture_id generation);

/* One that can drive a display, and to which Windows gives no reserve. */
bool is_desktop_card(const gpu *g);

/* What every time on it is multiplied by. */
static inline double time_factor(const gpu *g)
{
    return g->correction > 0 ? g->correction : 1;
}

/* NVLink or the like, and not just PCIe. */
static inline bool has_fast_links(const gpu *g)
{
    return g->interconnect > 256e9;
}

/* In each direction. Where the catalogue does not say, it is its generation's PCIe, or NAN. */
static inline double link_bytes_per_second(const gpu *g)
{
    double pcie = architectures[g->architecture].pcie_bytes_per_second;
    return isnan(g->interconnect) && pcie > 0 ? pcie : g->interconnect / 2;
}

typedef struct catalogue {
    gpu *gpus;
    int32_t count, capacity;
} catalogue;

/* A device of the host, as it is now. */
typedef struct found_device {
    const gpu *gpu; /* NULL if the catalogue lacks it */
    char label[16], name[128];
    architecture_id architecture;
    bool is_cpu, has_bf16, prefers_fp16;
    double total_bytes, free_bytes; /* NAN if they are not known */
} found_device;

/* `c` is the caller's to catalogue_free, also on failure. */
trainfit_status catalogue_load(catalogue *c, trainfit_error *err);
void catalogue_free(catalogue *c);

/* Resolves an id, a short form or a driver's whole name, and notes which variant it took if that
 * fits several. `memory_bytes`, if not 0, tells those apart. */
trainfit_status catalogue_find(const catalogue *c, const char *name, int64_t memory_bytes,
                               const gpu **out, notes *said, trainfit_error *err);

/* The entry for a detected GPU, by its driver's whole name or else its PCI device id (0 for none);
 * or NULL. `memory_bytes` may be NAN. */
const gpu *catalogue_identify(const catalogue *c, const char *name, unsigned pci_id,
                              double memory_bytes);
