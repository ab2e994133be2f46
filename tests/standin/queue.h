/* The stand-in GPU's work: nothing runs, but each stream is busy until a time on the real clock. */
#pragma once

#pragma GCC visibility push(default)
/* Streams are small numbers, and 0 is the default one. */
void standin_enqueue(void *stream, double seconds);

/* Events, allocations and contexts that have not been given back. */
int standin_outstanding(void);
#pragma GCC visibility pop

/* The rates of the stand-in cuBLAS. 16-bit products are four times as fast, and fp64 half. */
#define STANDIN_FP32_FLOPS 2e14
#define STANDIN_BANDWIDTH 2e11
#define STANDIN_KERNEL_SECONDS 2e-5
