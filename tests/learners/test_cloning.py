from dataclasses import replace
from itertools import compress

import autograd
import autograd.numpy as anp
import numpy as np
import pytest

from lab.evaluation.contamination import classify_exposure
from lab.evaluation.policies import ActorPolicy
from lab.formats.actor import Actor, read_actor
from lab.formats.demo import verify_demo
from lab.formats.model import write_model
from lab.formats.model_files import read_model_bytes
from lab.games.seen_levels import SeenLevels
from lab.learners.cloning.config import CloningSettings
from lab.learners.cloning.labels import compute_projection_cost, find_nearest_action, label_demo
from lab.learners.cloning.supervised import SupervisedTrainer, compute_cross_entropy
from lab.learners.dqn.imitation import label_decisions
from lab.learners.method import LearnerContext
from lab.learners.ppo.learner import Ppo
from lab.nn.distributions.categorical import encode_one_hot
from lab.nn.network import Network
from lab.training.checkpoints import resume_run, save_run
from lab.training.config import resolve_run_settings
from lab.training.evaluation_jobs import execute_request
from lab.training.trainer import Trainer
from tests.training_runs import train_to_end

CLASSIC_SETTINGS, FAST_SETTINGS = (
    resolve_run_settings({"recipe": "classic"}),
    resolve_run_settings({}),
)
RIGHT, JUMP, DASH = 2, 4, 8


def make_demo(game, opening_inputs, text="S.........G\n###########"):
    """Return a demo of the `opening_inputs` inputs, followed by holding right until the goal."""
    level = game.parse_level(text, "flat")
    playthrough = game.playthrough(level)
    for nibble in opening_inputs:
        playthrough.tick(nibble)
    while not playthrough.completed:
        playthrough.tick(RIGHT)
    return verify_demo(game, level, bytes(playthrough.inputs), {})


def get_imitated_actions(demo):
    labelled_demo, is_imitated = label_decisions(demo, bytes)
    return list(compress(labelled_demo.actions, is_imitated))


def test_nearest_action_breaks_ties_toward_lower_index(game):
    actions = [find_nearest_action(nibble, game.nibbles)[0] for nibble in range(16)]
    assert actions == [0, 1, 2, 1, 3, 4, 5, 4, 0, 1, 6, 6, 3, 4, 7, 7]
    assert find_nearest_action(DASH, game.nibbles) == (0, True)
    assert find_nearest_action(RIGHT, game.nibbles) == (2, False)


def test_label_pairs_with_observation_before_its_input(game, solved_demos):
    demo = solved_demos[1]
    labelled_demo, environment = label_demo(demo, CLASSIC_SETTINGS), game.environment(game.limits)
    observation = environment.reset(demo.level)
    for observed, action in zip(labelled_demo.observations, labelled_demo.actions, strict=True):
        assert observed == observation
        observation = environment.step(action)[0]
    assert environment.cleared


def test_short_tap_is_lost_by_hamming_and_preserved_by_intent(game):
    demo = make_demo(game, [RIGHT, RIGHT | JUMP, RIGHT, RIGHT])
    hamming, intent = label_demo(demo, CLASSIC_SETTINGS), label_demo(demo, FAST_SETTINGS)
    assert (hamming.actions[0], intent.actions[0]) == (2, 5)
    assert compute_projection_cost(hamming.projection_counts)["presses_between"] == 0.5
    assert compute_projection_cost(hamming.projection_counts)["presses_lost"] == 0.5
    assert compute_projection_cost(intent.projection_counts)["presses_lost"] == 0


def test_dash_without_direction_maps_to_dash_by_intent(game):
    demo = make_demo(game, [DASH] * 4)
    assert (
        label_demo(demo, CLASSIC_SETTINGS).actions[0],
        label_demo(demo, FAST_SETTINGS).actions[0],
    ) == (0, 6)
    assert label_demo(demo, CLASSIC_SETTINGS).projection_counts["changed"] == 1


def test_dqn_does_not_imitate_pause(game):
    demo = make_demo(game, [0] * 80)
    assert label_demo(demo, CLASSIC_SETTINGS).actions.count(0) == 20
    assert get_imitated_actions(demo).count(0) <= 1


def test_dqn_does_not_imitate_decisions_before_death(game):
    text = "^S........G\n###########"
    playthrough = game.playthrough(game.parse_level(text, ""))
    while not playthrough.deaths:
        playthrough.tick(1 if len(playthrough.inputs) > 0 else 0)
    assert len(playthrough.inputs) % 4
    demo = make_demo(game, playthrough.inputs, text)
    labelled_demo = label_demo(demo, CLASSIC_SETTINGS)
    respawn_index = labelled_demo.actions.index(2)
    assert labelled_demo.observations[respawn_index] == labelled_demo.observations[0]
    assert set(get_imitated_actions(demo)) == {2}


def test_cross_entropy_gradient_matches_autograd():
    rng = np.random.default_rng(0)
    logits, targets = rng.standard_normal((8, 20)), encode_one_hot(rng.integers(0, 8, 20), 8)

    def compute_loss(logits):
        return -anp.sum(targets * (logits - anp.log(anp.sum(anp.exp(logits), axis=0))))

    loss, gradient = compute_cross_entropy(logits, targets)
    assert loss == pytest.approx(compute_loss(logits))
    np.testing.assert_allclose(gradient, autograd.grad(compute_loss)(logits), atol=1e-12)


@pytest.mark.parametrize(("batch_size", "block_size"), [(7, 0), (7, 3), (1, 64), (100, 8)])
def test_epoch_uses_every_sample_once_in_new_order(
    game, observations, monkeypatch, batch_size, block_size
):
    settings = CloningSettings(
        clone_epochs=2, clone_updates=0, clone_batch=batch_size, block=block_size
    )
    network, indices = Network(settings.build_architecture(game.layout), [1]), []
    floats = network.encoder.encode(b"".join(observations[:50])).floats
    forward, inputs = network.forward, []

    def record_targets(logits, targets):
        indices.extend(targets[0].tolist())
        assert (inputs[-1].floats == floats[targets[0]]).all()
        return 0.0, np.zeros_like(logits)

    monkeypatch.setattr(network, "forward", lambda batch: inputs.append(batch) or forward(batch))
    monkeypatch.setattr("lab.learners.cloning.supervised.compute_cross_entropy", record_targets)
    targets, rng = np.arange(50)[None], np.random.default_rng(0)
    work_units = list(SupervisedTrainer(network, observations[:50], targets, settings, rng).train())
    assert max(unit.size for unit in work_units) <= min(batch_size, block_size or batch_size)
    assert sorted(indices[:50]) == sorted(indices[50:]) == list(range(50))
    assert indices[:50] != indices[50:]


def test_cloning_resumes_exactly_after_every_unit(game):
    overrides = {"decisions": 0, "clone_updates": 0, "clone_epochs": 2, "retrace_weight": 0}
    settings = resolve_run_settings(overrides | {"clone_batch": 10, "block": 4, "hidden": "8"})
    demos = [make_demo(game, []), make_demo(game, [DASH] * 4)]
    uninterrupted_run, run = Trainer(settings, demos), Trainer(settings, demos)
    while uninterrupted_run.stage == "cloning":
        uninterrupted_run.advance(1)
        run.advance(1)
        run = resume_run(save_run(run))[0]
    assert run.serialise_actor() == uninterrupted_run.serialise_actor()
    assert run.history.cloning == uninterrupted_run.history.cloning


def test_classic_runs_ten_epochs_within_frame_budget(solved_demos):
    settings = {"recipe": "classic", "decisions": 0, "hold_back": 0, "clone_samples": 200}
    run, sample_counts = Trainer(resolve_run_settings(settings), solved_demos), []
    while run.stage == "cloning":
        sample_counts.append(run.advance(64).update_samples)
    assert (sum(sample_counts), max(sample_counts), run.stage) == (2000, 64, "finished")
    assert run.history.cloning["losses"][-1] < run.history.cloning["losses"][0]


def fine_tune_clone(solved_demos, seed):
    """Clone the demos and train by PPO. Return the fraction of the clone's actions that remain."""
    settings = {"decisions": 46_000, "clone_updates": 1500, "districts": 0, "seed": seed}
    run = Trainer(resolve_run_settings(settings), solved_demos)
    while run.stage == "cloning":
        run.advance(10**6)
    summary = run.history.cloning
    assert summary["accuracy"] > 0.9 > summary["held_back_accuracy"] > 0
    clone = read_actor(run.serialise_actor())
    assert clone.seen_levels.fingerprints.keys() == {demo.level.digest for demo in solved_demos}
    if seed == 1:
        results = execute_request(run.pending[0])["report"]["results"]
        exposures = [(result["suite"], result["exposure"]) for result in results[1:3]]
        assert exposures == [("recorded", "seen"), ("held-out", "unseen")]

    run.advance(10**6)
    assert (read_actor(run.serialise_actor()).layers[1][0] == clone.layers[1][0]).all(), (
        "the actor must not change during the warm-up"
    )
    train_to_end(run)
    observations = b"".join(label_demo(solved_demos[0], FAST_SETTINGS).observations)
    clone_logits, tuned_logits = (
        ActorPolicy(actor).compute_logits(observations)
        for actor in (clone, read_actor(run.serialise_actor()))
    )
    assert not np.allclose(clone_logits, tuned_logits)
    return (clone_logits.argmax(0) == tuned_logits.argmax(0)).mean()


def test_ppo_preserves_majority_of_clone_actions(solved_demos):
    # One seed's agreement, on 57 observations, varies by about 0.1.
    assert np.mean([fine_tune_clone(solved_demos, seed) for seed in (1, 2, 3)]) > 0.7


def test_retraced_actions_follow_player_route(game):
    text = "\n".join(["." * 16] * 6 + ["S..............G", "#" * 16])
    demo = make_demo(game, [0] * 30 + [RIGHT] * 33 + [RIGHT | JUMP] * 21, text)
    environment, heights = game.environment(game.limits), []
    environment.reset(demo.level)
    *partial_results, actions = game.retrace(demo.level, demo.inputs)
    assert len(partial_results) > 5
    assert not any(partial_results)
    for action in actions:
        environment.step(action)
        heights.append(environment.state[1])
    assert (environment.cleared, environment.deaths) == (True, 0)
    assert heights[0] - min(heights) > 900, "the route must include the player's optional jump"

    def count_samples(**settings):
        overrides = {"decisions": 0, "clone_updates": 0, "clone_epochs": 1}
        run = Trainer(resolve_run_settings(overrides | settings), [demo])
        for _ in range(3):
            run.advance(64)
        run, _ = resume_run(save_run(run))  # The search is in progress.
        while run.stage == "cloning":
            run.advance(64)
        return run.history.cloning["samples"]

    assert count_samples() == count_samples(retrace_weight=0) + 6 * len(actions)


@pytest.mark.parametrize(
    ("demo_count", "progress", "scale"),
    [(0, 0.5, 0.1), (3, 0.375, 0.55), (3, 0.2, 1), (30, 0.9, 0.1)],
)
def test_learning_rate_scale_depends_on_initial_actor_progress(
    random_actor, monkeypatch, demo_count, progress, scale
):
    settings = resolve_run_settings(
        {"warm_up": 1, "anneal": False, "levels": 3, "horizon": 2, "fine_tune_rate": 0.1}
    )
    run = Trainer(settings)
    ppo = Ppo(LearnerContext(run.envs, settings, run.rng, random_actor(), [None] * demo_count))
    monkeypatch.setattr(run.envs.recent, "metrics", lambda: {"progress": progress})
    learning_rates = [ppo.advance(10**6).metrics["learning_rate"] for _ in range(2)]
    assert learning_rates == pytest.approx([settings.learning_rate, settings.learning_rate * scale])


@pytest.mark.parametrize(
    ("parent", "settings", "keeps_parent"),
    [("robust", {}, True), ("robust", {"keep_clone": True}, False), (None, {}, False)],
)
def test_clone_replaces_loaded_model_only_if_not_worse(game, parent, settings, keeps_parent):
    idle_actor = Actor(game, [(np.zeros((4, 443)), np.zeros(4)), (np.zeros((8, 4)), np.eye(8)[0])])
    parent_file = (
        read_model_bytes(parent)
        if parent
        else write_model(replace(idle_actor, seen_levels=SeenLevels()))
    )
    initial_actor = read_actor(parent_file)
    overrides = {"decisions": 0, "clone_updates": 200, "hold_back": 0, "validation_levels": 4}
    run = Trainer(
        resolve_run_settings(overrides | settings, initial_actor),
        [make_demo(game, [])],
        parent_file,
    )
    while run.stage == "cloning":
        run = resume_run(save_run(run))[0] if run.fraction_done == 1 else run
        run.advance(64)
    final_actor = read_actor(run.serialise_actor())
    assert np.array_equal(final_actor.layers[1][1], initial_actor.layers[1][1]) == keeps_parent
    assert (
        any("continues from the initial model" in event["text"] for event in run.history.events)
        == keeps_parent
    )
    if not parent:
        levels = [game.generate("validation", seed, 0.75, "rooftops") for seed in (3, 4)]
        assert [classify_exposure(final_actor, level) for level in levels] == ["seen", "unseen"]
