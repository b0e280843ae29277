"""Models whose every prediction is known, and ways to read their reports."""

import html
import json
import re
from pathlib import Path

import torch
from toys import quick_fit

import litepde
from litepde.report.sheets import Panel, Sheet


def pointwise(in_channels, out_channels, dimensions):
    return (torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.Conv3d)[dimensions - 1](in_channels, out_channels, 1)


def amplifier(data, gain, bias=0.0, **options):
    """A model that multiplies each field's departure from its mean by `gain` at every step."""
    wiring = {"network": {"family": "custom"}, "predict": "state", "conditioning": False}
    plan = litepde.Plan.model_validate({"model": wiring, "stages": [{}]})
    model = quick_fit(data, 1, plan=plan, model=pointwise, **options)
    layer = model.stepper.network
    layer.weight.copy_(gain * torch.eye(len(layer.weight)).reshape(layer.weight.shape))
    layer.bias.fill_(bias)
    return model


def text_of(path):
    """The words on a page, apart from those that its script draws."""
    visible = re.sub(r"<(script|style)\b.*?</\1>", "", Path(path).read_text(encoding="utf-8"), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", visible)).split())


def drawn_in(path, section):
    """The sheets or the charts in a section of a page."""
    page = Path(path).read_text(encoding="utf-8")
    drawings = json.loads(re.search('type="application/json">(.*?)</script>', page, re.DOTALL)[1])["drawings"]
    part = re.search(f'<section class="{section}">(.*?)</section>', page, re.DOTALL)[1]
    kind, number = re.search(r'data-(sheets|charts)="(\d+)"', part).groups()
    return [(Sheet if kind == "sheets" else Panel).model_validate(one) for one in drawings[int(number)]]


def curves_of(panel):
    return {curve.name: curve for curve in panel.curves}
