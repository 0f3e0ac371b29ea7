"""`python -m cofferdam` runs the program, for an environment whose scripts are not on PATH."""

import os
import signal
import sys

from ._errors import ProgramError
from ._program import find_program

if __name__ == "__main__":
    try:
        program = find_program()
    except ProgramError as error:
        sys.exit(f"cofferdam: {error}")
    # Python ignores these two, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execvp(program, ["cofferdam", *sys.argv[1:]])
