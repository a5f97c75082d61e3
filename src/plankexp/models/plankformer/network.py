"""Mask2Former's learned queries, decoded by masked attention, and PlankFormer, which puts it on a ViT."""

from abc import abstractmethod

import torch
from torch import Tensor, nn

from plankexp.models.backbone import Backbone
from plankexp.models.layers import Attention, full_precision, mlp, resize_like, tokens
from plankexp.models.plankformer.loss import mask_logits, set_losses
from plankexp.models.plankformer.pixels import LEVELS, PixelDecoder, Pyramid, positions
from plankexp.models.segmenter import MIN_SCORE, Detections, Segmenter
from plankexp.settings import Mask2FormerSettings

SATURATED_ABOVE = 0.9  # share of the queries that are in use


class QueryLayer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.cross, self.among = Attention(width), Attention(width)
        self.feed_forward = mlp(width, 8 * width, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))

    def forward(self, queries: Tensor, at: Tensor, keys: Tensor, values: Tensor, allowed: Tensor) -> Tensor:
        queries = self.norms[0](queries + self.cross(queries + at, keys, values, allowed))
        queries = self.norms[1](queries + self.among(queries + at, queries + at, queries))
        return self.norms[2](queries + self.feed_forward(queries))


class QueryDecoder(nn.Module):
    def __init__(self, width: int, queries: int, layers: int, classes: int) -> None:
        super().__init__()
        self.width = width
        self.query_embedding = nn.Parameter(torch.randn(queries, width))
        self.position_embedding = nn.Parameter(torch.randn(queries, width))
        self.level_embedding = nn.Parameter(torch.randn(LEVELS, width))
        self.layers = nn.ModuleList(QueryLayer(width) for _ in range(layers))
        self.norm = nn.LayerNorm(width)
        self.classes, self.mask_head = nn.Linear(width, classes + 1), mlp(width, width, width, width)
        for parameter in self.layers.parameters():
            if parameter.ndim > 1:
                nn.init.xavier_uniform_(parameter)

    def forward(self, pixels: Tensor, maps: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Class logits (L, B, Q, classes + 1) and mask embeddings, before and after each layer."""
        values = [tokens(level) + embedding for level, embedding in zip(maps, self.level_embedding)]
        keys = [v + positions(level.shape[2:], self.width, v.device) for v, level in zip(values, maps)]
        # Masks are linear in the features, so shrinking these shrinks every layer's masks.
        shrunk = [resize_like(pixels.detach(), level) for level in maps]
        queries = self.query_embedding.expand(len(pixels), -1, -1)
        states = [self.norm(queries)]
        for index, layer in enumerate(self.layers):
            level = index % LEVELS
            allowed = mask_logits(self.mask_head(states[-1]).detach(), shrunk[level]).flatten(2) >= 0
            allowed |= ~allowed.any(2, keepdim=True)  # an empty mask may look anywhere
            queries = layer(queries, self.position_embedding, keys[level], values[level], allowed)
            states.append(self.norm(queries))
        stacked = torch.stack(states)
        return self.classes(stacked), self.mask_head(stacked)


class Mask2Former(Segmenter):
    def __init__(
        self, backbone: nn.Module, pyramid: Pyramid, classes: int, settings: Mask2FormerSettings
    ) -> None:
        super().__init__()
        self.backbone, self.pyramid, self.points = backbone, pyramid, settings.points
        self.pixels = PixelDecoder(settings.width, settings.pixel_layers)
        self.queries = QueryDecoder(settings.width, settings.queries, settings.query_layers, classes)

    @abstractmethod
    def maps(self, images: Tensor) -> list[Tensor]:
        """What the pyramid takes, finest first."""

    def _decode(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        pixels, maps = self.pixels(self.pyramid(self.maps(images), images.shape[2:]))
        return *self.queries(pixels, maps), pixels

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The last layer's class logits (B, Q, classes + 1) and mask logits (B, Q, h, w)."""
        class_logits, embeddings, pixels = self._decode(images)
        return class_logits[-1].float(), mask_logits(embeddings[-1], pixels).float()

    def losses(self, images: Tensor, masks: Tensor, labels: Tensor, valid: Tensor) -> dict[str, Tensor]:
        decoded = self._decode(images)
        with full_precision(images):
            return set_losses(*decoded, masks.float(), labels, valid, self.points)

    def detect(self, images: Tensor) -> list[Detections]:
        """Each query gives one object at most, scored by being any class at all."""
        class_logits, logits = self(images)
        present = 1 - class_logits.softmax(-1)[..., -1]
        inside = logits > 0
        scores = present * (logits.sigmoid() * inside).sum((2, 3)) / inside.sum((2, 3)).clamp(min=1)
        confidences, labels = class_logits[..., :-1].softmax(-1).max(-1)
        saturated = ((scores > 0.5).float().mean(1) >= SATURATED_ABOVE).tolist()
        parts = (logits, scores, labels, confidences)
        return [
            Detections(*(part[tile, kept] for part in parts), saturated=saturated[tile])  # type: ignore[misc]
            for tile, kept in enumerate(scores >= MIN_SCORE)
        ]


class PlankFormer(Mask2Former):
    def __init__(self, backbone: Backbone, classes: int, settings: Mask2FormerSettings) -> None:
        channels = [backbone.width] * 3 + [2 * backbone.width]
        super().__init__(backbone, Pyramid(channels, [backbone.patch] * 4, settings.width), classes, settings)

    def maps(self, images: Tensor) -> list[Tensor]:
        """Block 5 gives strides 4 and 8, block 8 stride 16, and block 16 with the last one stride 32."""
        fifth, eighth, *late = self.backbone(images)
        return [fifth, fifth, eighth, torch.cat(late, dim=1)]
