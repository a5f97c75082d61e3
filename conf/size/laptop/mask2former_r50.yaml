# The layers keep their published sizes, which the COCO weights need.
points: 2048
