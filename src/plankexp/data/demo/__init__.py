"""The built-in demo: drawn zooplankton, so that everything runs without a download."""

from plankexp.data.demo.dataset import write_demo

__all__ = ["write_demo"]
