"""The processes that train one network together: one, or as many as `torchrun` started."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch
from torch import Tensor, distributed

T = TypeVar("T")


@dataclass(frozen=True)
class Team:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader validates, and reads and writes the run's folder."""
        return self.rank == 0

    def average(self, tensors: Iterable[Tensor]) -> None:
        """Replace each tensor by its mean over the team."""
        if self.size > 1:
            parts = list(tensors)
            joined = torch.cat([part.flatten() for part in parts]) / self.size
            distributed.all_reduce(joined)
            for part, mean in zip(parts, joined.split([part.numel() for part in parts]), strict=True):
                part.copy_(mean.view(part.shape))

    def from_leader(self, value: T) -> T:
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box)
        return box[0]


@contextmanager
def joined_team(device_type: str) -> Iterator[Team]:
    if not distributed.is_torchelastic_launched():
        yield Team(torch.device(device_type))
        return
    device = torch.device(device_type)
    if device_type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    distributed.init_process_group(distributed.get_default_backend_for_device(device))
    try:
        yield Team(device, distributed.get_rank(), distributed.get_world_size())
        # A process that exits straight after an exchange can abort, as the back end's threads still hold tensors.
        distributed.barrier()
    finally:
        distributed.destroy_process_group()
