#include "host/compare/comparison.h"

const char *quantity_name(quantity which)
{
    static const char *const names[QUANTITIES] = {"memory", "power", "energy", "duration",
                                                  "step time"};
    return names[which];
}
