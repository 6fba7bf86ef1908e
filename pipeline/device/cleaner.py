"""All the work on one picture, between its way up and its way down."""

from collections.abc import Sequence

import torch
from torch import Tensor

from desnow.pipeline.device.colours import Colours
from desnow.pipeline.device.tiles import Tiled
from desnow.pipeline.pictures import BgrPicture, Picture


class Cleaner:
    """Cleans the picture in `frame`, in place, and holds the history. Neither moves, so a CUDA graph can record a call.

    If the model looks ahead, `frame` is exchanged for the earlier one that was cleaned.
    `strength` also gives the device and the model's precision.
    """

    def __init__(
        self, like: Picture, tiled: Tiled, strength: Tensor, layout: torch.memory_format = torch.contiguous_format
    ) -> None:
        self.tiled, self._strength, self._layout = tiled, strength, layout
        self._colours = Colours(like, tiled.descriptor)
        self.shapes = [plane.shape for plane in like.planes[:3]]  # alpha stays behind
        sizes = [plane.size for plane in like.planes[:3]]
        self.frame = strength.new_zeros(sum(sizes), dtype=torch.uint8 if like.bits == 8 else torch.uint16)
        """The planes, end to end."""
        planes = [part.view(1, 1, *shape) for part, shape in zip(self.frame.split(sizes), self.shapes, strict=True)]
        self._planes = planes[0].unbind(4)[::-1] if isinstance(like, BgrPicture) else planes
        self._waiting = [torch.zeros_like(self.frame) for _ in range(tiled.descriptor.look_ahead)]
        self.state = {
            name: strength.new_zeros(shape).contiguous(memory_format=layout)
            for name, shape in tiled.state_shapes.items()
        }
        self.outputs: Sequence[Tensor] = ()
        """The last picture's corrections and next state."""

    def __call__(self) -> None:
        seen = self._colours.for_model(self._planes, self._strength.dtype)
        seen = [part.contiguous(memory_format=self._layout) for part in seen]
        self.outputs = self.tiled(*seen, self._strength, *self.state.values())
        if self._waiting:
            queue, newest = [self.frame, *self._waiting], self.frame.clone()
            for place, frame in zip(queue, [*self._waiting, newest], strict=True):
                place.copy_(frame)
        results = *self._colours.corrected(self._planes, self.outputs[: len(seen)]), *self.outputs[len(seen) :]
        for buffer, result in zip((*self._planes, *self.state.values()), results, strict=True):
            buffer.copy_(result)

    def forget(self) -> None:
        for part in self.state.values():
            part.zero_()
