"""Runs silx's convolution, statistics and median filter on seeded pictures."""

import numpy as np
from silx.opencl.convolution import Convolution
from silx.opencl.medfilt import MedianFilter2D
from silx.opencl.statistics import Statistics

picture = np.random.default_rng(5).random((512, 512), np.float32)
blurred = Convolution(picture.shape, np.array([1, 4, 6, 4, 1], np.float32) / 16)(picture)
print(Statistics(template=picture)(blurred).mean)
corner = np.ascontiguousarray(picture[:64, :64])
print(MedianFilter2D(corner.shape, (9, 9)).medfilt2d(corner).sum())
