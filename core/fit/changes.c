#include "fit/changes.h"

#include <stdio.h>
#include <string.h>

#include "configs/import.h"
#include "spec/option_table.h"

static void add_flag(change_list *out, const char *name, const char *value)
{
    bool is_switch = option_named(name)->type == OPTION_SWITCH;
    bool off = is_switch && strcmp(value, "false") == 0;
    snprintf(out->words[out->word_count++], sizeof out->words[0], "--%s%s", off ? "no-" : "", name);
    if (!is_switch)
        copy_string(out->words[out->word_count++], sizeof out->words[0], value);
}

static void list_alterations(const variation *own, const variation *v, change_list *out)
{
    const bool altered[] = {own->method == METHOD_FULL && v->method != METHOD_FULL,
                            v->quant != own->quant, v->lora_rank != own->lora_rank,
                            v->seq != own->seq};
    for (size_t i = 0; i < COUNT(altered); i++)
        if (altered[i])
            append_item(out->alters, sizeof out->alters, "|",
                        item_at("lora|quant|rank|seq", (int)i).text);
}

void list_changes(const fit_search *f, const candidate *c, change_list *out)
{
    const search_space *s = &f->space;
    const training_file *file = s->basis->subject.file;
    const realization *made = realize(s, &c->outcome.variation);
    const job *wanted = &made->settled;
    char knob[32];
    char value[OPTION_TEXT];
    out->given = made->given;
    for (const char *list = KNOBS; next_item(&list, '|', knob, sizeof knob);) {
        bool implied = strcmp(knob, "quant") == 0 && wanted->method == METHOD_QLORA &&
                       is_changed(s, wanted, "method") && !job_given(&s->settled, quant);
        if (!is_changed(s, wanted, knob) || implied)
            continue;
        option_text(option_named(knob), wanted, value);
        add_flag(out, knob, value);
        if (file && strcmp(knob, "gpu") != 0)
            training_change(file, wanted, knob, &out->lines);
    }
    if (*wanted->prices && (wanted->samples || wanted->tokens || wanted->steps)) {
        snprintf(value, sizeof value, "%.15g", c->price);
        job_set(&out->given, "price", value, NULL);
        add_flag(out, "price", value);
    }
    list_alterations(&s->own, &c->outcome.variation, out);
}

void changes_text(const change_list *c, char *text, size_t size)
{
    text[0] = '\0';
    for (int i = 0; i < c->word_count; i++)
        append_item(text, size, " ", c->words[i]);
}
