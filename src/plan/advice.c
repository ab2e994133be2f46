#include "plan/advice.h"

#include <stdio.h>

#include "base/strings.h"
#include "base/units.h"

/* The largest parts, until they make up most of the peak. */
static void list_largest_parts(const plan *p, char *list, size_t size)
{
    bool listed[PARTS] = {false};
    list[0] = '\0';
    for (int64_t covered = 0; covered < p->allocated_bytes / 4 * 3;) {
        memory_part largest = PARTS;
        for (memory_part part = 0; part < PARTS; part++)
            if (!listed[part] && (largest == PARTS || p->at_peak[part] > p->at_peak[largest]))
                largest = part;
        if (largest == PARTS)
            return;
        char item[64];
        snprintf(item, sizeof item, "%s (%s GiB)",
                 largest == PART_OTHER ? "temporaries" : part_name(largest),
                 gib_label(p->at_peak[largest]).text);
        listed[largest] = true;
        covered += p->at_peak[largest];
        append_item(list, size, covered < p->allocated_bytes / 4 * 3 ? ", " : " and ", item);
    }
}

static void suggest_flags(plan *p)
{
    const job *j = &p->job;
    int64_t tenth = p->allocated_bytes / 10;
    const int64_t *part = p->at_peak;
    char list[400] = "";
    if (!j->checkpointing && part[PART_ACTIVATIONS] > tenth)
        append_item(list, sizeof list, " or ", "--checkpointing");
    if (j->loss < LOSS_CHUNKED && j->tensor_parallel == 1 && part[PART_LOGITS] > tenth &&
        p->allocated_phase != PHASE_EVALUATION)
        append_item(list, sizeof list, " or ", "--loss fused");
    if (p->allocated_phase == PHASE_EVALUATION)
        append_item(list, sizeof list, " or ", "a smaller --eval-batch");
    if (j->gpus > 1 && part[PART_WEIGHTS] + part[PART_GRADIENTS] + part[PART_OPTIMIZER] > 2 * tenth)
        append_item(list, sizeof list, " or ",
                    job_uses_fsdp(j) || j->sharding == SHARDING_ZERO3 ? "more --gpus"
                                                                      : "--sharding fsdp2");
    if (!job_has_adapters(j) && part[PART_GRADIENTS] + part[PART_OPTIMIZER] > tenth)
        append_item(list, sizeof list, " or ",
                    part[PART_WEIGHTS] < p->hardware.usable_bytes / 4 * 3 ? "--method lora"
                                                                          : "--method qlora");
    if (job_has_adapters(j) && j->quant != QUANT_4BIT && part[PART_WEIGHTS] > tenth)
        append_item(list, sizeof list, " or ",
                    j->quant == QUANT_NONE ? "--method qlora" : "--quant 4bit");
    if (j->quant != QUANT_NONE && j->kbit_upcast)
        append_item(list, sizeof list, " or ", "--no-kbit-upcast");
    if (j->attention == ATTENTION_EAGER && part[PART_ACTIVATIONS] > tenth)
        append_item(list, sizeof list, " or ", "--attention sdpa");
    if (j->allocator != ALLOCATOR_EXPANDABLE && p->allocated_bytes < p->hardware.usable_bytes)
        append_item(list, sizeof list, " or ", "--allocator expandable");
    if (part[PART_ACTIVATIONS] + part[PART_LOGITS] > 2 * tenth)
        append_item(list, sizeof list, " or ", "a shorter --seq");
    if (*list)
        add_note(&p->advice, NOTE_WARNING, "To need less, plan again with %s.", list);
}

void give_advice(plan *p)
{
    bool runs = p->verdict == VERDICT_FITS || p->verdict == VERDICT_TIGHT;
    bool nowhere = !runs && p->fitting && p->fitting_count == 0;
    if (p->verdict != VERDICT_NO && !nowhere)
        return;
    char parts[256];
    list_largest_parts(p, parts, sizeof parts);
    if (nowhere && p->job.gpus == 1)
        add_note(&p->advice, NOTE_WARNING,
                 "No single GPU fits this job: the room goes to %s. Sharding over several (--gpus "
                 "8 --sharding fsdp2) is the way to divide weights, gradients and optimizer state.",
                 parts);
    else
        add_note(&p->advice, NOTE_WARNING, "The room goes to %s.", parts);
    if (p->recommended_batch <= 0 && p->subject.has_tokens && !p->subject.recorded)
        suggest_flags(p);
}
