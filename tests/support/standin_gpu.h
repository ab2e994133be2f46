/* One stand-in GPU, with a CUDA context that is current on the calling thread. */
#pragma once

/* `name` is as STANDIN_GPUS has it. Without `enter`, the GPU is there and has no context. */
void attach_gpu(const char *name, int enter);

/* Returns how many events, allocations and contexts were left behind. */
int detach_gpu(void);

void enqueue(void *stream, double seconds);
