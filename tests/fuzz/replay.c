/* Runs a fuzz target on the files named, without libFuzzer. Paths must be absolute. A case whose
 * name starts with "refused-" must get no answer, and any other must get one. */
#include <stdio.h>
#include <string.h>

#include "harness.h"

int main(int argc, char **argv)
{
    static uint8_t data[1 << 20];
    require(argc > 1, "no cases", argv[0]);
    for (int i = 1; i < argc; i++) {
        FILE *file = fopen(argv[i], "rb");
        require(file, "cannot read", argv[i]);
        size_t size = fread(data, 1, sizeof data, file);
        fclose(file);
        fprintf(stderr, "%s\n", argv[i]);
        good_answers = 0;
        LLVMFuzzerTestOneInput(data, size);
        bool refused = strncmp(strrchr(argv[i], '/'), "/refused-", strlen("/refused-")) == 0;
        require(refused == (good_answers == 0), refused ? "answered" : "refused", argv[i]);
    }
    return 0;
}
