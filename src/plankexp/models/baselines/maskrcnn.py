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
        """Each mask stays in its box: torchvision's own last step would paste it on a whole tile."""
        model, detections = self.model, []
        prepared, _ = model.transform(list(images))
        features = model.backbone(prepared.tensors.contiguous(memory_format=torch.channels_last))
        for found in model.roi_heads(features, model.rpn(prepared, features)[0], prepared.image_sizes)[0]:
            scores = found["scores"].float()
            kept = nms(found["boxes"].float(), scores, SAME_BOX_ABOVE)
            saturated = int((scores > 0.5).sum()) >= 0.9 * self.limit
            logits = F.pad(found["masks"][kept, 0].float(), (1, 1, 1, 1)) - 0.5
            low, high = found["boxes"][kept].float().split(2, dim=1)
            half_sides = (high - low) / 2 * logits.shape[2] / (logits.shape[2] - 2)
            windows = torch.cat([half_sides.diag_embed(), (low + high)[..., None] / 2], dim=2)
            # Its score is the probability of its class.
            labels, scores = found["labels"][kept] - 1, scores[kept]
            detections.append(Detections(logits, scores, labels, scores, saturated, windows))
        return detections


def _as_float(module: nn.Module, inputs: Any, outputs: Any) -> Any:
    return tree_map_only(Tensor, torch.Tensor.float, outputs)
