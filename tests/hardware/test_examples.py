import re
from pathlib import Path

import pytest

from cellsense_hardware.plan import plan_resolver
from cellsense_hardware.plan.schema import AutofocusSettings, LightSettings, Plan, parse_plan
from cellsense_hardware.plan.validation import check_plan

PLANS_PAGE = (Path(__file__).parents[2] / "docs" / "plans.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("text", re.findall(r"```yaml\n(.*?)```", PLANS_PAGE, re.DOTALL))
def test_the_manuals_plans_are_valid(text, tmp_path, monkeypatch):
    monkeypatch.setattr(plan_resolver, "_query_devices", lambda *arguments: None)
    assert check_plan(parse_plan(text), tmp_path).problems == ()


def test_the_manual_names_every_key():
    keys = [*Plan.model_fields, *LightSettings.model_fields, *AutofocusSettings.model_fields]
    assert [key for key in keys if not re.search(rf"[`.]{key}[`.]", PLANS_PAGE)] == []
