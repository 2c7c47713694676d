"""Readers for the metadata files that instruments save beside single-frame images."""

import re
from pathlib import Path

from cellsense_live.sources.wells import parse_well_prefix

_MAX_HEADER_CHARACTERS = 1 << 20


def read_metamorph_wells(path: Path) -> dict[str, str]:
    """Read the wells of the stage positions in a MetaMorph `.nd` file.

    Parameters
    ----------
    path : Path
        The file, which may be absent.

    Returns
    -------
    dict[str, str]
        The well of each site, such as `{"s1": "B2"}`. Empty unless every stage label starts with a
        well. `P1`, `P2` and `S1`, `S2` number positions, not wells.
    """
    labels = re.findall(r'^"Stage(\d+)",\s*"(.*)"', _read_header(path), re.MULTILINE)
    wells = {f"s{number}": parse_well_prefix(label) or "" for number, label in labels}
    rows = {well[:1] for well in wells.values()}
    return {} if "" in rows or rows in ({"P"}, {"S"}) else wells


def read_micro_manager_channels(path: Path) -> dict[str, str]:
    """Read the channel names in Micro-Manager's `metadata.txt`.

    Only the summary at its start is read: the file is large, and not valid JSON after an abort.

    Parameters
    ----------
    path : Path
        The file, which may be absent.

    Returns
    -------
    dict[str, str]
        The name of each channel label in the file names, such as `{"channel000": "Phase"}`.
    """
    match = re.search(r'"ChNames"\s*:\s*\[((?:\s*"[^"]*"\s*,?)*)\]', _read_header(path))
    names = re.findall(r'"([^"]*)"', match[1]) if match else []
    is_usable = len(set(names)) == len(names) and "\ufffd" not in "".join(names)
    return {f"channel{index:03}": name for index, name in enumerate(names) if is_usable}


def _read_header(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(_MAX_HEADER_CHARACTERS)
