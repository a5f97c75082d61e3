"""Pre-training by masked reconstruction of both the crop and its lineage."""

from torch import Tensor

from plankexp.data.augment import CropBatch
from plankexp.tasks.mae import MaeTask


class UrFoundTask(MaeTask):
    def training_step(self, batch: CropBatch) -> Tensor:
        result = self.reconstruct(batch)
        text = self.network.text_loss(result, batch.labels)
        return self.log_losses({"pixels": self.network.loss(result), "text": text})
