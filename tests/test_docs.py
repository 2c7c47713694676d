import re
import shlex
from pathlib import Path

import pytest
from typer.testing import CliRunner

from cellsense_api.cli import app

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def test_first_experiment_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs/first-experiment.md").read_text(encoding="utf-8")
    output = ""
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        if language in ("yaml", "csv"):
            name, content = code.removeprefix("# ").split("\n", 1)
            Path(name).write_text(content, encoding="utf-8")
        elif language == "sh":
            for line in code.splitlines():
                result = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)
                assert result.exit_code == 0, result.output
                output += result.output
        elif language == "python":
            exec(code, {})
    assert "Against DMSO:" in output
    assert re.search(r"drug +speed +-\d", output)
    assert "Not validated" in output
    assert re.search(r"B1 +drug +[\d.]+ +drug", capsys.readouterr().out)
    assert Path("monday.html").is_file()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
