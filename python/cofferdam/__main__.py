"""`python -m cofferdam` runs the program, for an environment whose scripts are not on PATH."""

import os
import signal
import sys

from ._program import find_program

if __name__ == "__main__":
    # Python ignores these two, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvp(find_program(), ["cofferdam", *sys.argv[1:]])
