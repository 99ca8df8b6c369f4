"""The search over backbones, sizes, necks and heads."""

import re
import shutil
from base64 import b64decode
from dataclasses import replace

import pytest
import torch
from commands import TINY, call, journal, nasfcos, refusal
from designs import FCOS
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from nasfcos.search.halving import promise
from nasfcos.search.journal import Record
from nasfcos.search.wide import BackboneStage
from nasfcos.space import read_genotype
from nasfcos.space.wide import DesignSpace
from nasfcos.trainer.processes import Processes
from nasfcos.trainer.training import build_learner
from nasfcos.workflow import Experiment
from nasfcos.workflow.training import make_plan

BACKBONES = ["mobilenetv3_large_100.ra_in1k+short", "resnet18.a1_in1k", "resnet18.a1_in1k+short", "resnet50.tv_in1k"]
SEARCH = "search", "--workers", 1, "--trials", 5
# FLOPs are the limit, as they do not vary. ResNet-50 is past it.
WIDE = "search.space=wide", f"search.backbones={','.join(BACKBONES)}", "search.max_slowdown=null", "--max-flops", 0.6


@pytest.fixture(scope="module")
def done(scenes, tmp_path_factory):
    run = tmp_path_factory.mktemp("wide")
    return nasfcos(*SEARCH, "--run", run, "--data", scenes, *TINY, *WIDE, "search.finalists=2"), run


def stage(run, name):
    return [line for line in journal(run) if line["stage"] == name]


def backbone_of(line):
    return line["genotype"].get("settings", {}).get("backbone.name", "resnet18.a1_in1k")


@given(st.data())
def test_a_design_survives_its_choices(data):
    space = DesignSpace(base := replace(FCOS, fpn_width=64, head_width=64))
    design = space.with_values(base, [data.draw(st.sampled_from(options)) for options in space.options(base)])
    assert space.with_choices(base, space.choices(design)) == design
    assert all(space.with_choices(base, space.choices(known)) == known for known in space.known(base))


def test_the_better_half_of_the_backbones_within_the_limit_trains_on(done):
    lines = stage(done[1], "backbone")
    assert [backbone_of(line) for line in lines[:3]] == BACKBONES[:3]
    assert [line["steps"] for line in lines] == [6, 6, 6, 12, 12]
    best = sorted(lines[:3], key=lambda line: -promise(line["ap"], line["cost"]["latency"]))[:2]
    assert [*map(backbone_of, lines[3:])] == [*map(backbone_of, best)]


@pytest.mark.parametrize("slow_ap, slow_steps, winner", [(0.105, 6, "fast"), (0.12, 6, "slow"), (0.05, 12, "slow")])
def test_a_design_twice_as_slow_has_to_lead_clearly_or_to_have_come_further(slow_ap, slow_steps, winner):
    fast = Record(1, "backbone", None, None, replace(FCOS, backbone="fast"), "ok", 6, -1, {}, 1, 1, ap=0.1)
    slow = replace(fast, trial=0, architecture=replace(FCOS, backbone="slow"), steps=slow_steps, ap=slow_ap)
    records = [replace(slow, cost={"latency": 20}), replace(fast, cost={"latency": 10})]
    assert BackboneStage().leaderboard(records, None)[0].architecture.backbone == winner


def test_designs_are_sampled_on_the_best_backbone_whose_cache_alone_stays(done):
    result, run = done
    best, designs = result["leaderboard"]["backbone"][0], stage(run, "design")
    assert {backbone_of(line) for line in designs + stage(run, "final")} == {best["backbone"]}
    assert sum(line["sample"] is not None for line in designs) == 5 and len(list(run.glob("*.h5"))) == 1
    assert read_genotype(run / "genotype.json")[1]["backbone.name"] == best["backbone"]
    assert best["label"] in [row["label"] for row in result["leaderboard"]["final"]]
    assert result["verdict"]["winner"] == result["result"]["label"] == result["leaderboard"]["final"][0]["label"]


def test_a_survivor_goes_on_from_its_weights(done, tmp_path, steady_machine):
    run, whole = shutil.copytree(done[1], tmp_path / "run"), stage(done[1], "backbone")
    first_round = "".join((run / "trials.jsonl").read_text().splitlines(keepends=True)[:3])
    for has_weights in True, False:
        (run / "trials.jsonl").write_text(first_round)
        nasfcos(*SEARCH, "--run", run, "--stage", "backbone")
        assert (journal(run) == whole) == has_weights
        shutil.rmtree(run / "weights")


def test_training_starts_from_the_finalists_weights(done):
    result, run = done
    plan = make_plan(Experiment(run).context, run / "genotype.json", {})
    warm = run / "weights" / f"trial-{result['result']['trial']}.safetensors"
    state = build_learner(replace(plan, warm=warm), Processes(), torch.device("cpu")).model.state_dict()
    assert {name for name in state if not name.startswith("backbone.")} == load_file(warm).keys()
    assert all(torch.equal(state[name], tensor) for name, tensor in load_file(warm).items())


def test_the_spaces_do_not_share_a_run_and_a_limit_can_leave_no_backbone(done, run):
    assert "ran with search.space=wide" in refusal(*SEARCH, "--run", done[1], "search.space=paper")
    assert "No backbone fits" in refusal(
        *SEARCH, "--run", run, *WIDE[:1], "search.backbones=resnet18", "--max-flops", 0.01
    )


def test_only_a_built_in_backbone_is_left_out_for_lack_of_weights(run, monkeypatch):
    def offline(*_):
        raise ConnectionError("The hub is down.")

    monkeypatch.setattr("nasfcos.models.published._detr", offline)
    backbones = ["resnet50.detr"]
    monkeypatch.setattr("nasfcos.search.wide.BACKBONES", {"cpu": backbones})
    search = *SEARCH, "--run", run, "--stage", "backbone", "search.space=wide", "search.max_slowdown=null"
    assert "The hub is down" in refusal(*search, "search.backbones=[]").splitlines()[-2]
    backbones.append("resnet18.a1_in1k")
    assert "The hub is down" in refusal(*search, f"search.backbones={','.join(backbones)}")
    status, _, err = call(*search, "search.backbones=[]")
    assert status == 0 and err.count("The hub is down") == 1
    assert [*map(backbone_of, journal(run))] == backbones[1:]


def test_the_report_names_the_backbones(done):
    nasfcos("report", "--run", done[1])
    page = (done[1] / "report.html").read_text(encoding="utf-8")
    assert all(name in page for name in BACKBONES[:3]) and "Each seed" not in page
    chart = re.search(r'base64,([^"]+)" alt="Accuracy against latency"', page)[1]
    assert b"trained for less" in b64decode(chart)


def test_a_named_backbone_is_the_only_contender_with_any_preset(tmp_path):
    for words in {"preset": "cpu"}, {}:
        assert Experiment(
            tmp_path, settings=words | {"backbone.name": "resnet34"}
        ).context.stated().search.backbones == ("resnet34",)


def test_a_search_that_was_cut_short_can_be_reported(run, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("nasfcos.cache.several.Caches.keep_only", interrupted)
    assert call(*SEARCH, "--run", run, *WIDE)[0] == 130 and len(journal(run)) == 1
    assert nasfcos("genotype", "--run", run, "-o", run / "g.json")["backbone"] == BACKBONES[0]


def test_finalists_that_prove_too_slow_leave_the_best_other_design(done, tmp_path, monkeypatch):
    run = shutil.copytree(done[1], tmp_path / "run")
    lines = (run / "trials.jsonl").read_text().splitlines(keepends=True)
    (run / "trials.jsonl").write_text("".join(line for line in lines if '"stage": "final"' not in line))
    monkeypatch.setattr("nasfcos.search.wide.WideFinals.contenders", lambda *_: [])
    assert nasfcos(*SEARCH, "--run", run, "--stage", "final")["result"]["stage"] == "design"
