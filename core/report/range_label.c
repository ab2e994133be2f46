#include "report/range_label.h"

label range_label(const plan *p, double seconds)
{
    label low = duration_label(seconds * p->time_range[0]);
    label high = duration_label(seconds * p->time_range[1]);
    char *unit = strchr(low.text, ' ');
    bool has_one_unit = unit && unit == strrchr(low.text, ' ');
    if (has_one_unit && strchr(high.text, ' ') && strcmp(unit, strchr(high.text, ' ')) == 0)
        *unit = '\0';
    append_item(low.text, sizeof low.text, " to ", high.text);
    return low;
}
