"""The `export` command."""

from typing import Annotated, Literal

from cyclopts import Parameter

import litepde


def export(
    folder: Annotated[str, Parameter(name="MODEL")],
    /,
    *,
    out: str,
    grid: str | None = None,
    time_factor: int = 1,
    precision: Literal["float32", "float64"] | None = None,
    no_reference: bool = False,
    model: str | None = None,
    dataset: str | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> None:
    """Write a model as one ONNX file, in physical units, for use outside Python.

    Args:
        folder: The model's folder.
        out: The .onnx file to write.
        grid: Another resolution of the domain, such as 128 or 128x96. Default: that of training.
        time_factor: Take and return frames this many times closer in time (space-time networks only).
        precision: Of the inputs and the output. Default: float32, unless the model's state needs float64.
        no_reference: Leave out the reference input and output, which are large on a large grid.
        model: package.module:factory, if the model was built on your own network.
        dataset: For a model pretrained on several datasets, the one whose normalisation to use.
        overwrite: Replace --out if it exists.
        quiet: Print nothing but errors.
    """
    litepde.load(folder, model=model, dataset=dataset, device="cpu").export(
        out,
        grid=grid,
        time_factor=time_factor,
        precision=precision,
        reference=not no_reference,
        overwrite=overwrite,
        quiet=quiet,
    )
