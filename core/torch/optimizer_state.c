#include "torch/optimizer_state.h"

int64_t add_state(graph *g, const char *name, int64_t count, dtype type)
{
    tensor *state = with_role(g, allocate(g, name, FIXED(count), type), ROLE_STATE);
    keep_forever(g, state);
    program_inventory *sums = &g->program->inventory;
    tally(g, g->module, &sums->all_state_bytes, bytes_of(state));
    if (g->place != ON_HOST)
        tally(g, g->module, &sums->state_bytes, bytes_of(state));
    return bytes_of(state);
}
