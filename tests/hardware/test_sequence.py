"""From the text of a sequence to times and sites."""

import pytest
import useq

from cellsense_hardware.plan.positions import describe_overlaps, expand_sites
from cellsense_hardware.plan.schema import Plan, parse_plan
from cellsense_hardware.plan.sequence import parse_sequence
from cellsense_hardware.plan.treatments import assign_treatments
from cellsense_hardware.plan.yaml_parser import parse_yaml

FIELD_SIZE_UM = (100, 200)
PLATE = "plate: 96, a1_center_xy: [0, 0]"
TWO_POSITIONS = "stage_positions: [{x: 0, y: 0, name: A1}, {x: 9000, y: 0, name: A2}]"


def resolve_sites(plan):
    if isinstance(plan, str):
        plan = parse_plan(f"microscope: demo\nsequence: {plan}")
    problems = []
    sequence = parse_sequence(plan.sequence, problems)
    sites = assign_treatments(expand_sites(sequence, FIELD_SIZE_UM, problems), plan, problems)
    return sequence, sites, " ".join(problems)


@pytest.mark.parametrize(
    ("time_plan", "expected"),
    [
        ("{}", (60, 361)),
        ("{loops: 5}", (60, 5)),
        ("{interval: 10 min}", (600, 37)),
        ("{interval: 0.1, duration: 0.3}", (0.1, 4)),
        ("{duration: 1 h, loops: 3}", (1800, 3)),
        ("{interval: 0, loops: 4}", (0, 4)),
        ("{phases: [{interval: 2, loops: 3}]}", (2, 3)),
    ],
)
def test_time_plans(time_plan, expected):
    sequence, sites, problems = resolve_sites(f"{{time_plan: {time_plan}}}")
    assert (sequence.time_plan.resolve_timing(), len(sites), problems) == (expected, 1, "")


@pytest.mark.parametrize(
    "positions",
    [
        {"stage_positions": [(1, 2, 3), (900, 5, 6)], "grid_plan": {"rows": 2, "columns": 3}},
        {"grid_plan": {"top": 0, "left": 0, "bottom": -250, "right": 300}},
        {
            "stage_positions": {
                "plate": 24,
                "a1_center_xy": (5, 7),
                "rotation": 2,
                "selected_wells": ((0, 3), (1, 5)),
                "well_points_plan": {"rows": 1, "columns": 2, "fov_width": 200, "fov_height": 100},
            }
        },
    ],
)
def test_sites_lie_where_useq_puts_its_events(positions):
    if "grid_plan" in positions:
        positions["grid_plan"] |= {"fov_width": 200, "fov_height": 100}
    mda = useq.MDASequence(**positions, channels=["BF"])
    for text in (mda.yaml(), mda.model_dump_json()):
        _, sites, problems = resolve_sites(Plan(microscope="demo", sequence=parse_yaml(text)))
        assert problems == ""
        assert [(s.stage_position.x_um, s.stage_position.y_um) for s in sites] == [
            pytest.approx((event.x_pos, event.y_pos)) for event in mda
        ]


@pytest.mark.parametrize(
    ("references", "expected"),
    [
        ("A12: [99000, 0], H1: [0, 63000]", (18000, 9000)),
        ("A12: [-99000, 0], H1: [0, -63000]", (-18000, -9000)),
        ("A12: [0, 99000], H12: [63000, 99000]", (9000, 18000)),
        ("A12: [99000, 0], A6: [45000, 0]", "not in line"),
        ("A12: [90000, 0], H1: [0, 63000]", "9000 µm from"),
        ("A13: [99000, 0], H1: [0, 63000]", "not on the plate"),
        ("A12: 5", "must give x and y"),
    ],
)
def test_reference_wells_give_the_plates_orientation(references, expected):
    text = f"stage_positions: {{{PLATE}, selected_wells: [B3], reference_wells: {{{references}}}}}"
    _, sites, problems = resolve_sites(Plan(microscope="demo", sequence=parse_yaml(text)))
    if isinstance(expected, str):
        assert expected in problems
    else:
        position = sites[0].stage_position
        assert (problems, (position.x_um, position.y_um)) == ("", pytest.approx(expected))


def test_a_position_can_have_its_own_focus_offset():
    focus = {"autofocus_device_name": "TIPFSOffset", "autofocus_motor_offset": 150, "axes": ["p"]}
    own_sequence = {"autofocus_plan": focus | {"autofocus_motor_offset": 162.5}}
    mda = useq.MDASequence(
        autofocus_plan=focus,
        stage_positions=[{"x": 0, "y": 0, "sequence": own_sequence}, {"x": 900, "y": 0}],
    )
    for text in (mda.yaml(), mda.model_dump_json()):
        sequence, sites, problems = resolve_sites(
            Plan(microscope="demo", sequence=parse_yaml(text))
        )
        assert (problems, sequence.hardware_focus.device) == ("", "TIPFSOffset")
        assert [site.focus_offset for site in sites] == [162.5, 150]


def test_the_condition_is_derived_from_compound_and_dose():
    wells = {"P1": {"compound": "taxol", "dose": 5, "dose_unit": "nM"}}
    _, sites, problems = resolve_sites(Plan(microscope="demo", wells=wells))
    assert (problems, sites[0].position.condition) == ("", "taxol 5 nM")


def test_names_stay_text():
    names = ["001", "NO", "1e3", "1.10", "2016_01"]
    listed = ", ".join(
        f"{{x: {n}, y: 0, name: {name}, well: {name}}}" for n, name in enumerate(names)
    )
    _, sites, _ = resolve_sites(f"{{stage_positions: [{listed}]}}")
    assert [s.position.name for s in sites] == [s.position.well for s in sites] == names


def test_a_plate_gets_its_treatments_from_a_sheet_the_plan_and_the_control(tmp_path):
    sheet = tmp_path / "plate.csv"
    sheet.write_text("well,condition\nA01,vehicle A\nB02,drug\n", encoding="utf-8")
    _, sites, problems = resolve_sites(
        f"{{stage_positions: {{{PLATE}, selected_wells: [A1, b02], "
        "well_points_plan: {rows: 1, columns: 2}}}\n"
        f"plate_map: {sheet}\nwells: {{b2: {{dose: 3}}}}\ncontrol: vehicle A"
    )
    assert problems == ""
    assert [
        (p.name, p.well, p.condition, p.dose, p.control) for p in (s.position for s in sites)
    ] == [
        ("A1_1", "A1", "vehicle A", None, True),
        ("A1_2", "A1", "vehicle A", None, True),
        ("B2_1", "B2", "drug", 3, False),
        ("B2_2", "B2", "drug", 3, False),
    ]
    assert not describe_overlaps(sites, FIELD_SIZE_UM)
    assert "A1_1 and A1_2 overlap" in describe_overlaps(sites, (100, 300))[0]


def test_a_grid_around_a_described_well_is_that_one_well():
    _, sites, _ = resolve_sites(
        f"{{{TWO_POSITIONS}, grid_plan: {{rows: 1, columns: 2}}}}\nwells: {{A2: {{dose: 1}}}}"
    )
    assert [(s.position.well, s.position.dose) for s in sites] == [(None, None)] * 2 + [
        ("A2", 1)
    ] * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{timeplan: {}}", "Did you mean `time_plan`"),
        ("{time_plan: {intervall: 3}}", "Did you mean `interval`"),
        ("{time_plan: {interval: 1, loops: 2, duration: 9}}", "10 frames, not 2"),
        ("{time_plan: {interval: 1e-320}}", "limit is 100,000"),
        ("{time_plan: {interval: 0}}", "needs `loops`"),
        ("{keep_shutter_open_across: [t]}", "not supported"),
        ("{channels: [{config: BF, exposur: 5}]}", "Did you mean `exposure`"),
        ("{stage_positions: [{x: 0, y: 0, Z: 1}]}", "Did you mean `z`"),
        ("{stage_positions: [{x: 1,5, y: 0}]}", "decimal point"),
        ("{stage_positions: [{x: nan, y: 0}]}", "finite"),
        ("{stage_positions: [A1, A2]}", "Expected a plate, or a list"),
        (
            "{stage_positions: [{x: 0, y: 0, name: a}, {x: 1, y: 0, name: a}]}",
            "2 positions are named",
        ),
        (f"{{stage_positions: {{{PLATE}, selected_wells: [Z1]}}}}", "Invalid well selection"),
        ("{stage_positions: {plate: {rows: 1e5, columns: 1e5}}}", "5,000 wells"),
        (f"{{{TWO_POSITIONS}, axis_order: pt}}", "write tpgcz"),
        (f"{{{TWO_POSITIONS}, grid_plan: {{rows: 2, colums: 2}}}}", "make no grid"),
        (f"{{{TWO_POSITIONS}, grid_plan: {{rows: 100000, columns: 100000}}}}", "limit is 5,000"),
        (f"{{{TWO_POSITIONS}, grid_plan: {{width: 900, height: 900, overlap: 150}}}}", "below 100"),
        ("{grid_plan: {rows: 1, columns: 2}}", "needs a position"),
        (f"{{{TWO_POSITIONS}}}\nwells: {{A3: {{dose: 1}}}}", "A3, which no position is in"),
        (f"{{{TWO_POSITIONS}}}\ncontrol: DMSO", "no condition, well or position"),
        (
            "{stage_positions: [{name: A1, dose: 2}]}\nwells: {A1: {dose: 1}}",
            "two values of `dose`",
        ),
        ("{stage_positions: [{well: A1, dose: 2}, {well: A1, dose: 1}]}", "differ in condition"),
    ],
)
def test_no_key_is_silently_ignored(text, message):
    assert message in resolve_sites(text)[2]


def test_every_unsupported_key_of_a_real_useq_file_is_listed(data):
    keys = parse_yaml((data / "formats" / "mda.yaml").read_bytes())
    problems = resolve_sites(Plan(microscope="demo", sequence=keys))[2]
    for part in ("several phases", "z_plan", "3 entries", "acquire_every", "positions.2.sequence"):
        assert part in problems
