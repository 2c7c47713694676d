"""Run every timing benchmark of docs/performance.md. Use an otherwise idle machine."""

import subprocess
import sys

BENCHMARK_COMMANDS = (
    "detection --only time",
    "linking",
    "tracking --only time",
    "features",
    "phenomics",
    "acquisition",
    "files",
    "service",
    "commands",
    "plate",
)

for command in BENCHMARK_COMMANDS:
    print(f"## {command}\n", flush=True)
    subprocess.run([sys.executable, "-m", *f"benchmarks.{command}".split()], check=True)
