"""The arenas of whole models, planned once and checked at many sizes."""

import contextlib
import random

import numpy as np
import pytest

import dimfuse
from dimfuse._cli.encoder import encoder
from dimfuse.codegen.plan import ScratchSlot
from dimfuse.lowering.limits import H100
from dimfuse.lowering.schedules.rows import RowScheduler
from dimfuse.runtime.imitation.memory import check_arena
from support.corpus import SHARED, needs_corpus
from support.kernels import Planned, dense


def attention_by_hand(x, w):
    """Which of its tensors is the largest depends on the sizes."""
    for _ in range(4):
        scores = np.tanh(x @ x.T)
        wide = np.tanh((scores @ x) @ w)
        x = x + wide @ w.T + scores.sum(1, keepdims=True)
    return x.sum(0), x.sum(1)


def test_live_slots_never_overlap_and_leave_little_unused():
    planned, generator = Planned(attention_by_hand, dense(5, 6), dense(6, 7)), random.Random(0)
    for _ in range(40):
        rows, width, inner = (round(2 ** generator.uniform(1, 15)) for _ in range(3))
        _, recorder = planned.planner.record([dense(rows, width), dense(width, inner)], H100)
        plan = recorder.finish()
        lives = check_arena(plan)
        live = max(
            sum(plan.slots[slot].nbytes for slot in recorder.tensors if time in lives[slot])
            for time in range(len(plan.steps))
        )
        assert live <= recorder.tensor_bytes <= 1.15 * live + 2048


def test_the_layout_does_not_depend_on_which_call_came_first():
    def offsets(*calls):
        planned = Planned(attention_by_hand, dense(5, 6), dense(6, 7))
        plans = [planned.plan(dense(rows, width), dense(width, 9)) for rows, width in calls]
        return [slot.offset for slot in plans[-1].slots if isinstance(slot, ScratchSlot)]

    assert offsets((5000, 3), (70, 80)) == offsets((3, 5000), (70, 80))


def test_equal_layers_are_scheduled_once_even_if_their_weights_are_arguments(monkeypatch):
    def layers(x, *weights):
        for w in weights:
            y = x @ w
            x = y - y.mean(1, keepdims=True) * w[0]
        return x

    calls, launches = [], RowScheduler.launches
    monkeypatch.setattr(RowScheduler, "launches", lambda *given: calls.append(given) or launches(*given))
    arguments = [dense(50, 64), *[dense(64, 64)] * 12]
    plan = Planned(layers, *arguments).plan(*arguments)
    assert (len(plan.steps), len(calls)) == (24, 1)


CORPUS = ["minilm-published", "deberta-legacy", "llama_kv-dynamo", "t5_encoder-legacy", "lstm-legacy"]


@pytest.mark.parametrize("name", [None, *(pytest.param(name, marks=needs_corpus) for name in CORPUS)])
def test_the_arena_of_a_model_is_near_the_lower_bound_and_has_an_exact_formula(name):
    model = dimfuse.compile(SHARED / "models" / f"{name}.onnx" if name else encoder(), "cpu")
    first, generator, checked = model.memory(), random.Random(0), 0
    for _ in range(12):
        with contextlib.suppress(dimfuse.InputError):
            report = model.memory(**{dim: round(2 ** generator.uniform(1, 9)) for dim in [*first.sizes][:2]})
            assert report.lower_bound_bytes <= report.arena_bytes <= 1.15 * report.lower_bound_bytes + 4096
            assert eval(report.formula, dict(report.sizes)) == report.peak_bytes
            if all(eval(condition, dict(report.sizes)) for condition in first.conditions):
                assert eval(first.formula, dict(report.sizes)) == report.peak_bytes
                checked += 1
    assert checked >= 4
