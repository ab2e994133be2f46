#include "base/strings.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <utf8proc.h>

void make_printable(char *text)
{
    for (const char *end = text + strlen(text); text < end;) {
        utf8proc_int32_t code = -1;
        utf8proc_ssize_t length = utf8proc_iterate((utf8proc_uint8_t *)text, end - text, &code);
        if (code < ' ' || (code >= 0x7f && code < 0xa0))
            *text++ = '?';
        else
            text += length;
    }
}

void copy_string(char *to, size_t size, const char *from)
{
    size_t length = strnlen(from, size - 1);
    memcpy(to, from, length);
    to[length] = '\0';
}

void append_item(char *list, size_t size, const char *separator, const char *item)
{
    size_t used = strlen(list);
    snprintf(list + used, size - used, "%s%s", used ? separator : "", item);
}

bool next_item(const char **list, char separator, char *item, size_t size)
{
    const char *start = *list;
    if (!start || !*start)
        return false;
    const char *end = start;
    while (*end && *end != separator)
        end++;
    *list = *end ? end + 1 : end;
    while (start < end && *start == ' ')
        start++;
    while (end > start && end[-1] == ' ')
        end--;
    size_t length = (size_t)min64(end - start, (int64_t)size - 1);
    memcpy(item, start, length);
    item[length] = '\0';
    return true;
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Two neighbours that have changed places count as one edit. */
static int edit_distance(const char *a, const char *b)
{
    int rows[3][NEAREST_LENGTH + 1] = {{0}};
    int length = (int)strnlen(a, NEAREST_LENGTH);
    int columns = (int)strnlen(b, NEAREST_LENGTH);
    for (int j = 0; j <= columns; j++)
        rows[0][j] = j;
    for (int i = 1; i <= length; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3];
        row[0] = i;
        for (int j = 1; j <= columns; j++) {
            row[j] = (int)min64(above[j - 1] + !same_letter(a[i - 1], b[j - 1]),
                                min64(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                row[j] = (int)min64(row[j], rows[(i + 1) % 3][j - 2] + 1);
        }
    }
    return rows[length % 3][columns];
}

void nearest_offer(nearest *n, const char *spelling, const char *name)
{
    int distance = edit_distance(n->wanted, spelling);
    int at = 0;
    while (at < n->count && strcmp(n->best[at].name, name) != 0)
        at++;
    if (at == n->count && n->count < NEAREST_KEPT) {
        n->count++;
    } else {
        at = (int)min64(at, NEAREST_KEPT - 1);
        if (n->best[at].distance <= distance)
            return;
    }
    for (; at > 0 && n->best[at - 1].distance > distance; at--)
        n->best[at] = n->best[at - 1];
    copy_string(n->best[at].name, NEAREST_LENGTH, name);
    n->best[at].distance = distance;
}

void nearest_list(const nearest *n, int most_edits, char *list, size_t size)
{
    int reach = (int)min64(most_edits, n->best[0].distance + 1);
    int count = 0;
    while (count < n->count && n->best[count].distance <= reach)
        count++;
    list[0] = '\0';
    for (int i = 0; i < count; i++)
        append_item(list, size, i == count - 1 ? " or " : ", ", n->best[i].name);
}

int position_in(const char *list, const char *word)
{
    char item[64];
    for (int i = 0; next_item(&list, '|', item, sizeof item); i++)
        if (strcmp(item, word) == 0)
            return i;
    return -1;
}

list_item item_at(const char *list, int position)
{
    list_item item = {""};
    while (position-- >= 0)
        if (!next_item(&list, '|', item.text, sizeof item.text))
            return (list_item){""};
    return item;
}

void list_choices(const char *list, char *text, size_t size)
{
    char item[64];
    text[0] = '\0';
    while (next_item(&list, '|', item, sizeof item))
        append_item(text, size, *list ? ", " : " or ", item);
}
