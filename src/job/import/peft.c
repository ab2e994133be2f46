/* An adapter's own config, which says nothing of the run. */
#include "job/import/trainer.h"

static void read_file(reader *r)
{
    static const unmodelled_key unmodelled[] = {
        {"layers_to_transform|exclude_modules", "the plan has adapters in every layer", MINOR},
        {"rank_pattern", "the plan has one rank for every adapter", MINOR},
        {"bias|lora_bias|trainable_token_indices", "the plan does not train these", MINOR},
        {"target_parameters|layer_replication", "the plan is for the same run without it", MAJOR},
    };
    if (!text_is(r, "peft_type", "lora"))
        key_fault(r, "peft_type", ": %.40s cannot be planned; only LORA can",
                  text_of(r, "peft_type").text);
    note_unmodelled(r, unmodelled, COUNT(unmodelled));
    use_adapters(r, 0);
    read_targets(r, "target_modules");
    take_each(r, "lora-alpha=lora_alpha|lora-dropout=lora_dropout|dora=use_dora|"
                 "lora-rank=r|train-modules=modules_to_save");
    r->habits->precision_from = FROM_DEFAULT;
    add_note(r->said, NOTE_ASSUMPTION,
             "An adapter's file has no batch, length, precision or quantization: they are "
             "trainfit's defaults unless flags give them.");
}

static bool change_file(const change *c)
{
    if (asks(c, "lora-rank"))
        say_line(c, "\"r\": %lld", (long long)c->wanted->lora_rank);
    return asks(c, "lora-rank");
}

const tool peft_adapter = {
    .name = "PEFT",
    .model_key = "base_model_name_or_path",
    .revision_key = "revision",
    .defaults = "lora-rank=8|lora-alpha=8|lora-dropout=0",
    .keys = "",
    .read = read_file,
    .change = change_file,
};
