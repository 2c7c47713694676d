from cellsense_live.detect.weight_files import get_weights_digest
from cellsense_live.runs.coverage import WITHHELD_REASON
from tests.runs import FakeAcquisition, analyse_with_unexplained_frames, render_video
from tests.serving import create_client, get_json


def test_a_withheld_position_has_a_reason_in_place_of_counts(tmp_path):
    FakeAcquisition(tmp_path / "dish", [render_video(2)] * 2).acquire_frames(2).finish()
    analyse_with_unexplained_frames(tmp_path / "dish", "A2", {0, 1})
    client = create_client(tmp_path)
    normal, withheld = get_json(client.get("runs/dish/positions"))["items"]
    assert (normal["cells"] > 0, normal["withheld"]) == (True, None)
    assert (withheld["cells"], withheld["prediction"]) == (None, None)
    assert withheld["withheld"] == withheld["reason"] == WITHHELD_REASON
    frames = get_json(client.get("runs/dish/frames?position=A2"))["items"]
    assert {(frame["cells"], frame["withheld"]) for frame in frames} == {(None, WITHHELD_REASON)}
    (alert,) = get_json(client.get("runs/dish/alerts"))["items"]
    assert (alert["kind"], alert["position"], alert["frame"]) == ("unexplained_texture", "A2", 1)
    assert get_json(client.get("runs/dish"))["detector_weights"] == get_weights_digest()
