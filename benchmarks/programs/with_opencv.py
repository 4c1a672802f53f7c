"""Runs common operations of OpenCV on a seeded 1080p picture, through OpenCL."""

import cv2
import numpy as np

assert cv2.ocl.haveOpenCL(), "OpenCV finds no OpenCL device"
coarse = np.random.default_rng(1).integers(0, 256, (135, 240, 3), np.uint8)
color = cv2.UMat(cv2.resize(coarse, (1920, 1080), interpolation=cv2.INTER_CUBIC))
gray = cv2.cvtColor(color, cv2.COLOR_BGR2GRAY)
floats = cv2.multiply(gray, 1 / 255, dtype=cv2.CV_32F)
turn = cv2.getRotationMatrix2D((960, 540), 7, 0.9)
results = [
    cv2.cvtColor(color, cv2.COLOR_BGR2HSV),
    cv2.GaussianBlur(gray, (7, 7), 1.5),
    cv2.medianBlur(gray, 3),
    cv2.pyrDown(gray),
    cv2.Sobel(floats, cv2.CV_32F, 1, 0),
    cv2.resize(color, (1280, 720)),
    cv2.warpAffine(gray, turn, (1920, 1080)),
    cv2.threshold(gray, 128, 255, cv2.THRESH_BINARY)[1],
    cv2.erode(gray, np.ones((5, 5), np.uint8)),
    cv2.equalizeHist(gray),
    cv2.exp(floats),
    cv2.addWeighted(gray, 0.3, cv2.flip(gray, 1), 0.7, 2),
    cv2.transpose(gray),
]
print("checksum", sum(float(each.get().sum()) for each in results), cv2.sumElems(floats)[0])
