#include "host/device/visibility.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/strings.h"

/* Whatever follows the number is passed over, as CUDA does. */
static int by_number(const char *entry, int count)
{
    char *end = NULL;
    long index = strtol(entry, &end, 10);
    return end > entry && index >= 0 && index < count ? (int)index : -1;
}

static int by_unique_prefix(const char *entry, const char *const *uuids, int count)
{
    int found = -1;
    for (int i = 0; i < count; i++) {
        if (strncasecmp(uuids[i], entry, strlen(entry)) != 0)
            continue;
        if (found >= 0)
            return -1;
        found = i;
    }
    return found;
}

int visible_devices(const char *list, const char *const *uuids, int count, int *chosen)
{
    int shown = 0;
    for (; !list && shown < count; shown++)
        chosen[shown] = shown;

    /* An entry that is invalid, or of the other kind, ends the list. A duplicate empties it. */
    char entry[128];
    bool uses_uuids = false;
    while (next_item(&list, ',', entry, sizeof entry)) {
        bool is_uuid = strncmp(entry, "GPU-", 4) == 0;
        uses_uuids = shown == 0 ? is_uuid : uses_uuids;
        int index = is_uuid ? by_unique_prefix(entry, uuids, count) : by_number(entry, count);
        if (index < 0 || is_uuid != uses_uuids)
            break;
        for (int i = 0; i < shown; i++)
            if (chosen[i] == index)
                return 0;
        chosen[shown++] = index;
    }
    return shown;
}
