"""The commands and their options.

Each command imports its implementation when it runs, so that `cellsense --help` loads no numerical
library. Typer derives option names from parameter names and help texts from docstrings.
"""

import io
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from cellsense_live.core.errors import CellSenseError
from cellsense_live.core.methods import (
    DEFAULT_DETECTOR,
    DEFAULT_LINKER,
    AssayName,
    DetectorName,
    LinkerName,
)

DEFAULT_PORT = 8321
DEFAULT_METHOD = "auto"
DEFAULT_BACKBONE = "resnet18-fast"

app = typer.Typer(
    help="Live cell tracking and drug-response prediction beside a brightfield microscope.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

PlanArgument = Annotated[Path, Argument(help="A plan, in YAML.")]
RunArgument = Annotated[Path, Argument(help="A run directory.")]
StudyArgument = Annotated[Path, Argument(help="A study sheet, as CSV or Excel.")]
NewRunOption = Annotated[Path, Option(help="A new or empty directory for the run.")]
MethodOption = Annotated[str, Option(help="auto, cms, phenomics, or one of the papers' baselines.")]
BackboneOption = Annotated[
    str, Option(help="The network for image features: a preset, FILE.onnx[:LAYER], or none.")
]
PortOption = Annotated[int, Option(min=0, max=65535, help="The port to listen on.")]
SchedulerOption = Annotated[
    str | None, Option(help="The address of a Dask scheduler that runs the tracking.")
]


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"CellSense Live {version('cellsense-live')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command("demo")
def run_demo(
    port: PortOption = DEFAULT_PORT,
    browser: Annotated[bool, Option(help="Open the dashboard.")] = True,
    data: Annotated[Path | None, Option(help="Keep the demo's run in this directory.")] = None,
) -> None:
    """Run a simulated 6-hour experiment, with the dashboard."""
    from cellsense_api.cli import demo

    demo.run_demo(port=port, open_browser=browser, data_directory=data)


@app.command("serve")
def start_service(
    data: Annotated[Path, Option(help="The directory of runs, models and microscopes.")],
    port: PortOption = DEFAULT_PORT,
    host: Annotated[str, Option(help="Any other address needs CELLSENSE_TOKEN.")] = "127.0.0.1",
) -> None:
    """Start the REST service and the dashboard."""
    from cellsense_api.service.server import create_listener, run_server

    with create_listener(host, port) as listener:
        run_server(data, listener)


@app.command("check")
def check_plan(
    plan: PlanArgument,
    out: Annotated[Path | None, Option(help="The directory that will store the run.")] = None,
    dry_run: Annotated[
        Path | None,
        Option(help="Also visit and snap every position, and put the pictures in this directory."),
    ] = None,
) -> None:
    """Check a plan, the devices, the timing and the disk."""
    from cellsense_api.cli import acquisition

    acquisition.check_plan(plan, out, dry_run)


@app.command("run")
def run_plan(plan: PlanArgument, out: NewRunOption) -> None:
    """Acquire the frames of a plan, and analyse them as they arrive."""
    from cellsense_api.cli import acquisition

    acquisition.run_plan(plan, out)


@app.command("resume")
def resume_run(run: RunArgument) -> None:
    """Resume a run after any stop."""
    from cellsense_api.cli import acquisition

    acquisition.resume_run(run)


@app.command("analyze")
def analyze_inputs(
    context: typer.Context,
    inputs: Annotated[list[Path], Argument(help="Videos, directories, track tables or one run.")],
    out: NewRunOption,
    pixel_size_um: Annotated[float | None, Option(help="If the file states none.")] = None,
    interval_s: Annotated[float | None, Option(help="If the file states none.")] = None,
    cell_diameter_um: Annotated[float | None, Option(help="Estimated if not given.")] = None,
    model: Annotated[Path | None, Option(help="A model from `cellsense train`.")] = None,
    plate: Annotated[Path | None, Option(help="A sheet with each well's condition.")] = None,
    control: Annotated[list[Path] | None, Option(help="An earlier run to compare with.")] = None,
    dosed_at_s: Annotated[float | None, Option(help="When the treatment was added.")] = None,
    detector: Annotated[DetectorName | None, Option(help=f"Default: {DEFAULT_DETECTOR}.")] = None,
    linker: Annotated[LinkerName | None, Option(help=f"Default: {DEFAULT_LINKER}.")] = None,
    assay: Annotated[AssayName | None, Option(help="Also measure a wound.")] = None,
    masks: Annotated[list[Path] | None, Option(help="Your own label masks, per video.")] = None,
    channel: Annotated[str | None, Option(help="A name, or a number from 1.")] = None,
    z: Annotated[int | None, Option(help="The z plane, from 1.")] = None,
    time_axis: Annotated[str | None, Option(help="z or c, if time was saved as that.")] = None,
    columns: Annotated[str | None, Option(help="As in track_id=Cell,x=PosX,y=PosY.")] = None,
    scheduler: SchedulerOption = None,
) -> None:
    """Analyse videos or track tables, or reanalyse a run."""
    from cellsense_api.cli.console import print_warning, show_progress
    from cellsense_api.cli.summary import print_run_summary
    from cellsense_live.ingest.analyze import analyze_files

    options: dict[str, Any] = context.params | {"masks": masks or (), "controls": control or ()}
    del options["control"]
    warnings: list[str] = []
    with show_progress() as progress:
        analyze_files(**options, progress=progress, warn=warnings.append)
    print_run_summary(out)
    for warning in warnings:
        print_warning(warning)


@app.command("train")
def train_model(
    study: StudyArgument,
    out: Annotated[Path, Option(help="The model file to write.")],
    method: MethodOption = DEFAULT_METHOD,
    backbone: BackboneOption = DEFAULT_BACKBONE,
    scheduler: SchedulerOption = None,
) -> None:
    """Train a model on a study, and test it on held-out data."""
    from cellsense_api.cli import studies

    studies.train_model(study, out, method=method, backbone=backbone, scheduler=scheduler)


@app.command("evaluate")
def evaluate_method(
    study: StudyArgument,
    method: MethodOption = DEFAULT_METHOD,
    backbone: BackboneOption = DEFAULT_BACKBONE,
    paper_scheme: Annotated[
        Literal["cluster", "half"] | None, Option(help="Also hold out as the papers do.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the whole evaluation.")] = False,
    scheduler: SchedulerOption = None,
) -> None:
    """Measure accuracy with whole experiments held out."""
    from cellsense_api.cli import studies

    studies.evaluate_method(
        study,
        method=method,
        backbone=backbone,
        paper_scheme=paper_scheme,
        as_json=as_json,
        scheduler=scheduler,
    )


@app.command("export")
def export_results(
    source: Annotated[Path, Argument(help="A run directory or a study sheet.")],
    out: Annotated[Path, Option(help="A directory; no file in it is overwritten.")],
    format: Annotated[
        str, Option(help="csv, parquet, excel, trackmate, ctc, geff, labels or mp4.")
    ] = "csv",
) -> None:
    """Write the results of a run or a study for other programs."""
    from cellsense_api.cli import outputs

    outputs.export_results(source, out, format_name=format)


@app.command("report")
def create_report(
    source: Annotated[Path, Argument(help="A run directory or a study sheet.")],
    out: Annotated[Path, Option(help="The HTML file to write.")],
    method: MethodOption = DEFAULT_METHOD,
    title: Annotated[str | None, Option(help="Of a study. Default: the sheet's name.")] = None,
) -> None:
    """Write one self-contained page of figures and methods."""
    from cellsense_api.cli import outputs

    outputs.create_report(source, out, method=method, title=title)


def main() -> None:
    """Run the command line. An error that the user can fix exits with status 1 and no traceback."""
    # On Windows, redirected output has a code page that cannot encode every user-defined label.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        app()
    except CellSenseError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        path_prefix = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {path_prefix}{error.strerror or error}.")
