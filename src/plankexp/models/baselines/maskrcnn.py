"""torchvision's Mask R-CNN with a ResNet and a feature pyramid."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils._pytree import tree_map_only
from torchvision.models.detection import MaskRCNN, MaskRCNN_ResNet50_FPN_Weights
from torchvision.models.detection.backbone_utils import BackboneWithFPN
from torchvision.ops import masks_to_boxes, nms

from plankexp.models.baselines.resnet import coco_weights, create_resnet, load_all_but, load_imagenet
from plankexp.models.segmenter import MIN_SCORE, Detections, Segmenter
from plankexp.settings import MaskRcnnSettings, ResNetSettings

SAME_BOX_ABOVE = 0.7  # IoU at which boxes of different classes are one animal


class MaskRcnn(Segmenter):
    skips_parameters = True  # a pyramid level may get no region

    def __init__(self, resnet: ResNetSettings, classes: int, settings: MaskRcnnSettings, size: int) -> None:
        super().__init__()
        self.limit = settings.detections
        body = create_resnet(resnet)
        stages = {f"layer{index + 1}": str(index) for index in range(4)}
        self.model: Any = MaskRCNN(
            BackboneWithFPN(body, stages, body.feature_info.channels(), settings.width),
            classes + 1,
            min_size=size,
            max_size=size,
            rpn_post_nms_top_n_test=settings.proposals,
            box_batch_size_per_image=settings.regions,
            box_score_thresh=MIN_SCORE,
            box_detections_per_img=settings.detections,
        )
        if resnet.init == "coco":
            for module in self.backbone.modules():
                if hasattr(module, "eps"):
                    module.eps = 0.0  # as torchvision's COCO weights were trained
        # torchvision computes boxes in the type of these outputs, and bfloat16 would round them to 2 px.
        heads = self.model.roi_heads
        for module in (self.model.backbone, self.model.rpn.head, heads.box_predictor, heads.mask_predictor):
            module.register_forward_hook(_as_float)

    @property
    def backbone(self) -> Any:  # type: ignore[override]
        return self.model.backbone.body

    def load_published(self, resnet: ResNetSettings) -> None:
        if resnet.init == "imagenet":
            load_imagenet(self.backbone, resnet)
            return
        weights = coco_weights("maskrcnn", MaskRCNN_ResNet50_FPN_Weights.COCO_V1.url, resnet.files.maskrcnn)
        fresh = ("roi_heads.box_predictor.", "roi_heads.mask_predictor.mask_fcn_logits.")
        load_all_but(self.model, weights, fresh, "maskrcnn")

    def losses(self, images: Tensor, masks: Tensor, labels: Tensor, valid: Tensor) -> dict[str, Tensor]:
        targets = []
        for image_masks, image_labels, used in zip(masks, labels, valid):
            boxes = masks_to_boxes(image_masks[used]).float()
            boxes[:, 2:] += 1  # half-open
            targets.append(
                {"boxes": boxes, "labels": image_labels[used] + 1, "masks": image_masks[used].byte()}
            )
        return {
            name.removeprefix("loss_"): value for name, value in self.model(list(images), targets).items()
        }

    def detect(self, images: Tensor) -> list[Detections]:
        """Unlike torchvision's own steps, it makes no mask of a duplicate, and leaves each in its box."""
        model, heads = self.model, self.model.roi_heads
        prepared, _ = model.transform(list(images))
        features = model.backbone(prepared.tensors.contiguous(memory_format=torch.channels_last))
        proposals, sizes = model.rpn(prepared, features)[0], prepared.image_sizes
        features = {name: level.contiguous() for name, level in features.items()}  # or each pooling would
        judged = heads.box_predictor(heads.box_head(heads.box_roi_pool(features, proposals, sizes)))
        boxes, scores, labels = heads.postprocess_detections(*judged, proposals, sizes)
        kept = [nms(*tile, SAME_BOX_ABOVE) for tile in zip(boxes, scores)]
        pooled = heads.mask_roi_pool(features, [own[chosen] for own, chosen in zip(boxes, kept)], sizes)
        masks = heads.mask_predictor(heads.mask_head(pooled)).split([len(chosen) for chosen in kept])
        return [self._detections(*tile) for tile in zip(boxes, scores, labels, kept, masks)]

    def _detections(
        self, boxes: Tensor, scores: Tensor, labels: Tensor, kept: Tensor, masks: Tensor
    ) -> Detections:
        """`masks` has every class's logits for the boxes that are `kept`."""
        own = masks[torch.arange(len(kept), device=kept.device), labels[kept]]
        logits = F.pad(own.sigmoid(), (1, 1, 1, 1)) - 0.5
        low, high = boxes[kept].split(2, dim=1)
        half_sides = (high - low) / 2 * logits.shape[2] / (logits.shape[2] - 2)
        windows = torch.cat([half_sides.diag_embed(), (low + high)[..., None] / 2], dim=2)
        saturated = int((scores > 0.5).sum()) >= 0.9 * self.limit
        # Its score is the probability of its class.
        return Detections(logits, scores[kept], labels[kept] - 1, scores[kept], saturated, windows)


def _as_float(module: nn.Module, inputs: Any, outputs: Any) -> Any:
    return tree_map_only(Tensor, torch.Tensor.float, outputs)
