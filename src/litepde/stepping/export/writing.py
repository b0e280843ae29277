"""Writing a Stepper as one ONNX file."""

from pathlib import Path

import onnx_ir
from google.protobuf.message import EncodeError

from litepde.errors import ModelError
from litepde.files import atomic
from litepde.stepping.export.checking import check, trial_inputs
from litepde.stepping.export.metadata import describe, reference
from litepde.stepping.export.step import Step
from litepde.stepping.export.tracing import trace


def write(step: Step, path: Path, *, with_reference: bool) -> None:
    """Trace a step, and give the file its name only once ONNX Runtime has agreed with the model."""
    with atomic(path) as partial:
        partial.touch()  # Tracing is slow, so a path that cannot be written is found first.
        model = trace(step, trial_inputs(step, 2))
        model.metadata_props.update(describe(step) | (reference(step) if with_reference else {}))
        try:
            partial.write_bytes(onnx_ir.to_proto(model).SerializeToString())
        except EncodeError as error:
            raise ModelError(
                "The model is larger than the 2 GB that an ONNX file holds. Pass --no-reference or a coarser --grid."
            ) from error
        check(partial, step)
