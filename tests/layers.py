"""Fails on an include against the flow: a layer may include itself, and the layers that its meson.build `uses`.

A file belongs to the nearest folder above it that is a layer. Those in none, such as main.c, may include any."""

import ast
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def faults(root):
    uses = {}
    for build in (path for top in ("proto", "daemon", "client") for path in root.glob(f"{top}/**/meson.build")):
        if listed := re.search(r"^uses = (\[.*?\])", build.read_text(), re.M | re.S):
            uses[build.parent.relative_to(root)] = [Path(name) for name in ast.literal_eval(listed[1])]

    def layer_of(path):
        return next((folder for folder in path.parents if folder in uses), None)

    for layer in uses:
        for path in (found.relative_to(root) for found in sorted((root / layer).rglob("*.[ch]"))):
            for name in re.findall(r'^#include "((?:proto|daemon|client)/.*)"', (root / path).read_text(), re.M):
                if layer_of(path) == layer and layer_of(Path(name)) not in (layer, *uses[layer]):
                    yield f"{path}: includes {name}, which is in no layer that {layer}/meson.build uses"


if __name__ == "__main__":
    sys.exit("\n".join(faults(ROOT)) or None)
