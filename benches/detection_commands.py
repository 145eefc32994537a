"""Counts the false alarms and the detections of `crosskern compare --run` on other projects.

    python3 benches/detection_commands.py target/release/crosskern rust
    python3 benches/detection_commands.py target/release/crosskern python

It writes a small project into a temporary folder three times: twice as it is, and once with a
loop that makes more passes. The Rust one uses criterion, and the Python one needs pytest-benchmark.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

PASSES = 100

MANIFEST = """
[package]
name = "words"
edition = "2021"

[dependencies]
criterion = { version = "0.8", default-features = false }

[workspace]
"""
RUST = """
use std::collections::HashSet;
use std::hint::black_box;

fn main() {
    let text = "the quick brown fox jumps over the lazy dog ".repeat(20);
    let distinct = || black_box(&text).split(' ').collect::<HashSet<_>>().len();
    let mut criterion = criterion::Criterion::default().configure_from_args();
    criterion.bench_function("distinct", |bencher| {
        bencher.iter(|| (0..PASSES).map(|_| distinct()).sum::<usize>())
    });
}
"""
PYTHON = """
TEXT = "the quick brown fox jumps over the lazy dog " * 20

def test_distinct(benchmark):
    assert benchmark(lambda: [len(set(TEXT.split())) for _ in range(PASSES)])[0] == 8
"""


def project(language: str, folder: Path, passes: int) -> str:
    """Writes and builds it, and gives the command that runs its benchmark."""
    (folder / "src").mkdir(parents=True)
    if language == "rust":
        (folder / "Cargo.toml").write_text(MANIFEST)
        (folder / "src/main.rs").write_text(RUST.replace("PASSES", str(passes)))
        target = folder.parent / "target"
        build = ["cargo", "build", "--release", "--quiet", "--target-dir", str(target)]
        subprocess.run(build, cwd=folder, check=True)
        (target / "release/words").rename(folder / "words")
        command = "./words --bench --warm-up-time 0.05 --measurement-time 0.2 --nresamples 1001"
    else:
        (folder / "test_words.py").write_text(PYTHON.replace("PASSES", str(passes)))
        command = f"{shlex.quote(sys.executable)} -m pytest --benchmark-max-time 0.2"
        command += ' --benchmark-json "$CROSSKERN_RESULTS/run.json"'
    return f"cd {shlex.quote(str(folder))} && {command}"


def trials(title: str, command: list[str], count: int) -> None:
    changes, seconds = [], []
    for _ in range(count):
        began = time.monotonic()
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        seconds.append(time.monotonic() - began)
        found = json.loads(done.stdout or "{}").get("changes", [])
        if len(found) != 1 or found[0]["ratio"] is None:
            sys.exit(done.stderr)
        changes += found
    ratio = statistics.median(it["ratio"] for it in changes)
    verdicts = Counter(it["verdict"] for it in changes)
    print(
        f"{title}: {sum(it['fails'] for it in changes)} of {count} fail; median ratio {ratio:.3f};",
        f"{dict(verdicts)}; {statistics.median(seconds):.0f} s each",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("binary")
    parser.add_argument("language", choices=["rust", "python"])
    parser.add_argument("--slowdown", type=int, default=25, help="in percent")
    parser.add_argument("--trials", type=int, default=20, help="of each kind")
    parser.add_argument("--time-cap", default="15s", help="of each comparison")
    arguments = parser.parse_args()
    sides = {"old": 0, "same": 0, "slowed": PASSES * arguments.slowdown // 100}
    with tempfile.TemporaryDirectory() as scratch:
        old, *others = (
            project(arguments.language, Path(scratch, name), PASSES + more)
            for name, more in sides.items()
        )
        compare = [arguments.binary, "compare", "--time-cap", arguments.time_cap]
        for title, new in zip(["The same code", "Slowed"], others, strict=True):
            trials(title, [*compare, "--json", "--run", old, new], arguments.trials)


if __name__ == "__main__":
    main()
