"""One training job: its settings, folder, stages and logs."""
