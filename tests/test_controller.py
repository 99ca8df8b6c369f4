import json
from functools import partial

import numpy as np
import pytest
import torch
from designs import FCOS
from scipy.stats import kendalltau

from nasfcos.controller import make_controller
from nasfcos.controller.predictor import Predictor, normal_scores
from nasfcos.controller.prior import make_prior
from nasfcos.settings.schema import SearchSettings
from nasfcos.space import PYRAMIDS, parse_genotype

COUNTS = [3, 6, 4, 6, 5, 6, 6, 6, 3, 6, 4, 6, 5, 6, 6, 6]


def uniform(counts):
    return make_prior([[True] * count for count in counts])


def matched(choices):
    """No choice is good in itself: each second one must follow from the one before. One in 1.7 million is best."""
    return sum(second == (first + 1) % 6 for first, second in zip(choices[::2], choices[1::2]))


def trials_to_optimum(strategy, seed, limit):
    controller, rng = (
        make_controller(uniform(COUNTS), SearchSettings(strategy=strategy), seed),
        np.random.default_rng(seed),
    )
    for done in range(8, limit + 1, 8):
        asked = controller.ask(rng, 8).tolist()
        if max(map(matched, asked)) == len(COUNTS) // 2:
            return done
        controller.tell(asked, [matched(choices) for choices in asked])
    return None


@pytest.mark.parametrize("seed", range(3))
def test_it_solves_dependent_decisions_long_before_random_search(seed):
    assert trials_to_optimum("reinforce", seed, limit=1000)
    assert not trials_to_optimum("random", seed, limit=20_000)


def test_a_choice_depends_on_those_before_it():
    controller = make_controller(uniform([2, 3, 2]), SearchSettings(), 0)
    every = [[a, b, c] for a in range(2) for b in range(3) for c in range(2)]
    for _ in range(40):
        controller.tell(every, [float(a == c) for a, _, c in every])
    last = controller.policy.log_probabilities(torch.tensor([[0, 1, 0], [1, 1, 0]]))[:, 2].exp()
    assert last[0, 0] > 0.9 and last[1, 1] > 0.9


def test_it_leaves_the_cores_to_the_workers_and_the_threads_as_they_were(request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    controller, used = make_controller(uniform([2, 3]), SearchSettings(), 0), set()
    controller.policy.register_forward_hook(lambda *_: used.add(torch.get_num_threads()))
    controller.tell(controller.ask(np.random.default_rng(0), 2).tolist(), [0.0, 1.0])
    assert (used, torch.get_num_threads()) == ({1}, 2)


@pytest.mark.parametrize("strategy", ["reinforce", "random"])
def test_it_starts_uniform_over_the_possible_options(strategy):
    controller, rng = make_controller(uniform([2, 5]), SearchSettings(strategy=strategy), 0), np.random.default_rng(0)
    first, second = controller.ask(rng, 1000).T
    assert np.bincount(first) / 1000 == pytest.approx([0.5] * 2, abs=0.05)
    assert np.bincount(second) / 1000 == pytest.approx([0.2] * 5, abs=0.05)


def test_a_failed_trial_counts_as_its_rounds_worst():
    def taught(rewards):
        controller = make_controller(uniform([3]), SearchSettings(), 0)
        controller.tell([[0], [1], [2]], rewards)
        return controller.policy.biases

    assert torch.equal(taught([-1.0, None, -2.0]), taught([-1.0, -2.0, -2.0]))
    assert not taught([None] * 3).any()


def test_a_prior_leans_towards_its_examples_and_keeps_to_what_is_allowed():
    prior = make_prior([[True, True, False], [True] * 4], [[0, 3], [2, 3]])
    first, second = make_controller(prior, SearchSettings(), 0).ask(np.random.default_rng(0), 2000).T
    assert set(first) == {0, 1} and (first == 0).mean() > 0.7
    assert np.bincount(second) / 2000 == pytest.approx([0.075] * 3 + [0.775], abs=0.03)


def test_the_predictor_ranks_unseen_real_pyramids(shared):
    trials = map(json.loads, (shared / "trials" / "traffic_gpu.jsonl").read_text().splitlines())
    trials = [trial for trial in trials if (trial["group"], trial["seed"]) == ("random", 0)]
    features = np.stack([PYRAMIDS.structure(parse_genotype(trial, FCOS)) for trial in trials])
    rewards = np.array([-sum(trial["loss"]["300"]) for trial in trials])
    predicted = Predictor(features[:50], normal_scores(rewards[:50]))(features[50:])
    assert kendalltau(predicted, rewards[50:])[0] > 0.35
