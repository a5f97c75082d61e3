"""The parts of the ready model's dataset."""
