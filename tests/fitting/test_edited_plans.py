"""A plan as people edit it gives the same plan, or a message that names what is wrong."""

import re

import numpy as np
import pytest

import litepde
from litepde.errors import OptionError

PLAN = litepde.read_recipe("litefno-rb")
HARMLESS = {
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "a byte order mark": lambda text: f"\ufeff{text}",
    "comments": lambda text: re.sub(r"(?m)^(batch.*)$", r"# réduit à la main\n\1  # was 32", text),
    "indentation": lambda text: re.sub(r"(?m)^(?=\w)", "\t  ", text),
    "no spaces": lambda text: text.replace(" = ", "="),
    "single quotes": lambda text: text.replace('"', "'"),
    "whole numbers": lambda text: re.sub(r"\.0\b", "", text),
    "exponents": lambda text: text.replace("0.001", "1E-3"),
    "digit groups": lambda text: text.replace("1000", "1_000"),
    "defaults left out": lambda text: re.sub(r"(?m)^(noise|unroll|dense|history) ?=.*\n", "", text),
    "no last line end": str.rstrip,
}


@pytest.mark.parametrize("seed", range(30))
def test_any_mixture_of_harmless_edits_changes_nothing(tmp_path, seed):
    text, random = PLAN.to_toml(), np.random.default_rng(seed)
    for name in reversed(HARMLESS):
        text = HARMLESS[name](text) if random.random() < 0.5 else text
    (tmp_path / "mon plan é.toml").write_bytes(text.encode())
    assert litepde.read_plan(tmp_path / "mon plan é.toml") == PLAN


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("learning_rate", "learning-rate", "learning-rate"),
        ("learning_rate", "Learning_Rate", "Learning_Rate"),
        ("0.001", "0,001", r"line \d+"),
        ("0.001", '"0.001"', "learning_rate"),
        ("0.001", "nan", "learning_rate"),
        ("batch = 16", "batch = 16.5", "batch"),
        ("batch = 16", "batch = true", "batch"),
        ("batch = 16", "batch = 16\nbatch = 8", r"line \d+"),
        ("batch = 16", "batch: 16", r"line \d+"),
        ("= false", "= False", r"line \d+"),
        ('"halving"', "“halving”", r"line \d+"),
        ('"halving"', '"Halving"', "schedule.*'halving'"),
        ("[[stages]]", "[stages]", r"line \d+"),
        ("[length]", "[length]\nsteps = 5", "only one of"),
        ("epochs = 600", 'budget = "10min"', "budget"),
        ("width = 128", "width = 1000000000", "width"),
    ],
)
def test_a_mistake_is_named(tmp_path, old, new, named):
    (tmp_path / "plan.toml").write_text(PLAN.to_toml().replace(old, new), "utf-8")
    with pytest.raises(OptionError, match=named):
        litepde.read_plan(tmp_path / "plan.toml")
