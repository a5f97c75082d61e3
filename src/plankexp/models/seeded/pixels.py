"""Dense features: the ViT says what is where, and a convolutional stem supplies the edges."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from plankexp.models.backbone import TAPS, Backbone
from plankexp.models.layers import resize_like


class Features(NamedTuple):
    context: Tensor  # stride 8, `width` channels
    middle: Tensor  # stride 4, half as many
    fine: Tensor  # stride 2, a quarter as many
    seeds: Tensor  # (B, 1, h, w) at stride 4: logits that exactly one animal is here


def _conv(before: int, after: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, kernel, stride, (kernel - 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


class PixelDecoder(nn.Module):
    def __init__(self, backbone_width: int, width: int) -> None:
        super().__init__()
        half, quarter = width // 2, width // 4
        # Even kernels keep each cell centred on the pixels that it stands for.
        self.stem2 = _conv(3, quarter, 4, 2)
        self.stem4 = nn.Sequential(_conv(quarter, half, 2, 2), _conv(half, half))
        self.stem8 = nn.Sequential(_conv(half, width, 2, 2), _conv(width, width))
        self.fuse = _conv(len(TAPS) * backbone_width, width, 1)
        self.mix8, self.reduce8 = _conv(width, width), nn.Conv2d(width, half, 1)
        self.mix4, self.reduce4 = _conv(half, half), nn.Conv2d(half, quarter, 1)
        self.mix2 = nn.Conv2d(quarter, quarter, 3, padding=1)
        self.seeds = nn.Conv2d(half, 1, 1)
        nn.init.constant_(self.seeds.bias, -3)  # type: ignore[arg-type]
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, backbone: Backbone, images: Tensor) -> Features:
        stem2 = self.stem2(backbone.normalise(images).contiguous(memory_format=torch.channels_last))
        stem4 = self.stem4(stem2)
        stem8 = self.stem8(stem4)
        context = self.mix8(stem8 + resize_like(self.fuse(torch.cat(backbone(images), dim=1)), stem8))
        middle = self.mix4(stem4 + resize_like(self.reduce8(context), stem4))
        fine = self.mix2((stem2 + resize_like(self.reduce4(middle), stem2)).relu_())
        # In half precision a plateau's cells tie, and each would count as a peak.
        with torch.autocast(images.device.type, enabled=False):
            return Features(context, middle, fine, self.seeds(middle.float()))
