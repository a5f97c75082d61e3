"""Running one task under Lightning, in this process or in one process per device."""

import logging
import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import signature
from math import ceil
from pathlib import Path
from typing import Any, get_type_hints

import torch
from lightning import Callback, LightningDataModule, Trainer
from lightning.fabric.plugins.environments.lightning import find_free_network_port
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.utilities import rank_zero_only
from lightning.pytorch.utilities.exceptions import MisconfigurationException
from lightning.pytorch.utilities.warnings import PossibleUserWarning
from pydantic import TypeAdapter, ValidationError

from plankexp import hardware
from plankexp.errors import InputError
from plankexp.models.store import save_weights
from plankexp.progress import console
from plankexp.runs.callbacks import DivergenceGuard, StepBar
from plankexp.runs.journal import Journal
from plankexp.tasks.base import Task

OURS = ("callbacks", "logger", "default_root_dir", "plugins")  # Trainer arguments that a job sets itself
CHECKPOINTS = 10  # in a run; only the latest is kept
DEFAULTS = {"enable_model_summary": False, "num_sanity_val_steps": 0, "log_every_n_steps": 20}


def checked_arguments(given: Mapping[str, Any]) -> dict[str, Any]:
    """The `trainer.*` settings with the devices and precision that they come to on this machine."""
    _quieten()
    types = get_type_hints(Trainer.__init__)
    for name, value in given.items():
        if name not in signature(Trainer).parameters or name in OURS:
            raise InputError(f"trainer.{name}: there is no such setting")
        try:
            TypeAdapter(types[name] | None, config={"arbitrary_types_allowed": True}).validate_python(
                value, strict=True
            )
        except ValidationError as error:
            raise InputError(f"trainer.{name}={value}: {error.errors()[0]['msg']}") from error
    arguments = {name: value for name, value in given.items() if value is not None}
    if arguments.get("max_steps", 0) < 1:
        raise InputError("trainer.max_steps must be at least 1: the learning rate's schedule spans it")
    if arguments.get("accelerator", "auto") == "auto":
        arguments["accelerator"] = hardware.best_device().type
    try:
        probe = Trainer(**{**arguments, "logger": False})
    except (MisconfigurationException, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"trainer: {' '.join(str(error).split())}") from error
    if probe.num_nodes > 1:
        raise InputError("trainer.num_nodes: a job runs on one machine")
    arguments.setdefault("precision", hardware.best_precision(probe.strategy.root_device.type))
    return arguments


def count_devices(arguments: Mapping[str, Any]) -> int:
    return Trainer(**{**arguments, "logger": False}).num_devices


@dataclass
class Stage:
    """A task to fit. It resumes from the checkpoint in the journal's folder, if there is one."""

    title: str
    build: Callable[[], tuple[Task, LightningDataModule]]  # called in each process
    arguments: Mapping[str, Any]  # for the Trainer
    journal: Journal
    seed: int

    @property
    def checkpoint(self) -> Path:
        return self.journal.folder / "checkpoints" / "last.ckpt"

    @property
    def result(self) -> Path:
        """The trained network's weights."""
        return self.checkpoint.with_name("trained.safetensors")

    def run(self) -> None:
        if self.result.exists():
            return
        devices = count_devices(self.arguments)
        if devices == 1:
            self._fit()
            return
        # Lightning's own launcher reruns the command line, and with it a whole sweep.
        try:
            torch.multiprocessing.spawn(self._fit_as_rank, (devices, find_free_network_port()), devices)
        except torch.multiprocessing.ProcessRaisedException as error:
            _, found, message = str(error).strip().rpartition(f"{InputError.__name__}: ")
            raise InputError(message) if found else error from None

    def _fit_as_rank(self, rank: int, ranks: int, port: int) -> None:
        os.environ.update(
            LOCAL_RANK=str(rank), WORLD_SIZE=str(ranks), MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port)
        )
        rank_zero_only.rank = rank  # type: ignore[attr-defined]
        torch.set_num_threads(max(1, torch.get_num_threads() // ranks))
        self._fit()
        torch.distributed.destroy_process_group()

    def _fit(self) -> None:
        _quieten()
        hardware.keep_freed_memory()
        torch.manual_seed(self.seed)
        task, data = self.build()
        trainer = self._trainer()
        resumed = self.checkpoint if self.checkpoint.exists() else None
        if resumed and trainer.is_global_zero:
            console.print(f"Resuming from {resumed}")
        try:
            trainer.fit(task, datamodule=data, ckpt_path=resumed, weights_only=True)
        except torch.OutOfMemoryError as error:
            raise InputError(f"{self.title} ran out of memory; lower its batch_size") from error
        if trainer.is_global_zero:
            if trainer.global_step < trainer.max_steps:
                console.print(
                    f"{self.title} reached its limit at step {trainer.global_step} of {trainer.max_steps}"
                )
            self.journal.log_metrics({"steps_done": trainer.global_step}, trainer.global_step)
            save_weights(self.result, task.network)

    def _trainer(self) -> Trainer:
        arguments = {**DEFAULTS, **self.arguments}
        every, log_every = ceil(arguments["max_steps"] / CHECKPOINTS), arguments["log_every_n_steps"]
        callbacks: list[Callback] = [DivergenceGuard(every, log_every)]
        if arguments.pop("enable_progress_bar", True):
            callbacks.append(StepBar(self.title, log_every))
        if arguments.get("enable_checkpointing", True):
            folder, name = self.checkpoint.parent, self.checkpoint.stem
            callbacks.append(
                ModelCheckpoint(folder, name, every_n_train_steps=every, enable_version_counter=False)
            )
        return Trainer(
            **arguments,
            callbacks=callbacks,
            logger=self.journal,
            default_root_dir=self.journal.folder,
            enable_progress_bar=False,
        )


def _quieten() -> None:
    """Lightning's advice on workers, epochs and resuming does not apply to a numbered stream."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", ".*(exists and is not empty|LeafSpec|resuming from a checkpoint).*")
