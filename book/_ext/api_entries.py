"""Make autodoc's entries fit to read and to copy from."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sphinx.application import Sphinx
from sphinx.util.nodes import make_refnode
from sphinx.util.typing import stringify_annotation

# Spelled out, each of these fills several lines. autodoc_type_aliases would shorten them only in
# modules that postpone their annotations.
ALIASES = {
    stringify_annotation(ArrayLike, "smart"): "ArrayLike",
    stringify_annotation(NDArray[np.float64], "smart"): "ndarray",
}


def shorten_types(app: Sphinx, what: str, name: str, *_: Any) -> None:
    types = app.env.temp_data.get("annotations", {}).get(name, {})
    for private in [argument for argument in types if argument.startswith("_")]:
        del types[private]
    for argument in types:
        for spelled_out, alias in ALIASES.items():
            types[argument] = types[argument].replace(spelled_out, alias)


def import_in_example(
    app: Sphinx, what: str, name: str, thing: Any, options: Any, lines: list[str]
) -> None:
    """A doctest sees its module's names, but a reader who copies it does not."""
    example = [place for place, line in enumerate(lines) if line.startswith(">>> ")]
    if what in ("function", "class") and example and "import " not in lines[example[0]]:
        module, _, short = name.rpartition(".")
        lines.insert(example[0], f">>> from {module} import {short}")


def find_neighbour(app: Sphinx, env: Any, link: Any, text: Any) -> Any:
    """A docstring names its neighbours bare, though the page may list them under another path."""
    if link.get("refdomain") != "py":
        return None
    python = env.get_domain("py")
    matches = python.find_obj(env, None, None, link["reftarget"], link["reftype"], searchmode=1)
    if not matches:
        return None
    name, entry = min(matches, key=lambda match: len(match[0]))  # advlib.NAME wins
    return make_refnode(
        app.builder, link.get("refdoc", entry.docname), entry.docname, entry.node_id, text, name
    )


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("autodoc-process-signature", shorten_types, priority=600)
    app.connect("autodoc-process-docstring", import_in_example)
    app.connect("missing-reference", find_neighbour)
    return {"parallel_read_safe": True}
