from dataclasses import replace
from statistics import fmean

import numpy as np
import pytest
from designs import FCOS, NAS_FCOS, design
from hypothesis import given, settings
from hypothesis import strategies as st
from simulated import COSTS, Workers, quality, simulate

from nasfcos.search.finals import Finals
from nasfcos.search.findings import Findings
from nasfcos.search.journal import FinalsPlan, Record
from nasfcos.search.limits import Limits
from nasfcos.search.strategies import Guided
from nasfcos.settings.schema import SearchSettings
from nasfcos.space import PYRAMIDS
from nasfcos.space.graph import canonical
from nasfcos.space.known import LIGHT_HEADS, TOP_DOWN


@pytest.mark.parametrize("strategy, slots", [("guided", 1), ("guided", 3), ("reinforce", 1)])
def test_timing_does_not_change_what_is_sampled_or_stopped(tmp_path, strategy, slots):
    runs = [simulate(tmp_path / str(seed), 60, Workers(3, slots, seed), strategy=strategy, screen=4) for seed in (1, 2)]
    assert runs[0] == runs[1]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "trials.jsonl"
    return simulate(path, 30, Workers(3, seed=1), screen=4, round=4), path.read_bytes()


@settings(max_examples=12)
@given(st.floats(0, 1))
def test_any_prefix_of_a_journal_resumes_to_the_same_trials(whole, tmp_path_factory, share):
    (records, text), workers = whole, Workers(3, seed=2)
    (path := tmp_path_factory.mktemp("torn") / "trials.jsonl").write_bytes(prefix := text[: int(share * len(text))])
    assert simulate(path, 30, workers, screen=4, round=4) == records
    assert workers.trained == 30 - prefix.count(b"\n")


@pytest.mark.parametrize("kept", [7, 16, 17, 31, 32, 45])
def test_a_resumed_search_asks_again_only_since_the_last_restart(tmp_path, monkeypatch, kept):
    monkeypatch.setattr(Guided, "span", 16)
    records = simulate(path := tmp_path / "j", 50, Workers(3, seed=1), screen=4, round=4)
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:kept]))
    asks, ask = [], Guided.ask
    monkeypatch.setattr(Guided, "ask", lambda *args: asks.append(args) or ask(*args))
    assert simulate(path, 50, Workers(3, seed=2), screen=4, round=4) == records
    assert len(asks) <= 50 - max(kept - 12, 0) // 16 * 16  # up to 12 trials end out of order


def test_a_restarted_controller_begins_near_the_best_designs(tmp_path, monkeypatch):
    monkeypatch.setattr(Guided, "span", 100)
    qualities = [quality(record.architecture) for record in simulate(tmp_path / "j", 116, Workers(2), screen=8)]
    assert fmean(qualities[100:]) > fmean(qualities[4:20]) + 1


def test_the_guided_search_finds_more_with_less_than_its_controls(tmp_path):
    def best_and_steps(strategy, trials):
        records = simulate(tmp_path / strategy, trials, Workers(2), strategy=strategy)
        return max(quality(r.architecture) for r in records if r.status == "ok"), sum(r.steps for r in records)

    best, steps = best_and_steps("guided", 60)
    for control in ("reinforce", "random"):
        their_best, their_steps = best_and_steps(control, 120)
        assert best > their_best and steps < their_steps / 2


@pytest.mark.parametrize("seed", range(3))
def test_the_controller_itself_learns_from_screened_and_stopped_candidates(tmp_path, monkeypatch, seed):
    made = []
    monkeypatch.setattr("nasfcos.search.sampling.make_strategy", lambda *args: made.append(Guided(*args)) or made[0])
    records = simulate(tmp_path / "j", 160, Workers(2), seed, screen=8, survivors=0.2)
    assert sum(record.status == "stopped" for record in records) >= 20

    def qualities(source):
        samples = source.ask(np.random.default_rng(0), 200).tolist()
        return [quality(PYRAMIDS.with_choices(FCOS, choices)) for choices in samples]

    learned, prior = qualities(made[0].controller), qualities(made[0].prior)
    assert fmean(learned) > fmean(prior) + 2  # of 3 for the best design


def test_known_designs_come_first_and_no_equivalent_or_slow_one_is_trained(tmp_path):
    records = simulate(tmp_path / "j", 150, Workers(2), screen=4, lr=0.2, entropy=0, max_slowdown=1)
    assert records[0].architecture.fpn == TOP_DOWN
    assert len({canonical(record.architecture) for record in records}) == 150
    slowest = max(COSTS.estimate(design(record.architecture.fpn, LIGHT_HEADS[0])).latency for record in records)
    assert slowest <= COSTS.estimate(FCOS).latency


def test_the_schedule_keeps_64_workers_busy(tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", int)
    records = simulate(tmp_path / "j", 2400, workers := Workers(64), screen=1, round=32)
    assert sum(record.seconds for record in records) / 64 / workers.now > 0.94


OURS, SLOW = design(TOP_DOWN, LIGHT_HEADS[1]), design(TOP_DOWN, NAS_FCOS.head)


def judged(aps, planned=None, steps=300):
    names, field = {FCOS: "fcos", NAS_FCOS: "nas-fcos"}, FinalsPlan(steps, len(aps[FCOS]), planned or len(aps))
    trial = Record(0, "final", "", None, FCOS, "ok", steps, -1, {}, 1, 1, finals=field)
    records = [
        replace(
            trial,
            name=names.get(finalist, "design 1"),
            architecture=finalist,
            seed=seed,
            ap=ap,
            status="ok" if ap else "diverged",
        )
        for finalist, each in aps.items()
        for seed, ap in enumerate(each)
    ]
    limits = Limits(SearchSettings(max_slowdown=1), FCOS, COSTS)
    return Findings([Finals()], records, limits).summary()["verdict"]


@pytest.mark.parametrize(
    "aps, outcome, winner",
    [
        ({OURS: (0.30, 0.31), FCOS: (0.20, 0.21), NAS_FCOS: (0.2, 0.2)}, "better", "design 1"),
        ({OURS: (0.25, 0.18), FCOS: (0.20, 0.21), NAS_FCOS: (0.1, 0.1)}, "unproven", "design 1"),
        ({OURS: (0.30,), FCOS: (0.20,), NAS_FCOS: (0.1,)}, "unproven", "design 1"),
        ({OURS: (0.30, 0.31), FCOS: (0.20, 0.21), NAS_FCOS: (0.4, 0.4)}, "limited", "design 1"),
        ({OURS: (0.30, 0.31), FCOS: (0.20, 0.21), NAS_FCOS: (None, None)}, "unproven", "design 1"),
        ({OURS: (0.20, 0.21), FCOS: (0.20, 0.21), NAS_FCOS: (0.1, 0.1)}, "baseline", "fcos"),
        ({SLOW: (0.90, 0.90), FCOS: (0.20, 0.21), NAS_FCOS: (0.4, 0.4)}, "baseline", "fcos"),
    ],
)
def test_the_verdict_says_what_the_finals_show(aps, outcome, winner):
    assert (judged(aps)["outcome"], judged(aps)["winner"]) == (outcome, winner)


def test_short_finals_prove_nothing():
    assert judged({OURS: (0.30, 0.31), FCOS: (0.20, 0.21), NAS_FCOS: (0.2, 0.2)}, steps=50)["outcome"] == "unproven"


def test_there_is_no_verdict_until_the_finals_are_complete():
    assert judged({FCOS: (0.2, 0.2), NAS_FCOS: (0.1, 0.1)}, planned=3) is None
    assert judged({FCOS: (0.2, 0.2), NAS_FCOS: (0.1, 0.1), OURS: (0.3,)}) is None


def test_equal_designs_are_seldom_called_better():
    rng, rivals = np.random.default_rng(0), [design(TOP_DOWN, head) for head in LIGHT_HEADS]
    verdicts = [judged({g: tuple(rng.normal(0.3, 0.01, 2)) for g in [FCOS, NAS_FCOS, *rivals]}) for _ in range(400)]
    gains = [v["gains"]["fcos"] for v in verdicts if v["winner"].startswith("design")]
    assert len(gains) > 200 and sum(gain["gain"] > gain["margin"] for gain in gains) / 400 < 0.05
