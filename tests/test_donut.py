import csv
import json
import math

import gymnasium
import matplotlib
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from helpers import assert_same, in_browser
from torch.nn import functional as F

import donut_world
from deepmdp.errors import UsageError
from deepmdp.objectives.presets import AGENTS
from donut_world import finite, measures, training, world
from donut_world.config import DonutConfig
from donut_world.experience import collect
from donut_world.networks import DeepMDP, Encoder


@pytest.mark.parametrize(
    ("point", "action", "end", "reward"),
    [
        (4.5j, 0, 1 + 4.5j, math.atan(1 / 4.5)),  # Full speed, clockwise.
        (3.25j, 8, -0.25 + 3.25j, -math.atan(0.25 / 3.25)),
        (5.5, 0, 6, 0),
        (-4.5 - 1e-9j, 4, -4.5 + 1j, math.atan(1 / 4.5)),  # Across the angle's cut.
        (3.0, 3, 3, 0),
    ],
)
def test_known_moves(point, action, end, reward):
    assert np.concatenate(world.move(np.array([point], complex), np.array([action]))) == pytest.approx([end, reward])


@pytest.mark.parametrize("noise", [0, 2])
def test_the_agent_never_leaves_the_ring(noise):
    rng = np.random.default_rng(0)
    points = world.start(rng, 500)
    for actions in rng.integers(16, size=(50, 500)):
        points, _ = world.move(points, actions, world.gusts(rng, noise, (500,)))
        assert (abs(abs(points) - 4.5) <= 1.5 + 1e-9).all()


def test_the_picture():
    (picture,) = world.render(world.pixel_of(np.array([4.4 + 0.1j]), np.array([2]), 4), 4)
    assert np.argwhere(picture == 1).tolist() == [[32 + 15, 27]]
    assert picture[16, 16:32].tolist() == [0] * 8 + [0.25] * 3 + [0.5] * 3 + [0.25] * 2
    assert np.count_nonzero(picture) == 4 * 602
    assert world.state_pixels(1).tolist() == np.flatnonzero(world.GROUND).tolist()


@pytest.mark.parametrize("options", [{}, {"tracks": 4, "noise": 0.5}])
def test_gymnasiums_checker_passes(options):
    env = gymnasium.make("DonutWorld-v0", **options).unwrapped
    check_env(env)
    with pytest.raises(ValueError, match="0 to 15"):
        env.step(16)


def test_the_sparse_encoder_equals_a_dense_layer_on_any_picture():
    encoder, pictures = Encoder(torch.full((32, 32), 0.5)), torch.full((3, 32, 32), 0.5)
    pictures[1, 3, 4], pictures[2] = 1, torch.rand(32, 32)
    change = 2 * pictures[:, None] - 1
    levels = [F.interpolate(change, size=32 // k, mode="bilinear", antialias=True) * k * k for k in (1, 2, 4, 8)]
    linear = torch.cat([level.flatten(1) for level in levels], 1) @ encoder.weight
    torch.testing.assert_close(encoder(pictures), linear / (1 + linear.square().sum(1, keepdim=True)).sqrt())


def test_the_learner_gets_nothing_from_the_order_of_the_pictures():
    config = DonutConfig(updates=10, batch_size=32)
    experience = collect(config)
    order = torch.randperm(len(experience.pictures))
    shuffled = experience._replace(
        pictures=experience.pictures[order], observations=order.argsort()[experience.observations]
    )
    results = []
    for given in (experience, shuffled):
        torch.manual_seed(1)
        results.append(training.train_deepmdp(given, config, stochastic=False, quiet=True))
    assert_same(*results)


def test_tabulating_the_model_keeps_its_mean():
    objective = DeepMDP(torch.zeros(32, 32), DonutConfig().objective(stochastic=False)).objective
    objective.models["transition"].layers[-1].weight.data *= 300  # Predictions all over the disc, up to its rim.
    model, points = finite.tabulate(objective)
    expected = objective.predict_next(torch.tensor(points).float(), torch.full((len(points),), 5)).detach()
    np.testing.assert_allclose((model.transitions @ points)[5::16], expected, atol=1e-4)
    np.testing.assert_allclose(model.transitions.sum(1), 1)


def test_geometry_of_a_known_latent():
    cells = np.array([[[0.0, 0], [1, 0], [3, 0]], [[0, 0.2], [1, 0.2], [3, 0.2]]])
    exact = np.array([[0, 1, 9], [1, 0, 4], [9, 4, 0]])
    assert measures.geometry(cells[:1], exact) == pytest.approx({"mean_distance": 2, "rank_correlation": 1})
    assert measures.geometry(cells, exact)["cross_track_ratio"] == pytest.approx(0.1)
    assert measures.geometry(0 * cells, exact)["rank_correlation"] is None


def test_a_stochastic_model_fits_a_noisy_world_better():
    config, energies = DonutConfig(updates=400, batch_size=128, noise=1.0), []
    experience, pictures = collect(config), torch.from_numpy(world.render(np.arange(1024), 1))
    for stochastic in (False, True):
        model = DeepMDP(torch.zeros(32, 32), config.objective(stochastic))
        model.load_state_dict(training.train_deepmdp(experience, config, stochastic, quiet=True)[400])
        view = measures.View.of(model.encoder, model.encoder.features(pictures), 1)
        energies.append(measures.transition_energy(view, model.objective, config))
    assert energies[1] < 0.7 * energies[0]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--tracks 2", "choose from 1, 4"),
        ("--references 16,16", "not on the ring"),
        ("--agent zp,curl", "shifted views"),
    ],
)
def test_mistakes(flags, cause, refused, tmp_path):
    assert cause in refused("donut", "--out", tmp_path / "donut", *flags.split())
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("agent", [name for name in AGENTS if name not in ("deepmdp", "curl")])
def test_every_preset_trains_on_the_two_dimensional_latent(agent):
    config = DonutConfig(updates=10, batch_size=16, agent=agent)
    snapshots = training.train_preset(config.presets()[agent], config, quiet=True)
    assert not torch.equal(snapshots[10]["encoder.weight"], snapshots[1]["encoder.weight"])


POINT_AT_A_CELL = """
const canvas = document.getElementById("autoencoder"), box = canvas.getBoundingClientRect();
const at = {clientX: box.left + box.width * 27.5 / 32, clientY: box.top + box.height * 20.5 / 32};
canvas.dispatchEvent(new PointerEvent("pointermove", at));
const read = id => [...document.getElementById(id).getContext("2d").getImageData(0, 0, 32, 32).data];
const seen = [document.getElementById("where").value, read("deepmdp"), read("bisimulation")];
document.getElementById("panels").dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowUp"}));
return [...seen, document.getElementById("where").value];
"""


def test_the_whole_command_and_its_page(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "SNAPSHOTS", 2)
    summary = donut_world.run(tmp_path, updates=600, quiet=True)
    ours, autoencoder = summary["models"]["deepmdp"], summary["models"]["autoencoder"]
    assert ours["rank_correlation"] > 0.7 > 0.4 > autoencoder["rank_correlation"]
    assert ours["value_error"] < 0.85
    assert 0.5 < ours["planning"]["planned_return"] <= ours["planning"]["optimal_return"]
    assert all(theorem["measured"] <= theorem["bound"] for theorem in ours["theorems"] if theorem["bound"])
    assert json.loads((tmp_path / "summary.json").read_text()) == summary

    monkeypatch.setattr(training, "train_deepmdp", pytest.fail)
    before = (tmp_path / "heatmaps.png").read_bytes()
    redrawn = donut_world.run(tmp_path, references="16,4", agent="reward", quiet=True)["models"]
    assert redrawn.pop("reward")["mean_distance"] > 0.1
    assert redrawn == summary["models"]
    assert (tmp_path / "heatmaps.png").read_bytes() != before
    with pytest.raises(UsageError, match=r"--seed 0 \(not 1\)"):
        donut_world.run(tmp_path, seed=1)

    rows = list(csv.DictReader((tmp_path / "latents.csv").read_text().splitlines()))
    assert (list(rows[0]), len(rows)) == (["model", "track", "row", "col", "z1", "z2"], 3 * 602)
    latents = {(int(r["row"]), int(r["col"])): complex(float(r["z1"]), float(r["z2"])) for r in rows[:602]}
    where, *drawn, after_key = in_browser(tmp_path / "index.html", POINT_AT_A_CELL)
    assert (where, after_key) == ("row 20, column 27", "row 19, column 27")
    exact = finite.finite_track(0).bisimulation()[list(latents).index((20, 27))]
    for pixels, distances in zip(drawn, (abs(np.array(list(latents.values())) - latents[20, 27]), exact), strict=True):
        expected = matplotlib.colormaps["magma_r"](distances / distances.max(), bytes=True)
        np.testing.assert_allclose(np.reshape(pixels, (32, 32, 4))[world.GROUND > 0], expected, atol=4)
