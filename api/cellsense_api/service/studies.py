"""The study of a training, an evaluation or a report: labelled runs, or a study sheet."""

import csv
from pathlib import Path

from pydantic import Field

from cellsense_api.service.data_directory import DataDirectory, ResourceName
from cellsense_api.service.model_sources import TrainingSource
from cellsense_api.service.schemas import RequestBody
from cellsense_hardware.plan.schema import LabelText
from cellsense_live.core.errors import CellSenseError
from cellsense_live.runs.reader import RunReader

_MAX_TITLE_RUNS = 4


class StudyRunRequest(RequestBody):
    run: ResourceName
    experiment: LabelText = Field(description="Runs of one independent repeat share this name.")


class StudyRequest(RequestBody):
    """Give `runs` or `sheet`. A run supplies its positions that are labelled and not excluded."""

    runs: list[StudyRunRequest] = Field([], max_length=1000)
    sheet: ResourceName | None = Field(None, description="A study sheet in the data directory.")
    method: ResourceName = "auto"


class Study:
    """A validated `StudyRequest`.

    Attributes
    ----------
    title
        The name of the sheet, or the names of the runs.
    run_directories
        The listed runs that the study reads, by REST ID.
    sources
        Its runs or files, each with its experiment.
    """

    def __init__(self, request: StudyRequest, data_directory: DataDirectory) -> None:
        if bool(request.runs) == bool(request.sheet):
            raise CellSenseError("Give either runs or a study sheet.")
        self._runs = request.runs
        self._sheet_path = data_directory.resolve_file(request.sheet) if request.sheet else None
        if self._sheet_path:
            from cellsense_live.sources.studies import read_study  # deferred: it imports pandas

            rows = read_study(self._sheet_path, root_directory=data_directory.path)
            paths = {row.path for row in rows}
            runs = data_directory.list_runs().items()
            self.run_directories = {name: path for name, path in runs if path.resolve() in paths}
            pairs = [(row.path.name, row.experiment) for row in rows]
            self.title = self._sheet_path.name
        else:
            names = [entry.run for entry in self._runs]
            self.run_directories = data_directory.resolve_runs(names)
            self._build_rows()  # reject an unlabelled run in the request, not in the job
            pairs = [(entry.run, entry.experiment) for entry in self._runs]
            self.title = ", ".join(names) if len(names) <= _MAX_TITLE_RUNS else f"{len(names)} runs"
        self.sources = [
            TrainingSource(name=name, experiment=experiment)
            for name, experiment in dict.fromkeys(pairs)
        ]

    def prepare_sheet(self, job_directory: Path) -> Path:
        """Return the given sheet, or write one in `job_directory` from the runs' present labels."""
        if self._sheet_path:
            return self._sheet_path
        rows, sheet_path = self._build_rows(), job_directory / "study.csv"
        with sheet_path.open("w", encoding="utf-8-sig", newline="") as sheet:
            writer = csv.DictWriter(sheet, list(rows[0]), quoting=csv.QUOTE_ALL)
            writer.writeheader()
            writer.writerows(rows)
        return sheet_path

    def _build_rows(self) -> list[dict[str, object]]:
        return [
            row
            for entry in self._runs
            for row in _build_study_rows(self.run_directories[entry.run], entry.experiment)
        ]


def _build_study_rows(run_directory: Path, experiment: str) -> list[dict[str, object]]:
    """The rows have no `well` column, so that equal well names in two runs stay distinct wells."""
    annotations = RunReader(run_directory).read_annotations()
    rows = [
        {"path": run_directory, "position": position.name, "experiment": experiment}
        | position.model_dump(exclude={"name", "well"})
        for position in annotations.positions
        if position.condition and position.name not in annotations.excluded_positions
    ]
    if not rows:
        raise CellSenseError(
            f"No well of {run_directory.name} has a condition. Label its layout first."
        )
    return rows
