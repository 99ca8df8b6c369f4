import ipaddress
import json
import random
import shutil
from contextlib import suppress

import psutil
import pytest
import torch
from commands import call, journal, nasfcos, refusal, spawn, wait_until

from nasfcos.proxy import trial
from nasfcos.proxy.jobs import Job, Outcome
from nasfcos.proxy.worker import Worker
from nasfcos.search.capacity import Capacity, fit_workers
from nasfcos.search.journal import Journal
from nasfcos.search.pool import Pool
from nasfcos.search.quota import TrialQuota
from nasfcos.search.stage import StageSearch
from nasfcos.settings.layers import build_settings, read_layer
from nasfcos.settings.run import Run
from nasfcos.space import FCOS, NAS_FCOS, read_genotype
from nasfcos.workflow.searching import search

SEARCH = "search", "--workers", 1, "--trials", 15


@pytest.fixture(scope="module")
def finished(cached_run, tmp_path_factory):
    folder = shutil.copytree(cached_run, tmp_path_factory.mktemp("finished") / "run")
    nasfcos(*SEARCH, "--run", folder)
    return folder


@pytest.fixture
def searched(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "searched")


def test_a_search_samples_both_stages_beside_the_baselines(searched):
    lines = journal(searched)
    assert [line["trial"] for line in lines] == list(range(19))
    baselines = ["fcos", "nas-fcos"]
    assert [line["name"] for line in lines] == baselines + [None] * 12 + baselines + [None] * 3
    assert all(line["reward"] == pytest.approx(-sum(line["losses"].values())) for line in lines)
    pyramid, head = (max((t for t in lines if t["stage"] == s), key=lambda t: t["reward"]) for s in ("fpn", "head"))
    genotype, carried = read_genotype(searched / "genotype.json")
    assert genotype.to_json() == head["genotype"] and head["genotype"]["fpn"] == pyramid["genotype"]["fpn"]
    assert carried["backbone.name"] == "resnet18.a1_in1k"


def test_a_finished_search_only_shows_its_leaderboard(searched):
    before = journal(searched)
    status, out, _ = call(*SEARCH, "--run", searched)
    assert status == 0 and out.count(" nas-fcos ") == 2 and journal(searched) == before


@pytest.mark.parametrize("share", [0.03, 0.5, 0.9])
def test_a_torn_journal_resumes_to_the_same_trials(searched, share):
    whole, text = journal(searched), (searched / "trials.jsonl").read_bytes()
    (searched / "trials.jsonl").write_bytes(text[: int(len(text) * share)])
    nasfcos(*SEARCH, "--run", searched)
    assert journal(searched) == whole


def test_more_trials_extend_a_search(searched):
    before = journal(searched)
    nasfcos(*SEARCH, "--run", searched, "--trials", 20)
    after = journal(searched)
    assert after[: len(before)] == before and sum(line["sample"] is not None for line in after) == 20


def test_a_spent_budget_samples_nothing_more(searched):
    before = journal(searched)
    nasfcos("search", "--workers", 1, "--run", searched, "--budget", "0.1s")
    assert journal(searched) == before


def test_a_stages_budget_is_its_own(searched):
    lines = [json.loads(line) for line in (searched / "trials.jsonl").read_text().splitlines()]
    pyramids = [line | {"clock": 1000 + line["clock"]} for line in lines if line["stage"] == "fpn"]
    (searched / "trials.jsonl").write_text("".join(json.dumps(line) + "\n" for line in pyramids))
    result = search(Run(searched), {}, budget=4, stages=["head"], workers=1)
    assert result["trials"] > len(pyramids) + 2 and result["seconds"] > 1000


def test_one_stage_alone(run):
    nasfcos("search", "--workers", 1, "--run", run, "--stage", "head", "--trials", 2)
    assert [(line["stage"], line["genotype"]["fpn"]) for line in journal(run)] == [("head", "fcos")] * 4


def test_other_ranks_can_be_exported(searched, tmp_path):
    first, second = (nasfcos("genotype", "--run", searched, "--rank", k, "-o", tmp_path / f"{k}.json") for k in (1, 2))
    assert first["reward"] > second["reward"]
    assert (tmp_path / "1.json").read_text() == (searched / "genotype.json").read_text()
    assert read_genotype(tmp_path / "2.json")[0].to_json() == second["genotype"]
    assert "ranks 1 to 5" in refusal("genotype", "--run", searched, "--rank", 99, "-o", tmp_path / "x.json")


@pytest.mark.parametrize("command", [SEARCH, ["cache"]])
@pytest.mark.parametrize("change", ["proxy.steps=4", "cache.size=96", "seed=1"])
def test_settings_that_change_rewards_are_refused(searched, command, change):
    stored = (searched / "settings.yaml").read_text()
    assert f"ran with {change.split('=')[0]}=" in refusal(*command, "--run", searched, change)
    assert (searched / "settings.yaml").read_text() == stored


def test_a_second_writer_is_refused(run):
    with Run(run).locked():
        assert "Another command" in refusal(*SEARCH, "--run", run)


@pytest.mark.parametrize("stage", ["fpn", "head"])
def test_score_repeats_the_searchs_trials_afresh(searched, tmp_path, stage):
    before = journal(searched)
    trials = {f"[b]{line['trial']}": line for line in before if line["stage"] == stage and line["name"]}
    (tmp_path / "g.json").write_text(json.dumps({name: line["genotype"] for name, line in trials.items()}))
    command = "score", "--run", searched, "--stage", stage, "--genotypes", tmp_path / "g.json", "--workers", 1
    result = nasfcos(*command)
    assert [result[key] for key in ("steps", "batch", "size", "val_images")] == [3, 4, 64, 8]
    assert {t["name"]: t["reward"] for t in result["trials"]} == {name: t["reward"] for name, t in trials.items()}
    assert all(name in call(*command)[1] for name in list(trials)[:1])
    assert journal(searched) == before


def test_divergence_is_recorded(run):
    assert "Every trial diverged" in refusal("search", "--run", run, "--workers", 1, "--trials", 1, "proxy.lr=1e30")
    assert {(line["status"], line["reward"]) for line in journal(run)} == {("diverged", None)}


def worker(run):
    return Worker(
        Run(run), build_settings(read_layer(run / "settings.yaml"), {"device": "cpu"}), torch.get_num_threads()
    )


def test_interleaved_trials_score_as_they_do_alone(run):
    jobs = [Job("fpn", FCOS), Job("fpn", NAS_FCOS)]
    assert [o.reward for o in worker(run).score(jobs)] == [worker(run).score([job])[0].reward for job in jobs]


def test_only_the_candidate_that_runs_out_of_memory_fails(run, monkeypatch):
    build = trial.build_learner
    monkeypatch.setattr(
        trial, "build_learner", lambda job, *a: build(job, *a) if job.genotype == FCOS else torch.empty(2**50)
    )
    assert [o.status for o in worker(run).score([Job("fpn", NAS_FCOS), Job("fpn", FCOS)])] == ["out_of_memory", "ok"]


class Shuffled:
    """Workers that finish in a random order, with a reward for skipping."""

    def __init__(self, seed):
        self.rng, self.running = random.Random(seed), []

    def start(self, worker, method, jobs):
        skips = [sum(block.ops.count("skip") for block in job.genotype.fpn) for job in jobs]
        self.running.append((worker, [Outcome("ok", 1, 1, {"loss": 14 - count}) for count in skips]))

    def finish(self):
        return self.running.pop(self.rng.randrange(len(self.running)))


@pytest.mark.parametrize("slots", [1, 3])
def test_timing_does_not_change_what_is_sampled_and_the_controller_learns(tmp_path, slots):
    for seed in (0, 1):
        (folder := tmp_path / str(seed)).mkdir()
        pool = Pool(Shuffled(seed), Capacity(3, 1, slots, gpu=False), 1)
        stage = StageSearch(
            "fpn", FCOS, TrialQuota(160), Journal(folder / "trials.jsonl"), pool, float, lambda *_: None
        )
        stage.run({}, build_settings())
    assert journal(tmp_path / "0") == journal(tmp_path / "1")
    rewards = [line["reward"] for line in journal(tmp_path / "0")]
    assert sum(rewards[-40:]) / 40 > sum(rewards[:40]) / 40 + 1.5


def test_workers_are_cut_to_what_fits():
    assert fit_workers(8, cores=2, gpus=0, memory=16e9, gpu_trials=4) == Capacity(2, 1, 1, False)
    assert fit_workers(8, cores=16, gpus=0, memory=3.5e9, gpu_trials=4) == Capacity(3, 5, 1, False)
    assert fit_workers(8, cores=16, gpus=1, memory=99e9, gpu_trials=4) == Capacity(1, 1, 4, True)
    assert fit_workers(8, cores=64, gpus=4, memory=99e9, gpu_trials=4) == Capacity(4, 1, 2, True)


def addresses(processes):
    found = set()
    for process in processes:
        with suppress(psutil.Error):
            found |= {end.ip for link in process.net_connections() for end in (link.laddr, link.raddr) if end}
    return {getattr(address, "ipv4_mapped", None) or address for address in map(ipaddress.ip_address, found)}


def survivors(processes, seconds):
    return [p for p in psutil.wait_procs(processes, timeout=seconds)[1] if p.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.skipif(psutil.cpu_count() < 2, reason="needs two cores")
def test_a_ray_search_stays_on_loopback_and_survives_a_killed_worker_and_driver(run, finished, tmp_path, monkeypatch):
    (long := tmp_path / ("long" * 30)).mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    command = "search", "--run", run, "--trials", 15, "--workers", 2, "--device", "cpu"

    driver = spawn(*command)
    wait_until(lambda: len(journal(run)) >= 3, driver)
    family = psutil.Process(driver.pid).children(recursive=True)
    assert (used := addresses([psutil.Process(driver.pid), *family])) and all(address.is_loopback for address in used)
    actors = [process for process in family if process.cmdline()[0].startswith("ray::Actor")]
    assert len(actors) == 2
    actors[0].kill()
    wait_until(lambda: len(journal(run)) >= 14, driver)
    family = psutil.Process(driver.pid).children(recursive=True)
    driver.kill()
    assert all("Agent" in process.name() for process in survivors(family, 5))

    resumed = spawn(*command)
    assert resumed.wait(300) == 0, resumed.stdout.read()
    assert not survivors(family, 90)  # Ray's two idle agents first try to report for a minute
    ours, alone = journal(run), journal(finished)
    assert [line["trial"] for line in ours] == list(range(19)) and {line["status"] for line in ours} == {"ok"}
    # The first rounds are sampled before anything is learned; other thread counts round rewards differently.
    assert [line["genotype"] for line in ours[:8]] == [line["genotype"] for line in alone[:8]]
    assert [line["reward"] for line in ours[:8]] == pytest.approx([line["reward"] for line in alone[:8]], abs=0.02)
