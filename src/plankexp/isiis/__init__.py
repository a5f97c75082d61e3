"""ISIIS line-scan video, after Panaïotis et al. 2022 (doi:10.3389/fmars.2022.870005)."""
