"""Assembly of the HTML report of a run or a study."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from importlib.resources import files
from pathlib import Path

import pandas as pd
from jinja2 import Environment, StrictUndefined

from cellsense_live.comparison.control import compare_recordings, convert_to_field
from cellsense_live.core.comparison import Comparison
from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.evaluation import Evaluation
from cellsense_live.core.field_of_view import FieldOfView
from cellsense_live.core.progress import ProgressCallback, ignore_progress
from cellsense_live.core.study import Recording
from cellsense_live.export.report import accuracy, images, methods, motion, pca, response, tables
from cellsense_live.export.report.methods import format_count
from cellsense_live.export.report.plot_data import PlotData, collect_plot_data
from cellsense_live.export.report.plotting import ReportFigure, render_svg, use_report_style
from cellsense_live.export.report.superplots import plot_superplots
from cellsense_live.export.report.viability import plot_survival_and_area
from cellsense_live.export.staging import check_paths_unused, stage_output
from cellsense_live.runs.controls import open_control_runs
from cellsense_live.runs.coverage import WITHHELD_REASON, find_withheld_positions
from cellsense_live.runs.detector_weights import has_current_weights
from cellsense_live.runs.fields import build_control_fields, iter_reliable_fields
from cellsense_live.runs.run import Run
from cellsense_live.runs.status import is_analysed
from cellsense_live.runs.validations import describe_validations

_FigureFactory = Callable[[], ReportFigure | None]


@dataclass
class _ReportContent:
    """The input of the template `page.html`."""

    title: str
    kind: str
    simulated: bool
    plot_data: PlotData | None
    comparison: Comparison | None
    evaluation: Evaluation | None
    methods: str
    tables: dict[str, pd.DataFrame]
    notes: list[str]
    extra_figures: dict[str, _FigureFactory] = field(default_factory=dict)  # by section
    last_frames: list[tuple[str, str]] = field(default_factory=list)
    validations: list[str] = field(default_factory=list)  # of the models that the wells use


def write_report(run: Run, out: Path, *, progress: ProgressCallback = ignore_progress) -> None:
    """Write the report of a run's current results, omitting excluded tracks and wells.

    Parameters
    ----------
    run : Run
        The result of `open_run`.
    out : Path
        The HTML file to create.
    progress : callable
        Called with (task name, completed count, total count).

    Raises
    ------
    CellSenseError
        If `out` exists or cannot be written.
    """
    check_paths_unused(out)
    comparison, model = run.comparison, run.model
    has_control = any(position.control for position in run.reader.read_annotations().positions)
    evaluation = (model.evaluation if has_control else model.alone.evaluation) if model else None
    with run.reader.results.keep_open():
        plot_data = collect_plot_data(_iterate_run_fields(run, comparison, progress), comparison)
    page = _ReportContent(
        run.reader.directory.name,
        "Run",
        run.manifest.simulated,
        plot_data,
        comparison,
        evaluation,
        methods.describe_run_methods(run, plot_data, evaluation),
        tables.build_effect_tables(comparison)
        | tables.build_growth_tables(comparison)
        | tables.build_run_tables(run),
        list(_describe_run_status(run)),
        {"Images": lambda: images.plot_image_quality(run)},
        images.render_last_frames(run),
        describe_validations(run.reader),
    )
    if plot_data and model:
        dosed_at_s = run.reader.read_annotations().dosed_at_s or 0
        snapshots = run.reader.results.read_snapshots()
        page.extra_figures["Model"] = lambda: response.plot_predictions(
            plot_data, snapshots, dosed_at_s
        )
    _render_report(page, out, progress)


def write_study_report(
    recordings: Sequence[Recording],
    out: Path,
    *,
    name: str = "Study",
    method: str = "auto",
    evaluation: Evaluation | None = None,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Write the report of a study.

    Parameters
    ----------
    recordings : Sequence[Recording]
        The study's positions.
    out : Path
        The HTML file to create.
    name : str
        The report's title.
    method : str
        The method to evaluate, unless `evaluation` is given.
    evaluation : Evaluation or None
        An existing evaluation of this study.
    progress : callable
        Called with (task name, completed count, total count).

    Raises
    ------
    CellSenseError
        If `out` exists, `method` is unknown or `recordings` is empty.
    """
    from cellsense_live.learn.methods import get_method
    from cellsense_live.learn.training import evaluate

    check_paths_unused(out)
    get_method(method)
    if not recordings:
        raise CellSenseError(f"{name} has no position to report on: all are excluded.")
    notes = []
    try:
        evaluation = evaluation or evaluate(recordings, method=method, progress=progress)
    except CellSenseError as error:  # the descriptive figures are still useful
        notes.append(f"No classifier was evaluated. {error}")
    fields = [(recording.experiment, convert_to_field(recording)) for recording in recordings]
    comparison = compare_recordings(recordings)
    plot_data = collect_plot_data(_report_progress(iter(fields), len(fields), progress), comparison)
    page = _ReportContent(
        name,
        "Study",
        any(recording.simulated for recording in recordings),
        plot_data,
        comparison,
        evaluation,
        methods.describe_study_methods(recordings, plot_data, comparison, evaluation),
        tables.build_effect_tables(comparison)
        | tables.build_growth_tables(comparison)
        | tables.build_study_tables(plot_data),
        notes,
    )
    if plot_data:
        page.extra_figures["Appearance"] = partial(
            pca.plot_appearance_pca, plot_data, recordings, evaluation
        )
    _render_report(page, out, progress)


def _iterate_run_fields(
    run: Run, comparison: Comparison | None, progress: ProgressCallback
) -> Iterator[tuple[str, FieldOfView]]:
    """Yield (run name, position data) for the run's positions and those of its control runs."""
    yield from _report_progress(
        (
            (run.reader.directory.name, position_data)
            for position_data in iter_reliable_fields(run.reader)
        ),
        len(run.reader.position_names),
        progress,
    )
    if comparison:
        for name, control in open_control_runs(run.reader, max_cached_observations=0).runs.items():
            for position_data in build_control_fields(control, name, comparison.elapsed_s):
                yield name, position_data


def _report_progress(
    fields: Iterator[tuple[str, FieldOfView]], total: int, progress: ProgressCallback
) -> Iterator[tuple[str, FieldOfView]]:
    for completed_count, pair in enumerate(fields):
        progress("Measuring", completed_count, total)
        yield pair
    progress("Measuring", total, total)


def _describe_run_status(run: Run) -> Iterator[str]:
    state = run.reader.journal.read_state()
    if state.active:
        yield "The run is still going. These are its results so far."
    elif state.state != "completed":
        yield f"The run did not reach its end: it is {state.state}. {state.reason or ''}"
    if not state.active and not is_analysed(run.reader):
        yield "The analysis has not yet caught up with the latest frames or annotations."
    if not has_current_weights(run.reader):
        yield "These results are from other detector weights than the installed ones."
    if withheld_positions := find_withheld_positions(run.reader):
        yield f"{', '.join(withheld_positions)}: {WITHHELD_REASON} See the last frames."
    for kind, alert_count in Counter(alert.kind for alert in run.alerts).items():
        if kind != "differs_from_control":
            description = kind.replace("_", " ")
            yield f"{format_count(alert_count, 'alert')}: {description}. See the table of alerts."


def _list_figure_factories(page: _ReportContent) -> list[tuple[str, _FigureFactory]]:
    plot_data, comparison, evaluation = page.plot_data, page.comparison, page.evaluation
    factories: list[tuple[str, _FigureFactory]] = []
    if plot_data:
        factories += [
            ("Response", lambda: plot_superplots(plot_data) if plot_data.has_motion else None),
            ("Response", lambda: response.plot_effects(plot_data, comparison)),
            ("Response", lambda: response.plot_dose_responses(comparison)),
            ("Response", lambda: motion.plot_time_course(plot_data)),
            ("Response", lambda: plot_survival_and_area(plot_data)),
        ]
    if plot_data and plot_data.has_motion:
        factories += [
            ("Motion", lambda: motion.plot_paths_and_directions(plot_data)),
            ("Motion", lambda: motion.plot_displacement(plot_data)),
            ("Motion", lambda: pca.plot_motility_pca(plot_data)),
        ]
    factories += [
        (name, create_figure)
        for name, create_figure in page.extra_figures.items()
        if name == "Model"
    ]
    factories += [
        ("Model", lambda: accuracy.plot_confusion_matrices(evaluation)),
        ("Model", lambda: accuracy.plot_accuracy_details(evaluation)),
    ]
    return factories + [
        (name, create_figure)
        for name, create_figure in page.extra_figures.items()
        if name != "Model"
    ]


def _render_report(page: _ReportContent, output_path: Path, progress: ProgressCallback) -> None:
    sections: dict[str, list[tuple[int, ReportFigure, str]]] = {}
    factories = _list_figure_factories(page)
    with use_report_style():
        for completed_count, (section, create_figure) in enumerate(factories, 1):
            if plot := create_figure():
                # The model of a real run may have been trained on simulated cells.
                has_simulated_training = (
                    section == "Model" and page.evaluation and page.evaluation.simulated
                )
                svg = render_svg(
                    plot.figure, simulated=page.simulated or bool(has_simulated_training)
                )
                figure_number = sum(map(len, sections.values())) + 1
                sections.setdefault(section, []).append((figure_number, plot, svg))
            progress("Drawing", completed_count, len(factories))
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    html = environment.from_string(template).render(
        page=page,
        sections=sections,
        findings=tables.describe_findings(page.comparison),
        headline_counts=tables.format_headline_counts(page.plot_data),
        today=date.today().isoformat(),
    )
    with stage_output(output_path.parent, [output_path.name]) as staging_directory:
        (staging_directory / output_path.name).write_text(html, encoding="utf-8")
