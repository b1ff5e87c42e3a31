"""`python -m gpulab doctor`."""

from __future__ import annotations

import argparse
import signal
import sys

from gpulab.monitor.doctor import Diagnosis, checks


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m gpulab")
    commands = parser.add_subparsers(dest="command", required=True)
    summary = "Check the install from the driver to an FFT. The exit status is 0 if the GPU works, and 1 if not."
    commands.add_parser("doctor", help=summary, description=summary)
    parser.parse_args()
    done = []
    for check in checks():
        print(check.text(), flush=True)
        done.append(check)
    diagnosis = Diagnosis(tuple(done))
    print(f"Doctor: {diagnosis._verdict()}")
    return 0 if diagnosis.ok else 1


if __name__ == "__main__":
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # End quietly under `| head`.
    sys.exit(main())
