"""The demo's experiment. `training/demo_model.py` repeats it with other seeds to train a model."""

from pathlib import Path
from typing import Any

DEMO_MODEL_PATH = Path(__file__).with_name("demo.cellsense")

DOSES_UM = {"control": 0.0, "0.3 µM": 0.3, "1 µM": 1.0, "10 µM": 10.0}
DISH_SETTINGS = {"shape_px": (512, 640), "cells": 120, "motility_effect": 0.85, "variation": 0.03}
DEFAULT_SEED = 7


def build_demo_plan(*, seed: int = DEFAULT_SEED, **overrides: object) -> dict[str, Any]:
    """Build the plan of a 6-hour experiment with a control and three doses.

    Parameters
    ----------
    seed
        The seed of the first dish. The other dishes have the following integers.
    **overrides
        Top-level plan keys to add or replace.

    Returns
    -------
    dict
        The plan's keys, as in a YAML plan.
    """
    positions = [
        {"x": 9000 * index, "y": 0, "name": f"A{index + 1}", "well": f"A{index + 1}"}
        | {"condition": condition, "control": not dose}
        | {"compound": "simulated drug", "dose": dose, "dose_unit": "µM"}
        for index, (condition, dose) in enumerate(DOSES_UM.items())
    ]
    return {
        "microscope": "simulator",
        "pixel_size_um": 1.3,
        "cell_diameter_um": 16,
        "clock": "fast",
        "simulator": DISH_SETTINGS | {"seed": seed},
        "sequence": {"time_plan": {"interval": 60, "loops": 361}, "stage_positions": positions},
    } | overrides
