#include "host/system/signals.h"

#include "base/common.h"

static const int raised_by_writes[] = {SIGPIPE, SIGXFSZ};

signal_hold hold_signals(held_signals which)
{
    sigset_t held;
    if (which == EVERY_SIGNAL)
        sigfillset(&held);
    else
        sigemptyset(&held);
    for (size_t i = 0; i < COUNT(raised_by_writes); i++)
        sigaddset(&held, raised_by_writes[i]);
    signal_hold hold;
    pthread_sigmask(SIG_BLOCK, &held, &hold.mask);
    sigpending(&hold.pending);
    return hold;
}

void release_signals(const signal_hold *hold)
{
    sigset_t pending;
    sigpending(&pending);
    for (size_t i = 0; i < COUNT(raised_by_writes); i++) {
        int number = raised_by_writes[i];
        if (sigismember(&pending, number) != 1 || sigismember(&hold->pending, number) == 1)
            continue;
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, number);
        sigwait(&one, &number);
    }
    pthread_sigmask(SIG_SETMASK, &hold->mask, NULL);
}
