"""Workloads, read from their names."""

from __future__ import annotations

import math
import re
import string
import sys
from typing import Any

Record = dict[str, Any]

# The elements' type and size, and the significant bits of a factor. The plain type is the
# peer of a split mode.
TYPES = {
    "f32": ("float32", 4, 24),
    "f64": ("float64", 8, 53),
    "f16": ("float16", 2, 11),
    "bf16": ("bfloat16", 2, 8),
    "tf32": ("float32", 4, 11),
    "f32-split": ("float32", 4, 24),
    "c32": ("complex64", 8, 24),
    "c64": ("complex128", 16, 53),
    "c32-split": ("complex64", 8, 24),
    "f64-split": ("float64", 8, 53),
    "c64-split": ("complex128", 16, 53),
}
# The type of a complex number's parts.
PARTS = {"complex64": "float32", "complex128": "float64"}
# With fewer operations than this for each real number moved, a rate is quoted in bytes.
BALANCE = 64
LABELS = "A-Za-z\u00c0-\U0010ffff"

# For each formula, the axes of its inputs and its output as indices into the sizes, and the
# operations for each unit of the sizes' product.
FORMULAS: dict[str, tuple[list[tuple[int, ...]], int]] = {
    "softmax": ([(0, 1), (0, 1)], 5),
    "layer-norm": ([(0, 1), (1,), (1,), (0, 1)], 7),
    "gelu": ([(0,), (0,)], 9),
    "linear-gelu": ([(0, 2), (2, 1), (1,), (0, 1)], 2),
}


class TooManyLabels(ValueError):
    """The peers cannot be given this contraction."""


def to_letters(labels: str) -> dict[int, int]:
    """A table for `str.translate` that gives each label beyond ASCII an unused letter."""
    others = "".join(sorted({label for label in labels if not label.isascii()}))
    free = "".join(letter for letter in string.ascii_letters if letter not in labels)
    if len(others) > len(free):
        count = len(set(labels))
        raise TooManyLabels(f"it has {count} labels, and the peer's einsum takes 52")
    return str.maketrans(others, free[: len(others)])


class Einsum:
    """`einsum/TYPE/SPEC/SIZES`."""

    def __init__(self, name: str) -> None:
        form = f"einsum/([^/]*)/([{LABELS}, ]*)(->[{LABELS} ]*)?/(.*)"
        found = re.fullmatch(form, name)
        if not found or found[1] not in TYPES:
            raise ValueError(f"`{name}` is not einsum/TYPE/SPEC/SIZES")
        self.name, self.mode = name, found[1]
        self.dtype, self.itemsize, self.bits = TYPES[self.mode]
        self.is_narrow, self.is_complex = self.bits < 24, self.dtype in PARTS
        self.parts, self.part_dtype = (
            1 + self.is_complex,
            PARTS.get(self.dtype, self.dtype),
        )
        self.terms = found[2].replace(" ", "").split(",")
        labels = "".join(self.terms)
        once = "".join(sorted(label for label in labels if labels.count(label) == 1))
        self.output = found[3][2:].replace(" ", "") if found[3] else once
        self.spec = f"{','.join(self.terms)}->{self.output}"
        pairs = re.findall(rf"(?:^|,)\s*([{LABELS}])\s*=\s*(\d+)\s*(?=,|$)", found[4])
        if len(pairs) != found[4].count("=") or sorted(dict(pairs)) != sorted(
            set(labels)
        ):
            raise ValueError(f"`{found[4]}` must give each label of {self.spec} a size")
        if sorted(self.output) != sorted(set(self.output) & set(labels)):
            raise ValueError(f"the output of {self.spec} has a new or repeated label")
        letters = to_letters(labels)
        self.terms = [term.translate(letters) for term in self.terms]
        self.sizes = {label.translate(letters): int(size) for label, size in pairs}
        labels, self.output, self.spec = (
            text.translate(letters) for text in (labels, self.output, self.spec)
        )
        self.summed = self.volume(set(labels) - set(self.output))
        self.is_one_step = len(self.terms) <= 2 and all(
            set(labels) <= set(term + self.output) for term in self.terms
        )

    def shape(self, term: str) -> tuple[int, ...]:
        return tuple(self.sizes[label] for label in term)

    def volume(self, labels: set[str]) -> int:
        return math.prod(self.sizes[label] for label in labels)

    def work(self) -> Record:
        import numpy as np

        per_product, per_sum = (6, 2) if self.is_complex else (1, 1)
        cost, terms = 0, [set(term) for term in self.terms]
        blanks = [np.broadcast_to(0.0, self.shape(term)) for term in self.terms]
        search = ("optimal" if len(terms) < 7 else "greedy", sys.maxsize)
        for step in np.einsum_path(self.spec, *blanks, optimize=search)[0][1:]:
            labels = set().union(*(terms.pop(at) for at in sorted(step, reverse=True)))
            terms.append(labels & set(self.output).union(*terms))
            per_term = per_product * (len(step) - 1) + per_sum * (labels != terms[-1])
            cost += self.volume(labels) * per_term
        moved = sum(self.volume(set(term)) for term in [*self.terms, self.output])
        return {
            "flops": cost,
            "bytes": moved * self.itemsize,
            "bound": "memory" if cost < BALANCE * moved * self.parts else "compute",
        }


class Fused:
    """`FORMULA/TYPE/SIZES`, such as `softmax/f32/100x200`."""

    def __init__(self, name: str) -> None:
        found = re.fullmatch("([^/]*)/([^/]*)/([0-9]+(?:x[0-9]+)*)", name)
        if not found or found[1] not in FORMULAS or found[2] not in TYPES:
            raise ValueError(f"`{name}` is not FORMULA/TYPE/SIZES")
        self.name, self.formula, self.mode = name, found[1], found[2]
        self.dtype, self.itemsize, self.bits = TYPES[self.mode]
        if self.dtype in PARTS:
            raise ValueError(f"`{name}` is complex; give {self.formula} a real type")
        self.is_narrow, self.has_product = self.bits < 24, self.formula == "linear-gelu"
        self.sizes = [int(size) for size in found[3].split("x")]
        operands, self.flops_per_term = FORMULAS[self.formula]
        count = 1 + max(operands[0])
        if len(self.sizes) != count:
            raise ValueError(f"`{name}` has {len(self.sizes)} sizes, not {count}")
        if self.mode in ("tf32", "f32-split", "f64-split") and not self.has_product:
            raise ValueError(f"`{name}` has no product for {self.mode}")
        self.shapes = [tuple(self.sizes[at] for at in axes) for axes in operands]
        self.summed = self.sizes[-1] if count > 1 else 0

    def work(self) -> Record:
        return {
            "flops": self.flops_per_term * math.prod(self.sizes),
            "bytes": self.itemsize * sum(map(math.prod, self.shapes)),
            "bound": "compute" if self.has_product else "memory",
        }


def parse(name: str) -> Einsum | Fused:
    return Fused(name) if name.split("/")[0] in FORMULAS else Einsum(name)
