"""Scale bars, captions and corner marks that an instrument burnt into a crop."""

import cv2
import numpy as np

from plankexp.data.cutouts import dilate
from plankexp.data.images import Image
from plankexp.instances import Mask

INK_BELOW = 45  # grey levels from pure black or white


def without_ink(pixels: Image) -> Image:
    """Ink is thin and pure black or white. So can an antenna be, hence a crop needs a bar to be touched."""
    for grey in (pixels.max(2), 255 - pixels.min(2)):
        if grey.min() < INK_BELOW and np.median(grey) > 2 * INK_BELOW and (stroke := _bar_thickness(grey)):
            side = np.ones((stroke + 2, stroke + 2), np.uint8)
            ink = (grey < INK_BELOW) & (cv2.morphologyEx(grey, cv2.MORPH_BLACKHAT, side) > INK_BELOW)
            return cv2.inpaint(pixels, dilate(ink, 1).view(np.uint8), 2, cv2.INPAINT_TELEA)
    return pixels


def _bar_thickness(grey: Image) -> int:
    """Of a solid, level bar with sharp edges in the crop's top or bottom third; 0 if there is none."""
    _, _, boxes, _ = cv2.connectedComponentsWithStats((grey < INK_BELOW).view(np.uint8))
    for x, y, width, height, area in boxes[1:].tolist():
        outer = y + height < len(grey) / 3 or y > 2 * len(grey) / 3
        if outer and width >= max(8, 2.5 * height) and area >= 0.9 * width * height:
            beside: Mask = grey[max(y - 1, 0), x : x + width] > 0.8 * np.median(grey)
            if beside.mean() > 0.8:
                return max(height, 3)
    return 0
