"""The PCI stream for Lightning."""

from typing import Any

from torch.utils.data import DataLoader

from plankexp.data.stream import StreamDataModule
from plankexp.pci.painter import Painter
from plankexp.pci.plan import Plan


class PciDataModule(StreamDataModule):
    """Only plans cross to the training device; the pixels are made there.

    A validation batch is the index of one photo.
    """

    def __init__(self, painter: Painter, validation_photos: int, workers: int = 0) -> None:
        super().__init__(painter.planner.batch, painter.settings.batch_for(painter.size), workers)
        self.painter, self.validation_photos = painter, validation_photos

    def val_dataloader(self) -> DataLoader:
        return DataLoader(range(self.validation_photos), batch_size=None)  # type: ignore[arg-type]

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        return self.painter.to(batch.blur.device)(batch) if isinstance(batch, Plan) else batch
