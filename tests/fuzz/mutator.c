/* Most changes of bytes only break the syntax, so half of the changes swap or drop a value. */
#include <stdlib.h>
#include <string.h>

#include "base/strings.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

static const char *const values[] = {"0",
                                     "1",
                                     "2",
                                     "3",
                                     "7",
                                     "64",
                                     "-1",
                                     "0.5",
                                     "1e-9",
                                     "1e-320",
                                     "4097",
                                     "65536",
                                     "1000003",
                                     "1073741824",
                                     "2147483648",
                                     "1e17",
                                     "4611686018427387904",
                                     "9223372036854775807",
                                     "-1e17",
                                     "1e30",
                                     "1e308",
                                     "1e999",
                                     "NaN",
                                     "-Infinity",
                                     "null",
                                     "true",
                                     "false",
                                     "\"\"",
                                     "\"auto\"",
                                     "\"\\u001b\\n\\ud800\"",
                                     "\"\xc3\xa9\xe2\x82\xac\xff\"",
                                     "[]",
                                     "{}",
                                     "[0]",
                                     "[1,2]",
                                     "[null]",
                                     "[[1]]",
                                     "{\"a\":1}",
                                     "[0,4611686018427387904]"};

static bool is_one_of(const char *characters, uint8_t c)
{
    return c && strchr(characters, c);
}

/* From the start of one key, item or line to the start of the next. */
static size_t drop_item(uint8_t *data, size_t size, size_t start)
{
    while (start < size && !is_one_of("{,\n", data[start - 1]))
        start++;
    size_t end = start;
    while (end < size && !is_one_of(",\n", data[end++]))
        ;
    memmove(data + start, data + end, size - end);
    return size - (end - start);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    if (size == 0 || rand_r(&seed) % 2)
        return LLVMFuzzerMutate(data, size, room);
    size_t start = (size_t)rand_r(&seed) % size + 1;
    if (rand_r(&seed) % 5 == 0)
        return drop_item(data, size, start);
    while (start < size && !is_one_of(":=[", data[start - 1]) &&
           !(data[start - 1] == ',' && is_one_of("0123456789n", data[start])))
        start++;
    start += start < size && data[start] == ' ';
    size_t end = start;
    while (end < size && !is_one_of(" ,]}\n", data[end]))
        end++;
    const char *value = values[(size_t)rand_r(&seed) % COUNT(values)];
    size_t length = strlen(value);
    if (start == size || size - (end - start) + length > room)
        return LLVMFuzzerMutate(data, size, room);
    memmove(data + start + length, data + end, size - end);
    for (size_t i = 0; i < length; i++)
        data[start + i] = (uint8_t)value[i];
    return size - (end - start) + length;
}
