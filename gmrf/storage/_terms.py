"""A term as the call that made it, with its graph or mesh."""

from types import SimpleNamespace
from typing import Any

import numpy as np

from gmrf import terms
from gmrf._labels import as_labels
from gmrf._tables import regions_of
from gmrf.graph import read_weights
from gmrf.mesh import LONLAT, Mesh
from gmrf.storage._labels import describe_labels, restore_labels
from gmrf.storage._record import Description, Record
from gmrf.storage._values import describe_value, refusing, restore_value

_KINDS = sorted({*terms.__all__} - {"Term", "custom"})
_DEEPEST = 8  # interactions within interactions


def describe_term(term: terms.Term) -> Description:
    if term.kind not in _KINDS or term.arguments is None:
        raise ValueError(
            f"The term {term.name!r} is built by a function of yours, which a file cannot hold. "
            "fit.posterior.save stores the field alone."
        )
    arguments: dict[str, Description] = {}
    for name, value in term.arguments.items():
        if isinstance(value, terms.Term):
            arguments[name] = {"term": describe_term(value)}
        elif isinstance(value, Mesh):
            arguments[name] = {"mesh": describe_mesh(value)}
        elif name == "graph":
            regions = regions_of(value, "graph", term.arguments["column"])
            W, nodes = read_weights(value if regions is None else regions)
            labels = describe_labels(as_labels(nodes, len(nodes)))
            arguments[name] = {"graph": W, "n": len(nodes), "nodes": labels}
        else:
            with refusing(f"{name}= of {term.name!r}"):
                arguments[name] = describe_value(value)
    return {"kind": term.kind, "names": list(arguments), "arguments": list(arguments.values())}


def restore_term(record: Record, depth: int = 0) -> terms.Term:
    record.require(depth <= _DEEPEST, "kind", "not be nested so deeply")
    values = [_argument(part, depth) for part in record.records("arguments")]
    arguments = dict(zip(record.texts("names"), values, strict=True))
    return getattr(terms, record.choice("kind", _KINDS))(**arguments)


def _argument(record: Record, depth: int) -> Any:
    if record.get("term"):
        return restore_term(record.record("term"), depth + 1)
    if record.get("mesh"):
        return restore_mesh(record.record("mesh"))
    if record.get("graph"):
        n = record.integer("n")
        W, nodes = record.sparse("graph", n, n), restore_labels(record, "nodes", n)
        return SimpleNamespace(sparse=W, id_order=None if nodes.is_default else nodes)
    return restore_value(record)


def describe_mesh(mesh: Mesh) -> Description:
    geometry: Any = mesh._geometry
    if mesh.shape is None:
        shape = {"vertices": mesh.vertices, "cells": mesh.cells}
    else:
        shape = {"spacing": geometry.spacing, "origin": geometry.origin}
        shape["shape"] = np.array(mesh.shape)
    system = {"lonlat": mesh._lonlat, "crs": None if mesh._lonlat else mesh._system}
    return shape | system | {"axes": mesh._axes, "focus": mesh._focus}


def restore_mesh(record: Record) -> Mesh:
    if record.get("shape") is None:
        mesh = Mesh(record.floats("vertices", (None, None)), record.array("cells", (None, None)))
    else:
        steps = (record.floats(key, (None,)) for key in ("spacing", "origin"))
        mesh = Mesh.grid(record.integers("shape").tolist(), *steps)
    mesh._axes = record.optional(record.texts, "axes")
    mesh._system = LONLAT if record.flag("lonlat") else record.optional(record.text, "crs")
    mesh._focus = record.optional(record.floats, "focus", (2, mesh._geometry.axes - mesh._lonlat))
    return mesh
