#include "program/gaps.h"

#include <string.h>

/* Release 0.1 stored sentences without bounds. Any that is not known here gets none. */
static gap_bounds bounds_of_release_0_1(const char *sentence)
{
    const struct {
        const char *words;
        gap_bounds bounds;
    } known[] = {
        {"cuDNN's workspace", {.saves = 0}},
        {"Fused recurrent kernels",
         {.adds = {[UNIT_ACTIVATIONS] = 1, [UNIT_WEIGHTS] = 1}, .saves = SAVES_LAYERS}},
        {"torch.compile:", COMPILED},
        {"compiled kernels", COMPILED},
        {"take less memory and time than the plan's", {.saves = SAVES_ACTIVATIONS}},
        {"load-balancing loss", {.adds[UNIT_ACTIVATIONS] = 1}},
    };
    for (size_t i = 0; i < COUNT(known); i++)
        if (strstr(sentence, known[i].words))
            return known[i].bounds;
    return (gap_bounds){.unbounded = true, .saves = SAVES_TRAINING};
}

static gap_bounds stored_bounds(key_reader *header, size_t position)
{
    gap_bounds bounds = ANOTHER_JOB;
    key_reader r = item_reader(header, "bounds", position);
    const char *adds = string_key(&r, "adds", "");
    const char *saves = string_key(&r, "saves", "");
    if (!gap_from_words(adds, saves, string_key(&r, "time", ""), &bounds))
        bad_key(header, "bounds", "a list of objects with adds, saves and time");
    return bounds;
}

void read_gaps(key_reader *header, notes *into)
{
    enum { MOST_GAPS = 64 };
    static const char key[] = "not_modelled";
    size_t count = key_value(header, key) ? list_key(header, key, 0, MOST_GAPS) : 0;
    bool has_bounds = key_value(header, "bounds");
    if (has_bounds)
        count = list_key(header, "bounds", count, count);
    for (size_t i = 0; i < count; i++) {
        const char *sentence = json_string(json_item(key_value(header, key), i), NULL);
        if (!sentence) {
            bad_key(header, key, "a list of sentences");
            return;
        }
        leave_out(into, "recorded",
                  has_bounds ? stored_bounds(header, i) : bounds_of_release_0_1(sentence), "%s",
                  sentence);
    }
}
