"""The options of a batch analysis, and their application to a run's manifest."""

import os
from pathlib import Path

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveFloat

from cellsense_live.core.atomic_write import write_atomically
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.field_of_view import INTERVAL_TOLERANCE
from cellsense_live.core.layout import Position
from cellsense_live.core.methods import AssayName, DetectorName, LinkerName
from cellsense_live.core.treatments import find_treatment_conflicts, get_treatment
from cellsense_live.learn.model import load_model
from cellsense_live.sources.wells import is_well_name, normalize_well_name, parse_well_prefix
from cellsense_live.store.inputs import VideoOptions
from cellsense_live.store.manifest import MODEL_FILE, Manifest, read_manifest


class AnalysisOptions(BaseModel):
    """The options of `cellsense analyze`. None selects the input's value or the default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    pixel_size_um: PositiveFloat | None = None
    interval_s: PositiveFloat | None = None
    cell_diameter_um: PositiveFloat | None = None
    detector: DetectorName | None = None
    linker: LinkerName | None = None
    assay: AssayName | None = None
    masks: tuple[Path, ...] = ()  # one for each input

    model: Path | None = None
    plate: Path | None = None
    controls: tuple[Path, ...] = ()
    dosed_at_s: NonNegativeFloat | None = None

    channel: str | None = None
    z: int | None = None
    time_axis: str | None = None
    columns: str | None = None

    @property
    def video_options(self) -> VideoOptions:
        """The options that select planes within a video file."""
        return VideoOptions(**self.model_dump(include=set(VideoOptions.model_fields)))

    def apply_to_manifest(self, manifest: Manifest, run_directory: Path) -> Manifest:
        """Apply the options to a run's manifest.

        Parameters
        ----------
        manifest : Manifest
            The manifest before the change.
        run_directory : Path
            Where the run is or will be. Paths of control runs are stored relative to it.

        Returns
        -------
        Manifest
            An updated copy. Nothing is written.

        Raises
        ------
        CellSenseError
            If the model, plate layout or a control run is incompatible with the run.
        """
        settings = self.model_dump(include={"cell_diameter_um", "detector", "linker", "assay"})
        settings = {name: value for name, value in settings.items() if value is not None}
        if self.assay and manifest.origin == "tracks":
            raise CellSenseError(f"--assay {self.assay} needs images, but the input is tracks.")
        if self.masks:
            settings["detector"] = "masks"
        changes: dict[str, object] = {"analysis": manifest.analysis.model_copy(update=settings)}
        if self.model:
            model = load_model(self.model)
            incompatibility = model.get_incompatibility(
                simulated=manifest.simulated, interval_s=manifest.interval_s
            )
            if incompatibility:
                raise CellSenseError(f"{self.model.name} cannot be used here. {incompatibility}")
            self.get_sampling_rule(manifest)
        if self.plate:
            changes["positions"] = _apply_plate_layout(manifest.positions, self.plate)
        if self.controls:
            changes["controls"] = tuple(
                _resolve_control_run(path, manifest, run_directory) for path in self.controls
            )
        if self.dosed_at_s is not None:
            changes["dosed_at_s"] = self.dosed_at_s
        return manifest.model_copy(update=changes)

    def get_sampling_rule(self, manifest: Manifest) -> str | None:
        """Get the rule by which the model samples cells for image features.

        Parameters
        ----------
        manifest : Manifest
            The run that the model is applied to.

        Returns
        -------
        str or None
            None if there is no model, or it uses no image features.

        Raises
        ------
        CellSenseError
            If the run has no images, or the weights of the model's backbone are unavailable.
        """
        if not self.model or not (model := load_model(self.model)).appearance_recipe:
            return None
        if manifest.origin == "tracks":
            raise CellSenseError(
                f"{self.model.name} was trained on images, and a track table has none. Analyse the "
                "video, or train a model with --backbone none."
            )
        # Deferred: only models with image features need this slow import.
        from cellsense_live.analysis.appearance import prepare_appearance_model

        return prepare_appearance_model(model, manifest)

    def install_model(self, run_directory: Path) -> None:
        """Copy the model, if any, into `run_directory`, so that the run is self-contained."""
        if self.model:
            write_atomically(run_directory / MODEL_FILE, [self.model.read_bytes()])


def get_relative_run_path(run_directory: Path, other_directory: Path) -> str:
    """Get the path by which one run refers to another.

    Parameters
    ----------
    run_directory, other_directory : Path
        The referring run and the referenced run.

    Returns
    -------
    str
        A relative POSIX path, so that both can be moved together; absolute across drives.
    """
    try:
        return Path(os.path.relpath(other_directory.resolve(), run_directory.resolve())).as_posix()
    except ValueError:  # on different Windows drives
        return str(other_directory.resolve())


def _resolve_control_run(control_directory: Path, manifest: Manifest, run_directory: Path) -> str:
    """Validate a control run and return its path relative to `run_directory`."""
    control_manifest = read_manifest(control_directory)
    if control_directory.resolve() == run_directory.resolve():
        raise CellSenseError(
            f"{control_directory} cannot be its own control. Name its control in --plate."
        )
    if control_manifest.simulated != manifest.simulated:
        raise CellSenseError(
            f"{control_directory} cannot be the control: only one of the runs is simulated."
        )
    if abs(control_manifest.interval_s / manifest.interval_s - 1) > INTERVAL_TOLERANCE:
        raise CellSenseError(
            f"{control_directory} cannot be the control: its interval is "
            f"{control_manifest.interval_s:g} s, and this run's is {manifest.interval_s:g} s. "
            "Measured speed depends on the interval."
        )
    return get_relative_run_path(run_directory, control_directory)


def _apply_plate_layout(positions: tuple[Position, ...], plate_path: Path) -> tuple[Position, ...]:
    """Match each position to a well by its name, its well, or the prefix of its name."""
    from cellsense_live.sources.plates import read_plate  # deferred: imports pandas

    plate = read_plate(plate_path)

    def assign_well(position: Position) -> Position:
        for name in (position.name, position.well, parse_well_prefix(position.name)):
            if name and normalize_well_name(name) in plate:
                return plate[normalize_well_name(name)].model_copy(update={"name": position.name})
        raise CellSenseError(
            f"{plate_path.name} has no well for the position {position.name}. Add it by that name."
        )

    # A layout that lists the fields of a well by name does not make them replicates, unless it
    # gives them different treatments.
    assigned = [(position.well, assign_well(position)) for position in positions]
    conflicts = find_treatment_conflicts((well, get_treatment(entry)) for well, entry in assigned)
    split_wells = {assigned[conflict.first_index][0] for conflict in conflicts}
    return tuple(
        entry.model_copy(update={"well": well})
        if well and well not in split_wells and not is_well_name(entry.well or "")
        else entry
        for well, entry in assigned
    )
