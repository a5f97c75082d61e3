"""Whether a JPEG lacks some of its data. The usual decoder makes up the rest without an error."""

import numpy as np

from plankexp.data.images.bit_depth import Raw

MAGIC = b"\xff\xd8\xff"
PROGRESSIVE_FRAME = b"\xff\xc2"  # a marker
FILLED_IN = 128  # the grey of a block without data
HALF_BLOCK = 4  # pixels


def lacks_data(content: bytes, decoded: Raw) -> bool:
    """Missing data leaves grey blocks, or a blur in a progressive file. Only these are decoded again."""
    if PROGRESSIVE_FRAME not in content and not _has_grey_block(decoded):
        return False
    import av  # slow to import, and few files need it

    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"err_detect": "explode"}
    try:
        decoder.decode(av.Packet(content))
    except av.InvalidDataError:
        return True
    except av.FFmpegError:  # such as a rare kind of JPEG that it does not know
        return False
    return False


def _has_grey_block(decoded: Raw) -> bool:
    samples = np.atleast_3d(decoded[::HALF_BLOCK, ::HALF_BLOCK])
    is_grey = np.ones(samples.shape[:2], bool)
    for channel in range(samples.shape[2]):
        is_grey &= samples[..., channel] == FILLED_IN
    return bool((is_grey[1:, 1:] & is_grey[1:, :-1] & is_grey[:-1, 1:] & is_grey[:-1, :-1]).any())
