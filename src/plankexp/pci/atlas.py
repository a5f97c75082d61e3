"""Pictures of many sizes packed in one tensor, so that a whole batch of them is warped in one call."""

from collections.abc import Sequence
from math import ceil, log2, sqrt
from typing import Any

import cv2
import numpy as np
import torch
from kornia.geometry.transform import remap
from numpy.typing import NDArray
from torch import Tensor, nn


class Atlas(nn.Module):
    """Holds each (height, width, channels) picture at the halvings that `scales` (least, most) call for.

    Outside a picture lies its mirror image if `mirrored`, else zeros.
    """

    sheet: Tensor  # (1, channels, height, width)
    frames: Tensor  # (pictures, levels, 4): x, y, width, height on the sheet
    sizes: Tensor  # (pictures, 2): width, height as given

    def __init__(self, pictures: Sequence[NDArray[Any]], scales: tuple[float, float], mirrored: bool) -> None:
        super().__init__()
        self.mirrored = mirrored
        self.top_scale = min(scales[1], 1)
        self.levels = 1 + max(0, int(log2(self.top_scale / scales[0])))
        sizes = np.array([picture.shape[1::-1] for picture in pictures])
        level_scales = self.top_scale / 2 ** np.arange(self.levels)
        frames = _pack(np.maximum((sizes[:, None] * level_scales[:, None]).round(), 1).astype(int))
        width, height = (frames[..., :2] + frames[..., 2:]).max((0, 1)) + 1
        sheet = np.zeros((pictures[0].shape[2], height, width), np.float32)
        for picture, levels in zip(pictures, frames):
            for x, y, w, h in levels:
                reduced = cv2.resize(picture, (w, h), interpolation=cv2.INTER_AREA)
                sheet[:, y : y + h, x : x + w] = reduced.transpose(2, 0, 1)
        for name, values in (("sheet", sheet[None]), ("frames", frames), ("sizes", sizes)):
            self.register_buffer(name, torch.from_numpy(values).float(), persistent=False)

    def forward(self, index: Tensor, to_picture: Tensor, size: int) -> Tensor:
        """Views (N, channels, size, size) of pictures `index` (N,).

        `to_picture` (N, 2, 3) maps a view's (x, y, 1) to the picture's, with (0, 0) at a top left corner.
        """
        stride = to_picture[:, :, 0].norm(dim=1)  # picture pixels per view pixel
        level = (stride * self.top_scale).log2().floor().clamp(0, self.levels - 1).long()
        origin, extent = self.frames[index, level][..., None, None].split(2, dim=1)
        affine = (to_picture[..., None] * (extent / self.sizes[index][..., None, None]))[..., None]
        centres = torch.arange(size, device=index.device) + 0.5
        position = (affine[:, :, 0] * centres + affine[:, :, 2]) + affine[:, :, 1] * centres[:, None]
        if self.mirrored:
            position = extent - (position.remainder(2 * extent) - extent).abs()
        # Half a pixel inside the frame repeats its edge; half a pixel outside reaches the empty gutter.
        inset = 0.5 if self.mirrored else -0.5
        position = position.clamp_(min=inset).clamp_(max=extent - inset).add_(origin - 0.5)
        sheet = self.sheet.expand(len(index), -1, -1, -1)
        # Nothing lies past the sheet. Zero padding would go to cuDNN, which copies the sheet for each view.
        return remap(sheet, position[:, 0], position[:, 1], padding_mode="border", align_corners=True)


def _pack(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    """Frames (..., 4) on shelves, tallest first, for sizes (..., 2), with a pixel's gutter around each."""
    flat = sizes.reshape(-1, 2)
    shelf_width = max(flat[:, 0].max() + 2, ceil(sqrt((flat + 1).prod(1).sum())))
    corners = np.zeros_like(flat)
    x = y = next_y = 1
    for index in np.argsort(-flat[:, 1], kind="stable"):
        width, height = flat[index]
        if x + width > shelf_width:
            x, y = 1, next_y
        corners[index] = x, y
        x, next_y = x + width + 1, max(next_y, y + height + 1)
    return np.concatenate([corners.reshape(sizes.shape), sizes], axis=-1)
