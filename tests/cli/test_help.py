import subprocess
import sys

SLOW_IMPORTS = {"numpy", "pandas", "scipy", "fastapi", "pymmcore_plus"}


def test_help_imports_no_slow_library():
    command = [sys.executable, "-X", "importtime", "-m", "cellsense_api", "analyze", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported_modules = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "--pixel-size-um" in result.stdout
    assert "typer" in imported_modules
    assert not imported_modules & SLOW_IMPORTS
