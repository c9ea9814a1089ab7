"""Whether the job trains the wrapper that a framework's set-up call returns."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import replace

from torch import nn

from fsdplint_rules.facts import Framework, How, Optimizer, Step, Use, Wrap
from fsdplint_rules.findings import Finding
from fsdplint_runtime import private
from fsdplint_runtime.live.layout import bare
from fsdplint_runtime.watch.probes import Call, at
from fsdplint_runtime.watch.session import Moment, Session


def follow(session: Session, call: Call, framework: Framework) -> None:
    for result in call.result if isinstance(call.result, tuple) else [call.result]:
        if not isinstance(result, nn.Module) or not call.direct:
            continue
        if not any(parameter.requires_grad for parameter in result.parameters()):
            continue
        model = replace(session.memory.model(result), framework=framework)
        wrap = Wrap(call.at, model, call.name, result_dropped=call.result_dropped)
        if wrap.result_dropped:
            session.report([wrap], "FSDP409")
        elif replicas := next((layer for layer in bare(result)[1] if private.is_a(layer, private.wrappers.DDP)), None):
            _follow_replicas(session, wrap, weakref.ref(replicas))


def _follow_replicas(session: Session, wrap: Wrap, reference: weakref.ref[nn.Module]) -> None:
    """Gradients, in a model whose DDP wrapper has never run, were averaged by nobody."""

    def question(moment: Moment) -> Sequence[Finding] | None:
        wrapper = reference()
        if wrapper is None or not private.wrappers.ddp_never_ran(wrapper):
            return ()
        if moment is not Moment.STEP or all(parameter.grad is None for parameter in wrapper.parameters()):
            return None
        original = Use(at(None), replace(wrap.model, bypassed=True), How.FORWARD)
        return session.reporter.judge([wrap, original, Step(at(None), Optimizer(0, wrap.model))], ["FSDP409"])

    session.ask_later(("replicas", wrap.model.id), question)
