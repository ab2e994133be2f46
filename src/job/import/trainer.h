/* Keys that several tools share, most of them through transformers' Trainer and PEFT. */
#pragma once

#include "job/import/reader.h"

#define COMPILED "compiled kernels usually take less memory and time than the plan's"
#define OTHER_OPTIMIZER "the plan is for AdamW, whose state has another size"
#define OTHER_TASK "the plan is for supervised tuning, without generation or further models"

void read_optimizer(reader *r, const char *key);
void read_attention(reader *r, const char *key);
void use_flash(reader *r, bool version_2);
void read_steps(reader *r, const char *key);

/* `bits` is 4, 8, or 0 for adapters on whole weights. */
void use_adapters(reader *r, int bits);

/* load_in_4bit and load_in_8bit as a number of bits, or 0. */
int read_load_bits(reader *r);

/* bf16 and fp16, into the habits. `fallback` holds if the file has neither. */
void read_compute(reader *r, int fallback);
void read_weights(reader *r, const char *key, int fallback);

/* Sets --precision from weights of that type under the habits' autocast. */
void set_precision(const habits *h, int weights, job *j);

/* The same, after what sharding does to such weights. */
void settle_precision(const habits *h, int weights, job *j);

/* Each of these is a count of GPUs that share a batch. */
void note_if_split(reader *r, const char *keys);

void use_liger(reader *r, bool fused_loss, bool norm, bool rope, bool mlp);

/* The arguments of TrainingArguments that tools pass on unchanged. */
void read_trainer_arguments(reader *r);

/* The fsdp and fsdp_config keys. `version` holds unless they give one. */
void read_fsdp(reader *r, int version);

/* LoRA's targets: a list, or as PEFT takes a string, a pattern. PEFT's own if there are none. */
void read_targets(reader *r, const char *key);
void use_targets(reader *r, const char *names, const char *key);

/* The Trainer's `deepspeed` key, or else --deepspeed; and --accelerate. */
void read_deepspeed(reader *r, bool linked);
void read_accelerate(reader *r);

/* Sets --offload from the two devices that DeepSpeed may name. */
void read_offload_devices(reader *r, const char *optimizer_key, const char *weights_key);
void read_zero_stage(reader *r, const char *key);

bool change_optimizer(const change *c, const char *key);
bool change_load_bits(const change *c);
bool change_sharding(const change *c);

/* For a file that gains adapters. `all_linear` is the tool's line for every linear layer. */
void say_targets(const change *c, const char *key, const char *all_linear);
