from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from designs import FCOS, LEVELS, architectures, design, wide_architectures
from hypothesis import example, given, settings

from nasfcos.common.stopwatch import Timings
from nasfcos.costs import timing
from nasfcos.costs.counting import count_flops, count_parameters
from nasfcos.costs.profiler import Profiler
from nasfcos.costs.table import read_costs
from nasfcos.export.session import open_session
from nasfcos.models.backbone import Backbone
from nasfcos.models.network import build
from nasfcos.settings.layers import build_settings
from nasfcos.space import Block, HeadDesign, parse_genotype, to_genotype
from nasfcos.space.architecture import tower
from nasfcos.space.graph import Networks, canonical
from nasfcos.space.known import TOP_DOWN

BASE = replace(FCOS, head_width=32, groups=4, centerness="box")


def profiler(runtime="torch", stored=None):
    return Profiler(BASE, 3, (200, 300), build_settings({"device": "cpu", "search.runtime": runtime}), stored)


@pytest.fixture(scope="module")
def costs():
    return profiler()


backbones = cache(Backbone)


@settings(max_examples=20)
@given(architectures(BASE) | wide_architectures(BASE))
@example(replace(BASE, backbone="resnet18+short", fpn_width=32, head_width=16))
@example(BASE.built_in("nas-fcos"))
@example(replace(BASE, widen=1.5))
@example(replace(BASE.built_in("nas-fcos"), strides=LEVELS[1]))
def test_the_parts_add_up_to_the_networks_parameters_and_flops(costs, architecture):
    with patch("nasfcos.costs.profiler.time_modules", lambda examples, *_: Timings([1] * len(examples), True)):
        estimate, model = costs.estimate(architecture), build(architecture, "abc", backbones(architecture.backbone))
    assert estimate[:2] == (count_parameters(model), count_flops(model, torch.rand(1, 3, 64, 96))[0])


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """One on which a module takes a millisecond for each 1,000 of its parameters, times `slowdown`."""

    def time_modules(examples, runtime, settings):
        return Timings([state.slowdown * count_parameters(module) / 1e3 for module, _ in examples], state.busy)

    monkeypatch.setattr("nasfcos.costs.profiler.time_modules", time_modules)
    monkeypatch.setenv("NASFCOS_CACHE", str(tmp_path))
    return (state := SimpleNamespace(slowdown=1, busy=False))


def latency(costs):
    return costs.estimate(BASE).latency


def test_another_input_size_needs_no_timing_and_a_width_only_that_of_its_parts(machine):
    costs = profiler()
    known, own = set(costs.table), costs.estimate(BASE)
    assert costs.estimate(replace(BASE, size=128)) == pytest.approx((own.params, 4 * own.flops, 4 * own.latency), 1e-3)
    costs.estimate(replace(BASE, head_width=48))
    assert {key.partition("/")[0] for key in costs.table.keys() - known} == {"coarse", "outputs", "layer"}


@pytest.mark.parametrize("slowdown", [4, 0.25])
def test_a_stored_table_is_checked_before_it_is_used(machine, slowdown):
    machine.slowdown = slowdown
    distorted = profiler()
    machine.slowdown = 1
    assert latency(profiler()) == latency(profiler(stored=distorted)) == pytest.approx(latency(distorted) / slowdown)


def test_a_busy_machine_neither_stores_its_estimates_nor_discards_a_quiet_ones_table(machine, tmp_path):
    machine.slowdown, machine.busy = 2, True
    estimated = latency(profiler())
    assert not list(tmp_path.rglob("*.json"))
    machine.slowdown, machine.busy = 1, False
    measured = latency(profiler())
    machine.slowdown, machine.busy = 2, True
    assert latency(profiler()) == measured == pytest.approx(estimated / 2)


def test_costs_need_no_writable_home(machine, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NASFCOS_CACHE", str(tmp_path / "file" / "cache"))
    assert latency(profiler()) > 0


def test_a_table_is_measured_once_for_all_runs(machine, tmp_path):
    costs = profiler()
    costs.time_whole([published := BASE.built_in("nas-fcos")])
    costs.write(tmp_path / "costs.json")
    machine.slowdown = 1.2  # within the noise of a timing
    other, resumed = profiler(), profiler(stored=read_costs(tmp_path / "costs.json", BASE))
    assert costs.timings and costs.of(published) == other.of(published) == resumed.of(published)


def test_every_part_can_be_timed_in_onnx_runtime(costs, monkeypatch):
    opened = []
    monkeypatch.setattr(timing, "open_session", lambda *args: opened.append(args[0]) or open_session(*args))
    in_onnx = profiler("onnx")
    assert all(cost[:2] == costs.table[key][:2] for key, cost in in_onnx.table.items())
    assert len(set(opened)) > len(in_onnx.table) / 2 and latency(in_onnx) > 0


def test_a_widened_genotype_keeps_its_width_in_a_file():
    assert parse_genotype(to_genotype(replace(BASE, widen=1.25)), BASE).widths == (24, 40)


def with_blocks(**changes):
    blocks = {f"b{number}": block for number, block in enumerate(TOP_DOWN, 1)} | changes
    return design(tuple(blocks.values()))


def test_equivalent_genotypes_are_recognised():
    ab, ba = (("c4", "b1"), ("sep3x3", "skip")), (("b1", "c4"), ("skip", "sep3x3"))
    assert canonical(with_blocks(b2=Block(*ab, "sum"))) == canonical(with_blocks(b2=Block(*ba, "sum")))
    assert canonical(with_blocks(b2=Block(*ab, "concat"))) != canonical(with_blocks(b2=Block(*ba, "concat")))

    def reading(*names):
        return Block(names, ("skip", "sep3x3"), "sum")

    first, second = reading("c5", "c5"), reading("c4", "c4")
    plain = with_blocks(b1=first, b2=second, b3=reading("b1", "b2"), b5=reading("b1", "b1"))
    renumbered = with_blocks(b1=second, b2=first, b3=reading("b2", "b1"), b5=reading("b2", "b2"))
    rewired = with_blocks(b1=second, b2=first, b3=reading("b2", "b1"), b5=reading("b1", "b1"))
    assert canonical(plain) == canonical(renumbered) != canonical(rewired)
    for one, alike, unlike in (
        (plain, renumbered, rewired),
        (with_blocks(b2=Block(*ab, "sum")), with_blocks(b2=Block(*ba, "sum")), with_blocks(b2=Block(*ab, "concat"))),
    ):
        (tried := Networks()).add(one)
        assert unlike not in tried and alike in tried

    late = ("skip", "conv3x3", "skip", "skip", "sep3x3", "skip")
    forms = [canonical(replace(FCOS, head=HeadDesign(late, share_from))) for share_from in (1, 2, 4)]
    assert canonical(replace(FCOS, head=tower("conv3x3", "sep3x3"))) == forms[0] != forms[1] == forms[2]
