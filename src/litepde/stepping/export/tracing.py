"""Recording a `Step` as an ONNX graph."""

import io
import logging
import warnings
from collections.abc import Generator
from contextlib import contextmanager, redirect_stderr

import onnx_ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from onnxscript.optimizer import optimize

from litepde.errors import ModelError
from litepde.stepping.export.step import Inputs, Step

OPSET = 20
"""The first with GELU. ONNX Runtime has had it since 1.17."""

ADVICE = (
    "A network of your own must be one that torch.onnx can export: it may not branch on the values of a tensor or "
    "draw random numbers, must write complex products with real tensors, and must take the batch size from "
    "x.shape[0], not len(x)."
)


def trace(step: Step, inputs: Inputs) -> onnx_ir.Model:
    """Return the graph for any batch size. `inputs` need a batch of two or more, or it would be taken as fixed."""
    values = tuple(inputs.values())
    free = tuple({0: torch.export.Dim.DYNAMIC} for _ in values)
    try:
        with _hushed(), torch.no_grad():
            recorded = torch.export.export(step, values, dynamic_shapes=(free,), strict=False)
            program = torch.onnx.export(
                recorded,
                input_names=list(inputs),
                output_names=[step.output_name],
                opset_version=OPSET,
                optimize=False,
                verbose=False,
            )
            assert program is not None
            # Without limits, all that follows from the weights and the grid alone is worked out here, once.
            optimize(program.model, input_size_limit=2**31, output_size_limit=2**31)
    except Exception as error:  # The user's own code runs here, and torch has no one class for its refusals.
        raise ModelError(f"The model cannot be exported ({summary(error)}). {ADVICE}") from error
    model = program.model
    for value in (*model.graph.inputs, *model.graph.outputs):
        assert value.shape is not None
        value.shape = onnx_ir.Shape(["batch", *value.shape[1:]])
    # The exporter notes each node's stack trace, with the paths of the user's machine.
    return ClearMetadataAndDocStringPass()(model).model


def summary(error: BaseException) -> str:
    """Return the start of the innermost message. Torch's own run to pages."""
    while error.__cause__:
        error = error.__cause__
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


@contextmanager
def _hushed() -> Generator[None]:
    """Keep back the exporter's notes on its own workings. What matters is raised, or found by the check."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
