"""The earlier runs that serve as the control of a run."""

from dataclasses import dataclass

from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.fingerprint import compute_fingerprint
from cellsense_live.runs.detector_weights import has_mixed_weights
from cellsense_live.runs.reader import MAX_CACHED_OBSERVATIONS, RunReader


@dataclass(frozen=True)
class ControlRuns:
    """The usable control runs, and one message for each that cannot be used."""

    runs: dict[str, RunReader]  # by a name that neither another one nor the main run has
    problems: list[str]

    def compute_fingerprint(self) -> str:
        """Hash the current content of the control runs: their tracks and their annotations."""
        return compute_fingerprint(
            runs=[_compute_content_fingerprint(*item) for item in self.runs.items()],
            problem_count=len(self.problems),
        )


def open_control_runs(
    run: RunReader, *, max_cached_observations: int = MAX_CACHED_OBSERVATIONS
) -> ControlRuns:
    """Open the control runs that the manifest of `run` names.

    A control that is missing, or was analysed with other detector weights, is left out: a change
    of detector alone changes counts and speeds.
    """
    controls: dict[str, RunReader] = {}
    problems = []
    for relative_path in run.manifest.controls:
        try:
            control = RunReader(
                run.directory / relative_path, max_cached_observations=max_cached_observations
            )
            _check_distinct(control, [run, *controls.values()])
            _check_same_weights(run, control)
        except CellSenseError as error:
            problems.append(f"A control run is left out of the comparison. {error}")
        else:
            controls[_choose_unique_name(control, [run.directory.name, *controls])] = control
    return ControlRuns(controls, problems)


def _choose_unique_name(control: RunReader, used_names: list[str]) -> str:
    """Return the directory's name, with as many of its parents as make it unique."""
    parts = control.directory.parts
    names = ["/".join(parts[-count:]) for count in range(1, len(parts) + 1)]
    return next(name for name in names if name not in used_names)


def _check_distinct(control: RunReader, others: list[RunReader]) -> None:
    if any(control.manifest.id == other.manifest.id for other in others):
        raise CellSenseError(
            f"{control.directory.name} is a copy of a run that is already in the comparison."
        )


def _check_same_weights(run: RunReader, control: RunReader) -> None:
    if has_mixed_weights(run, control):
        raise CellSenseError(
            f"{control.directory.name} was not analysed with the detector weights of this run. "
            "Analyse it again with `cellsense analyze RUN --out RUN`."
        )


def _compute_content_fingerprint(name: str, run: RunReader) -> str:
    # Stored observations are never revised, so the results ID and last frames identify them.
    annotations = run.read_annotations()
    return compute_fingerprint(
        name=name,  # part of the names of its wells in the comparison
        results_id=run.results.read_version().id,
        last_frames=sorted(run.results.read_last_frames().items()),
        positions=annotations.positions,
        dosed_at_s=annotations.dosed_at_s,
        annotations=annotations.log,
    )
