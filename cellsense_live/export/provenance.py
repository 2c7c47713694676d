"""The provenance record that accompanies each export."""

from importlib.metadata import version

from cellsense_live.runs.coverage import WITHHELD_REASON, find_withheld_positions
from cellsense_live.runs.detector_weights import has_current_weights
from cellsense_live.runs.fields import find_excluded_tracks
from cellsense_live.runs.run import Run
from cellsense_live.runs.status import is_analysed
from cellsense_live.runs.validations import describe_validations

FORMAT_VERSION = 1
SIMULATION_NOTICE = "Simulated cells: no real cell was measured."


def build_provenance(run: Run) -> dict[str, object]:
    """Describe the source, settings and exclusions of a run.

    Parameters
    ----------
    run : Run
        The exported run.

    Returns
    -------
    dict[str, object]
        The JSON-serialisable content of `about_<format>.json`.
    """
    manifest, annotations, model = run.manifest, run.reader.read_annotations(), run.model
    excluded_tracks = {
        name: find_excluded_tracks(run.reader, index, annotations).tolist()
        for index, name in enumerate(run.reader.position_names)
    }
    has_images = manifest.origin != "tracks"
    return {
        "format_version": FORMAT_VERSION,
        "exported_by": f"CellSense Live {version('cellsense-live')}",
        "run": run.reader.directory.name,
        "source": manifest.source,
        "simulated": manifest.simulated,
        "created": manifest.created.isoformat(timespec="seconds"),
        "state": run.reader.journal.read_state().state,
        "analysis_up_to_date": is_analysed(run.reader),
        "pixel_size_um": manifest.pixel_size_um,
        "interval_s": manifest.interval_s,
        "dosed_at_s": annotations.dosed_at_s,
        "detector": manifest.analysis.detector if has_images else None,
        "detector_weights": run.detector_weights,
        "detector_weights_current": has_current_weights(run.reader),
        "linker": manifest.analysis.linker if has_images else None,
        "model": model and model.card.method,
        "validation": model
        and (" ".join(describe_validations(run.reader)) or model.card.validation.summary),
        "excluded_positions": [
            name for name in run.reader.position_names if name in annotations.excluded_positions
        ],
        "excluded_tracks": {name: tracks for name, tracks in excluded_tracks.items() if tracks},
        "withheld_positions": dict.fromkeys(find_withheld_positions(run.reader), WITHHELD_REASON),
        "software": manifest.software,
    }
