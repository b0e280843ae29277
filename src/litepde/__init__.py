"""Small, fast neural surrogates for PDE simulations.

Names are imported on first use, so that `litepde --help` and `litepde inspect` do not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from litepde import models as models
    from litepde.data.dataset import Dataset as Dataset
    from litepde.data.opening import open_dataset as open_dataset
    from litepde.data.windows import Windows as Windows
    from litepde.errors import LitePDEError as LitePDEError
    from litepde.errors import RangeWarning as RangeWarning
    from litepde.evaluation.bands import Bands as Bands
    from litepde.evaluation.comparison import Comparison as Comparison
    from litepde.evaluation.functions import evaluate as evaluate
    from litepde.evaluation.scores import Scores as Scores
    from litepde.fitting import fit as fit
    from litepde.fitting import pretrain as pretrain
    from litepde.plan import Plan as Plan
    from litepde.planning.documents import read_plan as read_plan
    from litepde.planning.documents import read_recipe as read_recipe
    from litepde.problems.simulation import simulate as simulate
    from litepde.surrogate.comparing import compare as compare
    from litepde.surrogate.surrogate import Surrogate as Surrogate
    from litepde.surrogate.surrogate import load as load

__version__ = "0.4.0"

_HOMES = {
    "Bands": "evaluation.bands",
    "Comparison": "evaluation.comparison",
    "Dataset": "data.dataset",
    "LitePDEError": "errors",
    "Plan": "plan",
    "RangeWarning": "errors",
    "Scores": "evaluation.scores",
    "Surrogate": "surrogate.surrogate",
    "Windows": "data.windows",
    "compare": "surrogate.comparing",
    "evaluate": "evaluation.functions",
    "fit": "fitting",
    "load": "surrogate.surrogate",
    "open_dataset": "data.opening",
    "pretrain": "fitting",
    "read_plan": "planning.documents",
    "read_recipe": "planning.documents",
    "simulate": "problems.simulation",
}


def __getattr__(name: str) -> Any:
    if name == "models":
        return import_module("litepde.models")
    if name in _HOMES:
        return getattr(import_module(f"litepde.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'litepde' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_HOMES, "models", "__version__"]
