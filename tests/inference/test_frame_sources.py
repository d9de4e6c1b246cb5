import numpy as np

from mmskel.inference.frame_sources import assign_track_rows, resample_frames


def test_frames_are_resampled_and_tracks_keep_their_rows():
    assert list(resample_frames([(0, "a"), (0.01, "b"), (0.1, "c"), (0.4, "d")], 10)) == list("acddd")
    one, two, three = (np.full((2, 3), value) for value in (1, 2, 3))
    frames = list(assign_track_rows([{7: one, 9: two}, {9: two}, {4: three, 9: two}, {}]))
    assert [scene[:, 0, 0].tolist() for scene in frames[:3]] == [[1, 2], [0, 2], [3, 2]]
    assert frames[3] is None
