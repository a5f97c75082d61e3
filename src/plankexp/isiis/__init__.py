"""ISIIS line-scan video, after Panaïotis et al. 2022 (doi:10.3389/fmars.2022.870005)."""

SENSOR_PIXELS, SENSOR_UM_PER_PX = 2048, 51.0
LINE_RATE = 28_000.0  # a second
