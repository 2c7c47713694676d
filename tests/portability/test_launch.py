"""Child processes. In a virtual environment on Windows, `sys.executable` is only a launcher."""

import json
import os
import subprocess
import sys

import pytest

from cellsense_hardware.processes import launch_module

CHILD_SOURCE = "import json, os, sys; print(json.dumps([os.getpid(), sys.prefix]))"


@pytest.mark.parametrize("detached", [False, True])
def test_child_is_the_interpreter_of_this_environment(tmp_path, monkeypatch, detached):
    (tmp_path / "print_identity.py").write_text(CHILD_SOURCE, encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with launch_module(
        "print_identity", stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, detached=detached
    ) as child:
        assert json.loads(child.stdout.readline()) == [child.pid, sys.prefix]
