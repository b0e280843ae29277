"""Results that are kept in a folder, so that a long benchmark can resume, and the tables made of them."""

import json


def kept(path, run):
    """Return what `run` gave when it was first called for this file."""
    if not path.exists():
        result = run()
        print(path.stem, {name: value for name, value in result.items() if name != "plan"}, flush=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(result))
    return json.loads(path.read_text())


def table(header, rows):
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    print("", *(f"| {' | '.join(map(str, line))} |" for line in lines), "", sep="\n")
