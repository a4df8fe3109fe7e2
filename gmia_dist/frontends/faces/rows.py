"""The columns of a photo's segments. Each of its faces is a row, the main one first."""

import numpy as np

from gmia_dist.frontends.faces.grid import GRID

OTHERS = GRID**2 + 5  # columns after the embedding, which is as wide as the network makes it

EMBEDDING = np.s_[:-OTHERS]  # of unit length
CROP = np.s_[-OTHERS:-5]  # the segment of `faces`, if the picture is a face crop; else zeros
BOX = np.s_[-5:-1]  # pixels: left, top, right, bottom
SEEN = -1  # 0 where no face was seen and the picture was taken whole, else 1
