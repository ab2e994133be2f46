/* The model that "mlp:7,256,256,4" stands for. */
#include <string.h>

#include "base/strings.h"
#include "base/units.h"
#include "formats/keys.h"
#include "model/model.h"

trainfit_status model_of_widths(const char *target, model *m, notes *said, trainfit_error *err)
{
    static const family mlp = {.type = "mlp", .layout = LAYOUT_MLP};
    static const activation_kind kinds[] = {ACT_RELU, ACT_TANH, ACT_GELU, ACT_SILU};
    *m = (model){.family = &mlp, .layers = -1, .max_positions = 1};
    copy_string(m->name, sizeof m->name, target);
    make_printable(m->name);

    const char *list = target + strlen(MLP_PREFIX);
    const char *activation = strchr(list, ':');
    int position = activation ? position_in("relu|tanh|gelu|silu", activation + 1) : 0;
    if (position < 0)
        return refuse(err, "%s: '%s' is not an activation; use relu, tanh, gelu or silu", m->name,
                      activation + 1);
    m->activation = kinds[position];

    for (bool more = true; more; list++) {
        char item[32];
        double width = 0;
        size_t length = strcspn(list, ",:");
        copy_string(item, length < sizeof item ? length + 1 : 1, list);
        if (!parse_number(item + strspn(item, " "), &width) || width < 1 || width > MAX_DIMENSION ||
            width != floor(width))
            return refuse(err, "%s: '%s' is not a width from 1 to 2^30; write it like mlp:7,256,4",
                          m->name, item);
        if (m->layers == MAX_LAYERS)
            return refuse(err, "%s: more than the limit of 4,096 layers", m->name);
        m->widths[++m->layers] = (int32_t)width;
        list += length;
        more = *list == ',';
    }
    if (m->layers < 1)
        return refuse(err, "%s: an MLP needs its inputs and outputs at least, as in mlp:7,256,4",
                      m->name);
    for (int64_t i = 1; i < m->layers; i++)
        m->hidden = max64(m->hidden, m->widths[i]);
    add_note(said, NOTE_ASSUMPTION,
             "Linear layers with biases and %s between them, trained on mean squared error.",
             item_at("ReLU|tanh|GELU|SiLU", position).text);
    return TRAINFIT_OK;
}
