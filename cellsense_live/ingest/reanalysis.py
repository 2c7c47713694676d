"""Preparation of an existing run for reanalysis, in place or as a copy."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from cellsense_live.core.errors import CellSenseError
from cellsense_live.ingest.options import AnalysisOptions, get_relative_run_path
from cellsense_live.store.annotations import ANNOTATIONS_FILE
from cellsense_live.store.database import open_reader
from cellsense_live.store.journal import JOURNAL_FILE, JournalReader, copy_journal
from cellsense_live.store.manifest import (
    MANIFEST_FILE,
    Manifest,
    create_run_directory,
    read_manifest,
    replace_manifest,
)
from cellsense_live.store.results import RESULTS_FILE, ResultsReader


def reopen_run(source: Path, output_directory: Path, options: AnalysisOptions) -> None:
    """Apply new options to a run or to a copy of it. Frames and annotations are unchanged.

    Parameters
    ----------
    source : Path
        The existing run directory.
    output_directory : Path
        `source` itself, or a new directory for the copy.
    options : AnalysisOptions
        The settings to change. Calibration and input options cannot be changed.

    Raises
    ------
    CellSenseError
        If the run is being written, or the options or `output_directory` are invalid.
    """
    manifest = read_manifest(source)
    _check_input_options_unchanged(source, manifest, options)
    if JournalReader(source).read_state().active or ResultsReader(source).has_writer():
        raise CellSenseError(f"{source} is being recorded or analysed. Let that finish first.")
    controls = tuple(
        get_relative_run_path(output_directory, source / control) for control in manifest.controls
    )
    updated_manifest = options.apply_to_manifest(
        manifest.model_copy(update={"controls": controls}), output_directory
    )
    if output_directory.resolve() == source.resolve():
        replace_manifest(output_directory, updated_manifest)
    elif output_directory.resolve().is_relative_to(source.resolve()):
        raise CellSenseError(
            f"{output_directory} is inside the run {source}. Choose a directory outside it."
        )
    else:
        create_run_directory(output_directory, updated_manifest)
        _copy_run(source, output_directory)
    options.install_model(output_directory)


def _check_input_options_unchanged(
    source: Path, manifest: Manifest, options: AnalysisOptions
) -> None:
    changed_options = [
        name
        for name in ("pixel_size_um", "interval_s")
        if getattr(options, name) not in (None, getattr(manifest, name))
    ] + [
        name for name in ("masks", "channel", "z", "time_axis", "columns") if getattr(options, name)
    ]
    if changed_options:
        raise CellSenseError(
            f"{source} is a run, with {manifest.pixel_size_um:g} µm/pixel and an interval of "
            f"{manifest.interval_s:g} s, and --{changed_options[0].replace('_', '-')} cannot "
            "change it. Analyse its .ome.zarr directories or its original files instead."
        )


def _copy_run(source: Path, output_directory: Path) -> None:
    separately_copied = (MANIFEST_FILE, JOURNAL_FILE, ANNOTATIONS_FILE, RESULTS_FILE)
    ignored = shutil.ignore_patterns(
        *(f"{name}*" for name in separately_copied), "*.lock", "*.lock.ask"
    )
    shutil.copytree(
        source, output_directory, ignore=ignored, copy_function=_link_or_copy, dirs_exist_ok=True
    )
    copy_journal(source, output_directory)
    if original := open_reader(source / ANNOTATIONS_FILE):
        with (
            closing(original),
            closing(sqlite3.connect(output_directory / ANNOTATIONS_FILE)) as copy,
        ):
            original.backup(copy)


def _link_or_copy(source: str, target: str) -> None:
    """Hard-link frame shards, which are immutable, to save space. Copy all other files."""
    if Path(source).name.startswith("c."):
        with suppress(OSError):
            os.link(source, target)
            return
    shutil.copyfile(source, target)
