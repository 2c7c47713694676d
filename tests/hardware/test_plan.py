import pytest

from cellsense_hardware.plan.schema import Plan, parse_duration_s, parse_plan, read_plan
from cellsense_live.core.errors import CellSenseError

PLAN = """\
microscope: Demo
pixel_size_um: 3.3e-1
model: models\\drug.cellsense
light:
wells:
  001: &treated {condition: NO, dose: 1e3, dose_unit: µM}
  1e3: {<<: *treated, dose: 010}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_plan_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    path = tmp_path / "plan.yaml"
    path.write_text(PLAN, encoding=encoding, newline=newline)
    plan = read_plan(path)
    assert (plan.microscope, plan.pixel_size_um) == ("demo", 0.33)
    assert plan.model == str(tmp_path.resolve() / "models" / "drug.cellsense")
    treatments = {name: (w.condition, w.dose, w.dose_unit) for name, w in plan.wells.items()}
    assert treatments == {"001": ("NO", 1000, "µM"), "1e3": ("NO", 10, "µM")}
    assert Plan.model_validate_json(plan.model_dump_json()) == plan


@pytest.mark.parametrize(
    "text", [90, "90", "90 s", "1.5min", "1.5\xa0minutes", "0:01:30", "PT90S", {"minutes": "1.5"}]
)
def test_durations_are_parsed_to_seconds(text):
    assert parse_duration_s(text) == 90


ALIAS_EXPANSION = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "\n".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pixel_size: 1", "`pixel_size` is not a key of a plan. Did you mean `pixel_size_um`"),
        ("interval: 60", "belongs under `sequence.time_plan`"),
        ("light: {max: 1}\nexposure_ms: -1", "has 2 problems"),
        ("microscope: replay", "Line 2: `microscope` is given twice"),
        ("pixel_size_um: 0,33", "decimal point"),
        ("pixel_size_um: nan", "finite"),
        ("dosed_at_s: 1:00", "minutes:seconds or hours:minutes"),
        ("light:\n\tmax_s: 3", "Line 3 .* not tabs"),
        ("model:\xa0a\ncontrol: b", "no-break space"),
        ('model: "C:\\new\\table"', "single quotes"),
        ('model: "C:\\Users\\me"', "single quotes"),
        ("alerts: {webhook: 'file:///a'}", "http://"),
        ("time_plan: {interval: 60}", "bare useq sequence"),
        ("sequence: " + "[" * 50 + "]" * 50, "nested 16 deep"),
        ("sequence: &a [*a]", "nested 16 deep"),
        pytest.param(ALIAS_EXPANSION, "200,000 values", id="aliases"),
        pytest.param("#" * 2_000_000, "2,000,000 bytes", id="huge"),
    ],
)
def test_an_invalid_plan_is_explained(text, message):
    with pytest.raises(CellSenseError, match=message):
        parse_plan(f"microscope: demo\n{text}")


def test_a_missing_empty_or_undecodable_file_is_named(tmp_path):
    path = tmp_path / "plan.yaml"
    with pytest.raises(CellSenseError, match=r"Cannot read the plan .*plan\.yaml"):
        read_plan(path)
    for content, message in [(b"", "Expected lines"), ("control: µ".encode("cp1252"), "UTF-8")]:
        path.write_bytes(content)
        with pytest.raises(CellSenseError, match=rf"plan\.yaml: .*{message}"):
            read_plan(path)


def test_every_path_can_be_mapped():
    plan = Plan(
        microscope="replay", model="m", plate_map="p", control_runs=["c"], replay={"video": "v"}
    )
    visited_paths = []
    mapped = plan.map_paths(lambda path: visited_paths.append(path) or path.upper())
    assert sorted(visited_paths) == ["c", "m", "p", "v"]
    assert (mapped.replay.video, mapped.control_runs) == ("V", ("C",))
