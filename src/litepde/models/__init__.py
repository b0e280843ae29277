"""The networks: plain `torch.nn.Module`s that know only tensors."""

from litepde.models.fno import LiteFNO, SpaceTimeFNO
from litepde.models.hybrid import Hybrid
from litepde.models.spus import SPUS

__all__ = ["SPUS", "Hybrid", "LiteFNO", "SpaceTimeFNO"]
