import cv2
import numpy as np
import pandas as pd
import pytest

from cellsense_live.runs.run import open_run
from tests.serving import FRAME_COUNT, get_error_detail, get_json


def decode_jpeg(response):
    assert response.headers["content-type"] == "image/jpeg"
    return cv2.imdecode(np.frombuffer(response.content, np.uint8), cv2.IMREAD_GRAYSCALE)


def is_correlated(decoded, image):
    return np.corrcoef(decoded.ravel(), image.ravel())[0, 1] > 0.95


@pytest.mark.parametrize(("kind", "table"), [("track", "predictions"), ("cluster", "clusters")])
def test_lists_match_exported_tables(data_directory, client, kind, table):
    items = get_json(client.get(f"runs/dish/{kind}s"))["items"]
    expected = getattr(open_run(data_directory / "dish"), table)
    assert [(item["position"], item[f"{kind}_id"]) for item in items] == list(
        zip(expected["position"], expected[f"{kind}_id"], strict=True)
    )
    assert any(item["prediction"] for item in items)
    for item, row in zip(items, expected.to_dict("records"), strict=True):
        assert item["simulated"]
        if prediction := item["prediction"]:
            assert prediction["label"] == row["label"]
            assert prediction["probabilities"]["drug"] == pytest.approx(row["p_drug"])
            assert "simulated cells" in prediction["validation"]["summary"]
        else:
            assert item["reason"] == row["reason"]


@pytest.mark.parametrize("kind", ["tracks", "clusters", "frames"])
def test_pages_concatenate_across_positions(client, kind):
    full_page = get_json(client.get(f"runs/table/{kind}"))
    joined_items, offset, limit = [], 0, full_page["total"] // 3 + 1
    while offset is not None:
        page = get_json(client.get(f"runs/table/{kind}", params={"offset": offset, "limit": limit}))
        joined_items, offset = joined_items + page["items"], page["next_offset"]
    assert joined_items == full_page["items"]
    assert len(joined_items) == full_page["total"] > 3
    position_items = get_json(client.get(f"runs/table/{kind}?position=A3"))["items"]
    assert position_items == [item for item in joined_items if item["position"] == "A3"]


def test_missing_prediction_has_reason(client):
    for path, reason in (("table/tracks", "no model"), ("dish/tracks?frame=5", "Too early")):
        items = get_json(client.get(f"runs/{path}"))["items"]
        assert {(item["prediction"], reason in item["reason"]) for item in items} == {(None, True)}
    assert "A1, A2" in get_error_detail(client.get("runs/dish/tracks?position=Z9"), 404)


def test_overlay_and_track_coordinates_match_observations(data_directory, client):
    run, last_frame = open_run(data_directory / "dish"), FRAME_COUNT - 1
    spots = run.spots("A2", last_frame, last_frame)
    overlay = get_json(
        client.get(f"runs/dish/frames/{last_frame}/overlay?position=A2&kinds=true&tail=4")
    )
    cells = overlay["cells"]
    assert cells["track_id"] == spots["track_id"].tolist()
    path_ends_px = [path[-2:] for path in cells["path_px"]]
    np.testing.assert_allclose(path_ends_px, spots[["x_px", "y_px"]], atol=0.06)
    assert max(map(len, cells["path_px"])) == 2 * 5
    labels = run.predictions.query("position == 'A2'").set_index("track_id")["label"]
    assert cells["label"] == [
        None if pd.isna(labels[track_id]) else labels[track_id] for track_id in cells["track_id"]
    ]

    track = get_json(client.get(f"runs/dish/tracks/{cells['track_id'][0]}?position=A2"))
    assert [track["points"][axis][-1] for axis in ("x_px", "y_px")] == pytest.approx(
        path_ends_px[0], 0.01
    )
    assert track["motion_kind"] == cells["motion_kind"][0]
    recent_steps_um = np.diff([track["points"][axis][-21:] for axis in ("x_um", "y_um")])
    assert 0 < cells["speed_um_min"][0] <= cells["raw_speed_um_min"][0]
    assert cells["raw_speed_um_min"][0] == pytest.approx(
        np.hypot(*recent_steps_um).mean() / 5, abs=1e-3
    )


def test_jpeg_endpoints_render_stored_frame(data_directory, client):
    image, frame_path = open_run(data_directory / "dish").image("A2", 3), "runs/dish/frames/3"
    assert is_correlated(decode_jpeg(client.get(f"{frame_path}/image?position=A2")), image)
    assert is_correlated(decode_jpeg(client.get(f"{frame_path}/tiles/0/0/0?position=A2")), image)
    assert decode_jpeg(client.get(f"{frame_path}/image?size_px=56")).shape == (48, 56)
    corner_crop = decode_jpeg(
        client.get(f"{frame_path}/crop?position=A2&x_px=10&y_px=180&side_px=64")
    )
    assert is_correlated(corner_crop[:44, 22:], image[148:, :42])
    assert corner_crop[50:, :16].max() < 5
    assert decode_jpeg(client.get(f"{frame_path}/crop?x_px=-900&y_px=9000")).max() < 5


def test_missing_or_damaged_frame_returns_404(data_directory, client):
    (data_directory / "dish" / "A1.ome.zarr" / "1" / "c.2.0.0").write_bytes(b"truncated")
    assert "damaged" in get_error_detail(client.get("runs/dish/frames/2/image"), 404)
    assert "no image" in get_error_detail(client.get("runs/dish/frames/99/image"), 404)
    assert "no tile" in get_error_detail(client.get("runs/dish/frames/1/tiles/0/0/5"), 404)
    assert get_json(client.get("runs/dish/frames/99/overlay"))["status"] == "no frame"


def test_curves_end_at_latest_comparison_and_prediction(data_directory, client):
    effect = next(
        effect
        for effect in open_run(data_directory / "table").comparison.effects
        if effect.measure == "speed"
    )
    control, drug = get_json(client.get("runs/table/curves"))["conditions"]
    assert control["value"][-1] == pytest.approx(effect.control_value)
    assert (drug["low"][-1], drug["high"][-1]) == effect.interval
    history = get_json(client.get("runs/dish/predictions?position=A2"))["probabilities"]["drug"]
    well = get_json(client.get("runs/dish/positions"))["items"][1]
    assert (history[0], history[-1]) == (None, well["prediction"]["probabilities"]["drug"])


def test_track_has_the_prediction_that_was_known_at_a_frame(client):
    tracks = get_json(client.get("runs/dish/tracks?position=A2"))["items"]
    track = next(track for track in tracks if track["prediction"] and track["first_frame"] == 0)
    path = f"runs/dish/tracks/{track['track_id']}?position=A2"
    assert get_json(client.get(path))["prediction"] == track["prediction"]
    for frame in (0, 5):
        assert get_json(client.get(f"{path}&frame={frame}"))["prediction"] is None
