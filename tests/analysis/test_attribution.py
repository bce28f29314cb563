"""A model learns the colour of a spot that shows in one frame, and the pictures must find that spot."""

import dataclasses

import numpy as np
import pytest
import scipy.spatial

import pivit_jax
from pivit_jax.analysis.attribution import grad_cam, grad_cam_figure, joint_maps, joint_token_distances
from pivit_jax.data.preparation import Preparation
from pivit_jax.data.prepare import write_dataset
from pivit_jax.data.sample import Joints, Sample
from pivit_jax.data.video import encode_video
from pivit_jax.layouts import load_layout
from pivit_jax.ops.pixels import normalise_pixels
from tests import tiny

FRAMES, CELL, LAYOUT = 4, 16, load_layout("jhmdb")  # a cell of the clip becomes one patch of 8 pixels
COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}


def spot(label, place, grid=(2, 2), name=""):
    """Every joint is on the spot, at `place`: its frame, row and column."""
    frames = np.full((FRAMES, CELL * grid[0], CELL * grid[1], 3), 110, np.uint8)
    frame, top, left = place[0], CELL * place[1], CELL * place[2]
    frames[frame, top : top + CELL, left : left + CELL] = list(COLOURS.values())[label]
    positions = np.full((1, FRAMES, len(LAYOUT), 2), -100, np.float32)
    positions[0, frame] = left + CELL / 2, top + CELL / 2
    joints = Joints(positions, np.ones(positions.shape[:-1], bool))
    return Sample(name, label, frames=FRAMES, video=encode_video(frames, 30), joints2d=joints)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spots")
    samples = [spot(label, place, name=f"{label} {place}") for label, *place in np.ndindex(3, FRAMES, 2, 2)]
    about = {"name": "spots", "class_names": list(COLOURS), "layout": LAYOUT, "preparation": Preparation()}
    data = write_dataset(samples, folder / "data", splits={"train": [one.id for one in samples]}, **about)
    settings = {
        "sim3d.layers": (),
        "model.drop_path": 0.0,
        "model.width": 32,
        "data.train_split": "trainval",
        "video.frames": FRAMES,
        "video.train_zoom": (1, 1),
        "video.test_zoom": 1,
        "video.test_clips": 1,
        # Attention stays even, so the class is learnt through the last block's values, which Grad-CAM reads.
        "optimizer.rates": (("^backbone/(block0|.*(query|key|temporal|mlp))", 0.0),),
        "seed": 1,
        "epochs": 1,
        "data.repeats": 25,
        "optimizer.warmup_epochs": 0.1,
        "log_every": 50,
    }
    pivit_jax.train(tiny.config("pivit", settings), data.path, folder / "run")
    return pivit_jax.load(folder / "run")


@pytest.mark.parametrize(
    ("label", "place", "grid"), [(0, (2, 0, 2), (2, 3)), (1, (0, 1, 1), (2, 3)), (2, (3, 2, 0), (3, 2))]
)
def test_pictures_land_on_the_place_and_frame_of_a_clip_that_is_not_square(model, label, place, grid):
    clip = spot(label, place, grid)
    heat = grad_cam(model, clip, list(COLOURS)[label])
    assert heat.values.shape == (FRAMES, *grid)
    assert np.unravel_index(heat.values.argmax(), heat.values.shape) == place
    joints = joint_maps(model, clip).values.sum(-1)
    assert np.unravel_index(joints.argmax(), joints.shape) == place


def test_the_figure_tints_the_spot_for_the_predicted_class(model):
    axes = grad_cam_figure(model, [spot(1, (1, 1, 2), (2, 3))]).axes[0]
    assert axes.get_title("left").endswith("evidence for green")
    red, green, _ = axes.images[0].get_array()[8 + 4, 8 * (3 + 2) + 4]
    assert red > 80 and green < 120  # the hottest colour, over pure green


def test_another_class_finds_no_evidence_at_the_spot(model):
    assert grad_cam(model, spot(0, (1, 1, 2), (2, 3)), "green").values[1, 1, 2] == 0


def test_joint_token_distances_match_scipy(model):
    clip, places = spot(0, (1, 1, 3), (2, 5)), [(1, 1, 3), (0, 0, 0), (3, 1, 4)]
    for joint, (frame, row, column) in enumerate(places):
        clip.joints2d.positions[0, frame, joint] = CELL * (column + 0.5), CELL * (row + 0.5)
    video = normalise_pixels(grad_cam(model, clip).frames[None], **model.config.pixels)
    params = {"params": model.variables["params"]["backbone"]}
    activations = model.task.model.backbone.apply(params, video, capture=(0, 1)).activations
    expected = [
        scipy.spatial.distance.pdist([x[0][at] for at in places]).mean() for x in activations.values()
    ]
    without = dataclasses.replace(clip, joints2d=None)
    np.testing.assert_allclose(joint_token_distances(model, [clip, without]), expected, rtol=1e-4)
