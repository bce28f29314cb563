import dataclasses

import numpy as np
import pytest

from pivit_jax.data.actor_clips import ActorExamples, ActorSettings
from pivit_jax.data.sample import Joints, Sample
from pivit_jax.data.track_distortions import Distortions
from pivit_jax.data.tracks import TrackExamples, TrackSettings
from pivit_jax.data.video import encode_video
from pivit_jax.layouts import load_layout

LAYOUT = load_layout("nucla")
EVERYTHING = Distortions(True, (20, 180, 20), stretch=0.2, shift=1, bones=0.1, glitch=0.1, noise=0.1)


def sample_of(frames, seen=1.0, dimensions=3):
    rng = np.random.default_rng(frames)
    valid = rng.random((1, frames, 20)) < seen
    positions = rng.uniform(1, 5, (1, frames, 20, dimensions)).astype(np.float32) * valid[..., None]
    return Sample("clip", frames=frames, **{f"joints{dimensions}d": Joints(positions, valid)})


def examples(distortions=None, copies=1, **settings):
    return TrackExamples(TrackSettings(**settings), distortions or Distortions(), LAYOUT, copies)


def test_test_clips_are_centred_on_their_segments():
    assert TrackSettings(sampling="single", frames=4).times(40, None).tolist() == [[5, 15, 25, 35]]
    multi = TrackSettings(sampling="multi", frames=20, clips=4)
    assert multi.times(40, None)[:, [0, -1]].tolist() == [[0, 19], [5, 24], [15, 34], [20, 39]]
    assert multi.times(3, None).tolist() == [[0, 1] + [2] * 18] * 4


@pytest.mark.parametrize("sampling", ["single", "multi", "resize"])
@pytest.mark.parametrize("normalise", ["body", "frame_minmax"])
def test_any_length_and_any_gaps_give_finite_clips_of_one_shape(sampling, normalise):
    maker = examples(EVERYTHING, sampling=sampling, normalise=normalise, frames=8, clips=2, people=2)
    rng, shapes = np.random.default_rng(0), set()
    for frames, seen in [(1, 1), (2, 0.1), (7, 0.03), (50, 0.7), (5, 0)]:
        sample = sample_of(frames, seen)
        for example in (maker.training(sample, rng), maker.views(sample)):
            assert np.isfinite(example["skeleton"]).all()
            assert not example["skeleton"][~example["valid"]].any()
            shapes.add(example["skeleton"].shape)
        assert (np.diff(maker.settings.times(frames, rng)) >= 0).all()
    assert len(shapes) == 2
    assert {shape[1:] for shape in shapes} == {(2, 8, 20, 3)}


def test_body_units_remove_place_and_size():
    sample = sample_of(12, 0.8)
    moved = dataclasses.replace(
        sample, joints3d=Joints(7 * sample.joints3d.positions + 3, sample.joints3d.valid)
    )
    ours, theirs = (examples().views(one)["skeleton"] for one in (sample, moved))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_the_authors_scaling_spans_each_frame_and_leaves_missing_joints_zero():
    sample = sample_of(6, 0.7, dimensions=2)
    view = examples(source="joints2d", normalise="frame_minmax", sampling="single", frames=6).views(sample)
    frames = zip(view["skeleton"][0, 0], sample.joints2d.positions[0], sample.joints2d.valid[0], strict=True)
    for scaled, raw, seen in frames:
        np.testing.assert_allclose(
            scaled[seen], (raw[seen] - raw[seen].min(0)) / np.ptp(raw[seen], axis=0), atol=1e-6
        )
        assert not scaled[~seen].any()


def test_contrastive_views_are_different_affine_images_with_the_same_mask():
    affine = Distortions(rotation_degrees=(30, 180, 30), stretch=0.2, shift=1)
    maker = examples(affine, copies=2, sampling="single", frames=8)
    example = maker.training(sample_of(8, 0.8), np.random.default_rng(0))
    np.testing.assert_array_equal(*example["valid"])
    first, second = example["skeleton"][:, example["valid"][0]]
    fit, residual, *_ = np.linalg.lstsq(np.c_[first, np.ones(len(first))], second)
    assert residual.max() < 1e-8
    assert np.abs(fit[:3] - np.eye(3)).max() > 0.2


def test_a_mirrored_view_swaps_sides():
    plain, mirrored = examples(Distortions(mirror=True), sampling="single").views(sample_of(5))["skeleton"]
    left, right = LAYOUT.joints.index("left_hand"), LAYOUT.joints.index("right_hand")
    np.testing.assert_array_equal(mirrored[..., left, :], plain[..., right, :] * [-1, 1, 1])


def test_the_actor_crop_follows_the_joints_through_gaps():
    video, positions = np.zeros((3, 48, 96, 3), np.uint8), np.zeros((1, 3, 20, 2), np.float32)
    for frame, left in enumerate((0, 32, 64)):
        video[frame, 16:48, left : left + 16] = 255
        positions[0, frame] = np.linspace((left + 2, 18), (left + 14, 46), 20)
    valid = np.broadcast_to(np.array([True, False, True])[:, None], (1, 3, 20))
    sample = Sample("clip", frames=3, video=encode_video(video, 30), joints2d=Joints(positions, valid))
    maker = ActorExamples(ActorSettings(frames=3, size=16), TrackSettings(sampling="single", frames=3))
    views = maker.views(sample)
    assert views["actor"].shape == views["video"].shape == (1, 3, 16, 16, 3)
    assert views["actor"].min() > 200
    assert views["video"].mean() < 100
    assert maker.views(dataclasses.replace(sample, joints2d=None))["actor"].mean() < 100


def test_a_virtual_camera_turns_and_projects_as_a_pinhole_does():
    sample, shape = sample_of(6), {"sampling": "single", "frames": 6}
    plain = examples(**shape).views(sample)["skeleton"]
    x, y, z = np.moveaxis(plain, -1, 0)
    turned = examples(**shape, turn_degrees=90).views(sample)["skeleton"]
    np.testing.assert_allclose(turned, np.stack([z, y, -x], -1), atol=1e-5)

    image = Joints((np.stack([z, -y], -1) / (10 - x[..., None]))[0], sample.joints3d.valid)
    expected = examples(**shape, source="joints2d").views(Sample("image", frames=6, joints2d=image))[
        "skeleton"
    ]
    projected = examples(**shape, source="projected", turn_degrees=90).views(sample)["skeleton"]
    np.testing.assert_allclose(projected, expected, atol=1e-4)
