"""What holds for every kind of step, so that a new one cannot be half added."""

import importlib

import pytest

from qjs_contracts.fields import keys_of
from qjs_contracts.steps.kinds import STEP_KINDS, step_of
from qjs_infra.calls.caller import FORKED


@pytest.mark.parametrize("kind", STEP_KINDS)
def test_each_kind_is_a_key_of_its_model_and_is_described(kind):
    assert kind in keys_of(STEP_KINDS[kind])
    assert STEP_KINDS[kind].__doc__


@pytest.mark.parametrize("kind", sorted(FORKED))
def test_each_kind_has_its_function(kind):
    assert callable(importlib.import_module(f"qjs_executor.steps.{kind}").run)


def test_a_step_gets_its_models_defaults_and_keeps_an_empty_value_that_was_written():
    assert step_of({"backup": {"keep": 3}}).in_full()["backup"] == {"to": "backup", "keep": 3}
    assert step_of({"pack": {}}).in_full()["pack"] == {"full": False}
    for sent in ({}, {"a": None, "b": []}):
        request = {"url": "https://example.com", "json": sent}
        assert step_of({"http": request}).in_full()["http"] == request | {"timeout": "1m"}
