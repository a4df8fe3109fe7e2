"""The columns of a photo's segments. Each of its faces is a row, the main one first."""

import numpy as np

from gmia_dist.frontends.faces.grid import GRID

BOX = np.s_[:4]  # pixels: left, top, right, bottom
SEEN = 4  # 0 where no face was seen and the picture was taken whole, else 1
CROP = np.s_[5 : 5 + GRID**2]  # the segment of `faces`, if the picture is a face crop; else zeros
EMBEDDING = np.s_[CROP.stop :]  # of unit length, and as wide as the network makes it
