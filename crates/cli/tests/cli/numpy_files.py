"""Has NumPy save the inputs of `crosskern einsum`, and judge what it writes.
It also saves the complex arrays that judge a kernel in `crosskern check`.

Run in an empty folder as `numpy_files.py CROSSKERN TEST`.
"""

import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

A, B = np.arange(24).reshape(2, 3, 4) % 7, np.arange(12).reshape(4, 3) % 5
SPEC = "ijk,kl->lji"


def run(spec: str, *arguments: str, status: int) -> str:
    command = [sys.argv[1], "einsum", spec, *arguments, "--out=out.npy", "--device=cpu"]
    ended = subprocess.run(command, check=False, capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (status, ""), ended
    assert not list(Path().glob(".*")), "a partial file is left"
    return ended.stderr


def save(arrays: list[Any], version: int = 1) -> list[str]:
    names = [f"{index}.npy" for index in range(len(arrays))]
    for name, array in zip(names, arrays):
        with open(name, "wb") as file:
            np.lib.format.write_array(file, np.asarray(array), (version, 0))
    return names


def check(
    spec: str, arrays: list[Any], dtype: str, *flags: str, version: int = 1
) -> str:
    notices = run(spec, *save(arrays, version), *flags, status=0)
    right = np.einsum(spec, *(np.asarray(array).astype(dtype) for array in arrays))
    np.testing.assert_array_equal(np.load("out.npy"), np.asarray(right), strict=True)
    return notices


def layouts() -> None:
    for version, stored in enumerate(["<f4", ">f4", ">f8"], 1):
        for order in "CF":
            arrays = [np.array(it, stored, order=order) for it in (A, B)]
            notices = check(SPEC, arrays, stored[1:], version=version)
            assert "converted" not in notices
    check("->", [2.5], "f8")
    check(",i,i", [2.0, [1.0, 2.0], [3.0]], "f8")
    check("...k,kl", [A * 1.0, B * 1.0], "f8")
    check("ij,jk", [np.ones((2, 0)), np.ones((0, 3))], "f8")
    check("ij->ji", [np.ones((0, 3), "f4")], "f4")
    check("i", [[np.nan, -np.inf, 5e-324]], "f8")
    check("ij", [np.arange(70_000.0).reshape(7, -1).T], "f8")


def archives() -> None:
    chain = [np.array([[1.0, at], [at % 3, -1.0]]) for at in range(12)]
    spec = ",".join(a + b for a, b in pairwise("abcdefghijklm")) + "->am"
    np.savez("stored.npz", *chain)
    np.savez_compressed("packed.npz", *map(np.asfortranarray, chain))
    np.savez("named.npz", **{"zyxwvutsrqpo"[at]: it for at, it in enumerate(chain)})
    np.savez(
        "sorted.npz", **dict(sorted((f"t{at}", it) for at, it in enumerate(chain)))
    )
    np.savez("falling.npz", **{f"w{12 - at}": it for at, it in enumerate(chain)})
    for name in ["stored.npz", "packed.npz", "named.npz", "sorted.npz", "falling.npz"]:
        run(spec, name, status=0)
        np.testing.assert_array_equal(np.load("out.npy"), np.linalg.multi_dot(chain))
    whole = Path("stored.npz").read_bytes()
    changed = whole.replace(np.float64(11).tobytes(), np.float64(12).tobytes())
    Path("changed.npz").write_bytes(changed)
    assert "changed.npz/arr_11.npy" in run(spec, "changed.npz", status=2)

    assert "10 before 2" in run(spec, *sorted(save(chain)), status=2)
    Path("out.npy").write_bytes(whole)
    assert "overwrite the operands" in run(spec, "out.npy", status=2)

    np.savez("huge.npz", *[np.full((2, 2), 1e30, "f4")] * 12)
    assert "10^363, beyond the range of f32" in run(spec, "huge.npz", status=0)
    command = [sys.argv[1], "einsum", spec, "huge.npz", "--scaled", "-o", "out.npz"]
    subprocess.run([*command, "-d", "cpu"], check=True, capture_output=True)
    scaled = np.load("out.npz")
    assert scaled["exponent"] == 363
    np.testing.assert_allclose(scaled["value"], np.full((2, 2), 2.048), rtol=1e-5)


def steps_beyond_the_range() -> None:
    ones = np.ones(2, "f4")
    for large, small in [(2e30, 1e-30), (2e30, 1e-20), (1e10, 1e-25)]:
        files = save([ones * large, ones * large, ones * small, ones * small])
        assert "computed again" in run("i,i,j,j->", *files, status=0)
        expected = 4 * (large * small) ** 2
        np.testing.assert_allclose(np.load("out.npy"), expected, rtol=1e-5)
    wide = [[1, 1e-30, 0], [0, 1e-30, 1], [1, 1e30, 1], [1, 1e30, 1]]
    refusal = run("i,i,i,i->", *save(np.array(wide, "f4")), status=2)
    assert "too far below" in refusal, refusal
    terms = [np.array(it, "f4") for it in ([3, 7, 11], [7, 3, 1], [10, 1, -21])]
    run("i,i,i->", *save(terms), status=0)
    assert np.load("out.npy") == 0


def conversions() -> None:
    for stored in ["?", "i1", "u1", ">i2", "u2", "i4", ">u4", ">i8", "u8", "f2", ">f2"]:
        array = (A if "u" in stored else A - 3).astype(stored)
        promoted = np.result_type(array.dtype, "f4").name
        notices = check(SPEC, [array, B.astype("f4")], promoted)
        assert f"0.npy: {array.dtype.name} converted" in notices, notices
    assert "1.npy: float32 converted" in check(SPEC, [A * 0.5, B.astype("f4")], "f8")
    check("i,i", [np.full(3, 32767, "i2")] * 2, "f8")
    check("i", [np.array([-(2**63), 2**60, 2**53])], "f8")
    for value in [np.int64(2**53 + 1), np.int64(2**63 - 1), np.uint64(2**64 - 1)]:
        assert f"rounding {value}" in check("i", [[value]], "f8", "--type=f64")
        refusal = run("i", "0.npy", status=2)
        assert str(value) in refusal and "--type f64" in refusal, refusal
    assert "rounding 0.1" in check("i", [[1.0, 0.1]], "f4", "--type=f32")
    assert "rounding 0.1" in check("i", [[1.0, 0.1]], "f2", "--type=f16")
    assert "bf16 values as f32" in check(
        "i,i", [[1.0, 3.0], [2.0, 5.0]], "f4", "--type=bf16"
    )


def integers() -> None:
    large = 2**26 + 1
    check("i,i", [[large, -large], [large - 2, large - 3]], "f8")
    assert np.load("out.npy") == large
    # The largest elements never meet, so nothing is rounded.
    check("i,i", [[2**40, 1], [1, 2**40]], "f8")
    check("ij,j", [A[0] > 2, np.arange(4)], "f8")
    for spec, arrays in [
        ("i,i->", [[2**27 + 1, 2**27], [2**27 + 1, -(2**27) - 2]]),
        ("i,i->i", [np.array([2**31 - 1], "i4")] * 2),
        ("i->", [[2**53, 1, -(2**53)]]),
        ("ii", [np.diag([2**53, 1])]),
        (",,,", [np.int16(32767)] * 4),
        ("ij,jk,k", [[[2**40]], [[2**40 + 1, -(2**40)]], [1, 1]]),
    ]:
        names = save(arrays)
        Path("out.npy").write_text("old")
        assert "--type f64" in run(spec, *names, status=2), spec
        assert Path("out.npy").read_text() == "old"
        assert "large ones round" in run(spec, *names, "--type=f64", status=0)


def booleans() -> None:
    a, b = A > 4, B > 2
    check(SPEC, [a, np.asfortranarray(b)], "?")
    check("...k,kl,l", [a, b, b[0]], "?")
    check("ijk->", [a], "?")
    check("ii->i", [b[:3]], "?")
    check("ij,jk,kl->lij", [b[:, :1], b.T, b[:, 2:]], "?")
    check("ai,ij,jk,k->ak", [b.T[:1], b, b.T, b[:, 1]], "?")
    check("ij,jk", [np.ones((2, 0), "?"), np.ones((0, 3), "?")], "?")
    check("ij,jk,kl", [np.ones((0, 4), "?"), b, b.T], "?")
    check(SPEC, [a, b], "f4", "--type=f32")
    # There are 64^40 paths through this chain, which no float32 can count.
    links = np.zeros((65, 65), "?")
    links[1:, 1:] = True
    labels = [chr(0xC0 + at) for at in range(42)]
    chain = ",".join(first + second for first, second in pairwise(labels))
    run(chain, *save([links]) * 41, status=0)
    np.testing.assert_array_equal(np.load("out.npy"), links, strict=True)


def bfloat16() -> None:
    values = np.array([[1.0, -2.5], [2.0**100, 3.0]], "f4")
    np.save("a.npy", (values.view("u4") >> 16).astype("u2").view("V2"))
    saved = Path("a.npy").read_bytes()
    assert b"|V2" in saved
    for descr in [b"|V2", b"<V2"]:
        Path("a.npy").write_bytes(saved.replace(b"|V2", descr))
        assert "converted" not in run("ij->ji", "a.npy", "--type=bf16", status=0)
        np.testing.assert_array_equal(np.load("out.npy"), values.T, strict=True)
        for flags in [[], ["--type=f16"]]:
            assert "--type bf16" in run("ij->ji", "a.npy", *flags, status=2)


def refusals() -> None:
    arrays = {
        "long doubles": np.ones(2, "c16"),
        "objects": np.array([{}, 1], object),
        "structured": np.zeros(2, [("é", "f4"), ("y", [("z", "i2", 3)])]),
        "strings": np.array(["a"]),
        "dates": np.zeros(2, "M8[s]"),
        "truncated": np.ones(100),
    }
    causes = {f"{index}.npy": cause for index, cause in enumerate(arrays)}
    for name, cause in causes.items():
        np.save(name, arrays[cause])
    # Not every machine's NumPy has this type.
    Path("0.npy").write_bytes(Path("0.npy").read_bytes().replace(b"c16", b"c32"))
    Path("5.npy").write_bytes(Path("5.npy").read_bytes()[:-1])
    np.savez("6.npz", a=A)
    Path("6.npz").write_bytes(Path("6.npz").read_bytes()[:-30])
    np.savetxt("7.npy", B)
    causes |= {
        "6.npz": "archive",
        "7.npy": "not a .npy",
        "8.npy": "cannot read",
        ".": "regular",
    }
    Path("out.npy").write_text("old")
    for name, cause in causes.items():
        refusal = run("...", name, status=2)
        assert name in refusal and cause in refusal, refusal
    np.save("a.npy", A * 1j)
    assert "complex" in run("...", "a.npy", "--type=f32", status=2)
    np.save("a.npy", A)
    np.save("b.npy", B)
    refusal = run("ijk,jl", "a.npy", "b.npy", status=2)
    assert "label j" in refusal and "operand 1: b.npy" in refusal, refusal
    assert Path("out.npy").read_text() == "old"


PRODUCT = """
typedef struct { float re, im; } number;
kernel void k(global const float2 *a, global const number *b, float2 by, global float2 *c) {
    int i = get_global_id(0);
    float2 p = b[i].re * a[i] + b[i].im * (float2)(-a[i].y, a[i].x);
    c[i] = by.x * p + by.y * (float2)(-p.y, p.x);
}
"""


def judge(arrays: list[Any], *flags: str, status: int) -> str:
    """The verdict on `PRODUCT` by two inputs and the expected array, in one line."""
    first, second, expected = save(arrays)
    command = [sys.argv[1], "check", "k.cl", "--args=in0,in1,2j,out0", "--global=n"]
    command += ["--input", first, "--input", second, "--expected", expected, *flags]
    command += ["--device=opencl:portable", "--no-sanitize"]
    # Each sample flushes a share of the memory.
    small = os.environ | {"CROSSKERN_DEVICE_MEMORY": "8"}
    ended = subprocess.run(
        command, check=False, capture_output=True, text=True, env=small
    )
    assert ended.returncode == status, ended
    return " ".join(ended.stdout.split())


def complex_checks() -> None:
    Path("k.cl").write_text(PRODUCT)
    parts = np.random.default_rng(0).normal(size=(2, 12, 20, 2)).astype("f4")
    a, b = parts.view("c8")[..., 0]
    a[3, 7], b[3, 7] = 4, 0.01 + 2.1j
    right = a.astype("c16") * b * 2j
    stored = [np.array(a, ">c8", order="F"), np.array(b, "<c16", order="F")]
    expected = np.array(right, ">c16", order="F")
    assert "RIGHT" in judge([*stored, expected], "--type=complex64", status=0)
    assert "say --type c32" in judge([*stored, expected], status=1)

    # The error is within the tolerance of the whole element, and not of that part.
    off = right.copy()
    off[3, 7] += 1e-3j
    for arrays, words in [
        ([a, b, off], "the imaginary part of out0[3, 7] is"),
        ([a, b.conj(), right], "on the conjugate of in1"),
        ([a, b, right.conj()], "out0 is the conjugate of"),
        ([a, b, 1j * right.conj()], "parts in each other's places"),
        ([a, b, right.reshape(20, 12).T], "out0 is the transpose of"),
    ]:
        verdict = judge(arrays, status=1)
        assert words in verdict, verdict


if __name__ == "__main__":
    globals()[sys.argv[2]]()
