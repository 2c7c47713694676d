from .core.errors import CellSenseError
from .detect.methods import detect_cells
from .ingest.analyze import analyze_files
from .phenomics.embedding import embed_cells
from .runs.run import open_run
from .track.table import link

__all__ = ["CellSenseError", "analyze_files", "detect_cells", "embed_cells", "link", "open_run"]
