"""Dense features: the ViT says what is where, and a convolutional stem supplies the edges."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from plankexp.models.backbone import TAPS, Backbone
from plankexp.models.layers import conv_block, full_precision, resize_like
from plankexp.settings import SeededSettings

DARK = 0.03  # of white; below this, differences are mostly noise


class Features(NamedTuple):
    context: Tensor  # stride 8, `width` channels
    middle: Tensor  # stride 4, half as many
    fine: Tensor  # stride 2, a quarter as many
    seeds: Tensor  # (B, 1, h, w) at stride 4: logits that exactly one animal is here


class PixelDecoder(nn.Module):
    def __init__(self, backbone_width: int, settings: SeededSettings) -> None:
        super().__init__()
        self.vit_zoom, self.log_light = settings.vit_zoom, settings.log_light
        width, half, quarter = settings.width, settings.width // 2, settings.width // 4
        # Even kernels keep each cell centred on the pixels that it stands for.
        self.stem2 = conv_block(3, quarter, 4, 2)
        self.stem4 = nn.Sequential(conv_block(quarter, half, 2, 2), conv_block(half, half))
        self.stem8 = nn.Sequential(conv_block(half, width, 2, 2), conv_block(width, width))
        self.fuse = conv_block(len(TAPS) * backbone_width, width, 1)
        self.mix8, self.reduce8 = conv_block(width, width), nn.Conv2d(width, half, 1)
        self.mix4, self.reduce4 = conv_block(half, half), nn.Conv2d(half, quarter, 1)
        self.mix2 = nn.Conv2d(quarter, quarter, 3, padding=1)
        self.seeds = nn.Conv2d(half, 1, 1)
        nn.init.constant_(self.seeds.bias, -3)  # type: ignore[arg-type]
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, backbone: Backbone, images: Tensor) -> Features:
        # In the logarithm, a translucent body makes the same step in a dim corner as in full light.
        light = 2 * (images + DARK).log() + 2 if self.log_light else backbone.normalise(images)
        stem2 = self.stem2(light.contiguous(memory_format=torch.channels_last))
        stem4 = self.stem4(stem2)
        stem8 = self.stem8(stem4)
        maps = backbone(F.interpolate(images, scale_factor=self.vit_zoom, mode="area"))
        context = self.mix8(stem8 + resize_like(self.fuse(torch.cat(maps, dim=1)), stem8))
        middle = self.mix4(stem4 + resize_like(self.reduce8(context), stem4))
        fine = self.mix2((stem2 + resize_like(self.reduce4(middle), stem2)).relu_())
        # In half precision a plateau's cells tie, and each would count as a peak.
        with full_precision(images):
            weight, bias = (part.float() for part in self.seeds.parameters())
            return Features(context, middle, fine, F.conv2d(middle.float(), weight, bias))
