"""Muon: each matrix steps along its orthogonalised momentum, which learns much faster in a short run."""

from collections.abc import Callable
from typing import Any

import torch
from timm.optim.muon import zeropower_via_newtonschulz
from torch import Tensor

# The quintic polynomial of each Newton-Schulz step: modded-nanogpt's values, which timm calls "quintic".
COEFFICIENTS = [
    (4.0848, -6.8946, 2.9270),
    (3.9505, -6.3029, 2.6377),
    (3.7418, -5.5913, 2.3037),
    (2.8769, -3.1427, 1.2046),
    (2.8366, -3.0525, 1.2012),
]
ADAMW_STEP_SIZE = 0.2  # the usual root mean square of an AdamW step, at a learning rate of 1
MIN_SIDE = 4  # a thinner matrix takes AdamW's steps
MAX_ENTRIES = 2**22  # so does a larger one: Mask R-CNN's would take four times as long as the rest of a step


def _is_matrix(parameter: Tensor) -> bool:
    return (
        parameter.ndim > 1
        and min(parameter.flatten(1).shape) >= MIN_SIDE
        and parameter.numel() <= MAX_ENTRIES
    )


class Muon(torch.optim.AdamW):
    """Groups marked `orthogonal` take Muon's steps, sized like AdamW's; the others take AdamW's own.

    timm's and PyTorch's optimisers orthogonalise in bfloat16, which takes ten times as long on most CPUs.
    """

    def step(self, closure: Callable[[], Any] | None = None) -> Any:  # type: ignore[override]
        loss = closure() if closure else None
        for group in self.param_groups:
            if not group["orthogonal"]:
                continue
            for parameter in group["params"]:
                if parameter.grad is not None and _is_matrix(parameter):
                    self._move(parameter, parameter.grad, group)
                    parameter.grad = None  # so that AdamW passes it over
        super().step()
        return loss

    @torch.no_grad()
    def _move(self, parameter: Tensor, gradient: Tensor, group: dict[str, Any]) -> None:
        state = self.state[parameter]
        beta = group["betas"][0]
        if not state:  # AdamW expects a step count when it loads a checkpoint
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(parameter))
        momentum = state["momentum"].lerp_(gradient, 1 - beta)
        nesterov = gradient.lerp(momentum, beta).flatten(1)
        with torch.autocast(parameter.device.type, enabled=False):
            direction = zeropower_via_newtonschulz(
                nesterov, len(COEFFICIENTS), COEFFICIENTS, dtype=torch.float32
            )
        # The entries of an orthogonal matrix have a root mean square of 1 / sqrt(longer side).
        step_size = group["lr"] * ADAMW_STEP_SIZE * max(nesterov.shape) ** 0.5
        parameter.mul_(1 - group["lr"] * group["weight_decay"])
        parameter.sub_(direction.reshape(parameter.shape), alpha=step_size)
