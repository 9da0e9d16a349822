"""What every benchmark prints and saves."""

import argparse
import json
from pathlib import Path


def options_parser(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the measurements")
    return parser


def print_row(label, cells):
    """One line of a table, at once, so that a run that is cut short still shows something."""
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"{label:<32}", *(f"{text:>10}" for text in texts), flush=True)


def save(path, measurements):
    if path is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(measurements, indent=1) + "\n")
