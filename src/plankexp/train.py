"""`python -m plankexp.train`: the Hydra entry point."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from plankexp.errors import InputError, one_line_errors
from plankexp.files import digest
from plankexp.hardware import best_device
from plankexp.settings import Settings

PACKAGE = Path(__file__).parent
HOME = PACKAGE if (PACKAGE / "conf").is_dir() else PACKAGE.parents[1]  # installed, or a checkout
CONF = str(HOME / "conf")
PATH_SETTINGS = ("data.root", "out", "cache", "backbone.weights")


def compose(overrides: Sequence[str] = ()) -> Settings:
    """The settings that a command line with these overrides comes to."""
    _register()
    with _plain_errors(), hydra.initialize_config_dir(CONF, version_base="1.3"):
        return _settings(hydra.compose("config", [_lenient(override) for override in overrides]))


def main(arguments: Sequence[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    sweeping = bool({"-m", "--multirun"} & set(arguments))
    sys.argv[1:] = [_lenient(argument, sweeping) for argument in arguments]
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then leaves its errors to us
    _register()
    with one_line_errors(), _plain_errors():
        hydra.main(CONF, "config", version_base="1.3")(_job)()


def _job(config: DictConfig) -> None:
    if HydraConfig.get().mode == RunMode.MULTIRUN:
        _run(config, _job_name())  # Hydra goes on to the other jobs, then names the one that failed
    else:
        with one_line_errors(), _plain_errors():
            _run(config, "")


def _run(config: DictConfig, subfolder: str) -> None:
    settings = _settings(config)
    from plankexp.runs.job import run_job  # Lightning takes seconds to import; a typo should not wait

    run_job(settings, subfolder)


def _settings(config: DictConfig) -> Settings:
    return Settings.checked(OmegaConf.to_container(config, resolve=True, throw_on_missing=True))


def _register() -> None:
    store = ConfigStore.instance()
    preset = "gpu" if best_device().type == "cuda" else "laptop"
    store.store("hardware", {"defaults": [{"preset": preset}]})
    for path in (HOME / "experiments").glob("*.yaml"):
        store.store(path.stem, OmegaConf.load(path), group="experiment", package="_global_")
    OmegaConf.register_new_resolver("if_demo", _if_demo, replace=True)


def _if_demo(demo: Any, otherwise: Any, *, _root_: DictConfig) -> Any:
    return demo if _root_.data.root is None else otherwise


def _lenient(argument: str, sweeping: bool = False) -> str:
    """Let `trainer.*` name any of Lightning's arguments, and paths hold what Hydra's grammar trips on."""
    name, _, value = argument.partition("=")
    if name.lstrip("+").startswith("trainer."):
        return f"++{argument.lstrip('+')}"
    if (
        name in PATH_SETTINGS
        and value not in ("", "null")
        and value[0] not in "'\""
        and not (sweeping and "," in value)
    ):
        escaped = re.sub(r"(\\*)('|$)", lambda match: 2 * match[1] + ("\\'" if match[2] else ""), value)
        return f"{name}='{escaped}'"
    return argument


def _job_name() -> str:
    """A sweep job's subfolder: the settings that the sweep varies."""
    parse = OverridesParser.create().parse_overrides
    given = parse([argument for argument in sys.argv[1:] if "=" in argument and not argument.startswith("-")])
    constant = {override.key_or_group for override in given if not override.is_sweep_override()}
    name = ",".join(
        f"{override.key_or_group}={override.get_value_element_as_str()}"
        for override in parse(list(HydraConfig.get().overrides.task))
        if override.key_or_group not in constant
    )
    safe = re.sub(r"[^\w.,=+-]+", "_", name)[:120]
    return (name or "job") if safe == name else f"{safe}-{digest(name)[:6]}"


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Hydra's errors run to many lines, and advise adding a mistyped key with '+'."""
    try:
        yield
    except MissingConfigException as error:
        group, _, choice = str(error.missing_cfg_file).rpartition("/")
        raise InputError(f"{group}={choice}: choose from {', '.join(error.options or [])}") from error
    except OverrideParseException as error:
        raise InputError(f"cannot read '{error.override}': settings are written name=value") from error
    except (HydraException, OmegaConfBaseException) as error:
        first = str(error).strip().splitlines()[0]
        unknown = re.match(r"Could not override '(.+?)'", first)
        advice = "; to try several values, add -m" if first.startswith("Ambiguous") else ""
        raise InputError(f"{unknown[1]}: there is no such setting" if unknown else first + advice) from error


if __name__ == "__main__":
    main()
