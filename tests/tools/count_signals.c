/* Makes a file once it is listening, waits for a signal, and exits with the number that came. */
#include <signal.h>
#include <stdio.h>

#include "host/system/clock.h"

static volatile sig_atomic_t count;

static void note(int number)
{
    (void)number;
    count++;
}

int main(int argc, char **argv)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGUSR1};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        sigaction(numbers[i], &(struct sigaction){.sa_handler = note}, NULL);
    FILE *ready = argc == 2 ? fopen(argv[1], "w") : NULL;
    if (!ready || fclose(ready) != 0)
        return 100;
    for (int tenths = 0; tenths < 200 && !count; tenths++)
        sleep_for(0.1);
    for (int tenths = 0; tenths < 6; tenths++)
        sleep_for(0.1);
    return count;
}
