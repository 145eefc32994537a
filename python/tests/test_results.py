import json
import os
import subprocess
import sys

import crosskern as ck
import pytest

TESTS = """
import crosskern as ck
def test_right(crosskern_bench):
    assert crosskern_bench(lambda: 6 * 7, check=lambda it: it == 42, items=1, max_time=0) == 42
def test_unchecked(crosskern_bench):
    x = ck.asarray([1.0], device="cpu")
    crosskern_bench(lambda: x + x, device="cpu", max_time=0.001)
def test_wrong(crosskern_bench):
    crosskern_bench(lambda: 41, check=lambda it: it == 42, max_time=0)
def test_asserting(crosskern_bench):
    def check(it):
        assert it == 42
    crosskern_bench(lambda: 41, check=check, max_time=0)
def test_silent(crosskern_bench):
    crosskern_bench(lambda: 41, check=lambda it: None, max_time=0)
"""


def run(*words, **options):
    words = [sys.executable, "-B", "-m", *map(str, words)]
    return subprocess.run(words, capture_output=True, text=True, check=False, **options)


def changes(folder):
    done = run("crosskern", "compare", "--json", folder, folder)
    return {it["workload"]: it for it in json.loads(done.stdout)["changes"]}


def test_rows_are_verified_only_by_a_check(tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSKERN_RESULTS", str(tmp_path / "rows"))
    ck.write_row("plain", [0.25, 0.5, 1], device="tpu:0")
    ck.write_row("close", [1], error=1e-7, tolerance=1e-6)
    ck.write_row("far", [1], error=float("nan"), tolerance=1e-6, check=True)
    rows = changes(tmp_path / "rows")
    plain = [rows["plain"][it] for it in ("new_device", "new_median_s", "unverified")]
    assert plain == ["tpu:0", 0.5, True] and not rows["close"]["unverified"]
    assert (rows["far"]["verdict"], rows["far"]["new_median_s"]) == ("now-wrong", None)
    for samples, options in [([], {}), ([-1], {}), ([1], {"flops": float("inf")})]:
        with pytest.raises(ValueError):
            ck.write_row("bad", samples, **options)


def test_the_fixture_writes_a_row_for_each_test(tmp_path):
    (tmp_path / "test_a.py").write_text(TESTS)
    variables = {"CROSSKERN_RESULTS": "rows", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    plugin = ["-p", "crosskern.pytest_plugin"]
    done = run("pytest", *plugin, cwd=tmp_path, env=os.environ | variables)
    assert "3 failed, 2 passed" in done.stdout, done.stdout
    seen = {
        name.split("_")[-1]: (
            it["verdict"] == "now-wrong",
            it["unverified"],
            it["new_device"],
        )
        for name, it in changes(tmp_path / "rows").items()
    }
    assert seen == {
        "right": (False, False, "host"),
        "unchecked": (False, True, "cpu:0"),
        "wrong": (True, False, "host"),
        "asserting": (True, False, "host"),
        "silent": (True, False, "host"),
    }
