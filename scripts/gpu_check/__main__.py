import signal
import sys

from .command import main

# Checks run in sessions of their own, so these must unwind the stack, which ends them.
for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(stop, lambda number, _: sys.exit(128 + number))
sys.exit(main(sys.argv[1:]))
