"""Results that are kept in a folder, so that a long benchmark can resume, and the tables made of them."""

import json

import numpy as np


def kept(path, run):
    """Return what `run` gave when it was first called for this file."""
    if not path.exists():
        result = run()
        print(path, {name: value for name, value in result.items() if np.isscalar(value)}, flush=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def markdown(header, rows, align="--:"):
    lines = [header, ["---"] + [align] * (len(header) - 1), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def table(header, rows):
    print(f"\n{markdown(header, rows)}\n")
