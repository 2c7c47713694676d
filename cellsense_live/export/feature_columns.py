"""The order and the descriptions of the columns of the exported feature table."""

import pandas as pd

_LEADING_COLUMNS = {
    "position": "The field of view",
    "well": "The well or dish, which is the replicate",
    "condition": "The treatment group",
    "compound": "The compound that was added",
    "dose": "Its dose, in dose_unit",
    "dose_unit": "The unit of dose",
    "track_id": "The cell, unique within its position",
    "speed_um_min": "Speed without localisation noise, in um/min",
    "persistence": "Mean cosine of the turn between steps, without noise: 1 is straight on",
    "straightness": "displacement_um over path_um",
    "motion_kind": "Confined, random or directed",
    "area_um2": "Mean area while alive, in um^2",
    "died_at_s": "Time of death since the start of the run, in s; empty if none was seen",
    "duration_s": "Time from the first to the last live observation, in s",
    "displacement_um": "Distance from the first to the last position, in um",
    "path_um": "Sum of the observed steps, in um",
    "raw_speed_um_min": "Mean speed from frame to frame, with localisation noise, in um/min",
    "first_frame": "The first frame that shows the cell",
    "last_frame": "The last frame that shows it alive",
    "sightings": "The number of frames that show it alive",
    "cluster_id": "Its cluster, if it is in one",
    "quality": "From 0 to 1: high for a long track without gaps or jumps",
    "motionless": "Whether it moved no more than the noise in its last hour",
    "mss_slope": "Slope of the moment scaling spectrum: 0.5 for a random walk, 1 for a line",
}
_OTHER_COLUMNS = {
    "cms_cluster_distance": "Distance from the track's centre to its cluster's, in um",
    "cms_diffusion": "Diffusion coefficient from the displacement moments",
    "cms_directness": "Displacement over path length",
    "cms_migration_speed": "Displacement over duration, in um/min",
    "log_speed": "Natural log of speed_um_min, linearised about the position's mean",
    "neighbour_alignment": "Mean cosine between its heading and its nearest neighbour's",
    "neighbour_approach": "Mean cosine between its heading and the direction to that neighbour",
    "simulated": "Whether the cells are simulated",
}
# Columns `cms_<series>_<statistic>`.
_SERIES = {
    "cms_speed": "the speed of its steps",
    "cms_curvature": "the curvature of its path",
    "cms_angular_speed": "speed times curvature",
    "cms_heading": "the direction of its steps, in radians",
    "cms_radius": "the distance from the centre of its path",
}
# Columns `<name>_<scale>`, where the scale is short, medium or long.
_SCALED_FEATURES = {
    "log_speed": "Mean natural log of the speed in um/min",
    "turn_cosine": "Mean cosine of the turn",
    "turn_axiality": "Mean cosine of twice the turn: 1 for motion along one axis",
    "speed_change": "Mean difference of consecutive speeds, over their sum",
    "speed_decay": "Change in log speed from the next shorter time scale",
}


def order_feature_columns(features: pd.DataFrame) -> pd.DataFrame:
    """Return `features` with the columns that people read first, and the models' inputs last."""
    leading = [name for name in _LEADING_COLUMNS if name in features]
    return features[leading + [name for name in features if name not in leading]]


def describe_feature_columns(features: pd.DataFrame) -> pd.DataFrame:
    """Return the `column` and `description` of each column of `features`, if it has rows."""
    names = list(features.columns) if len(features) else []
    return pd.DataFrame({"column": names, "description": [_describe_column(n) for n in names]})


def _describe_column(name: str) -> str:
    if description := _LEADING_COLUMNS.get(name) or _OTHER_COLUMNS.get(name):
        return description
    stem, _, suffix = name.rpartition("_")
    if stem in _SERIES:
        return f"{'SD' if suffix == 'sd' else suffix.capitalize()} of {_SERIES[stem]}"
    if stem in _SCALED_FEATURES:
        return f"{_SCALED_FEATURES[stem]}, at the {suffix} time scale"
    return ""
