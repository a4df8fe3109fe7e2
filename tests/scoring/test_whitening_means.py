import numpy as np

from gmia_dist.scoring.whitening import label_means


def test_the_means_of_more_labels_than_a_square_matrix_could_hold():
    labels = np.random.default_rng(0).permutation(np.repeat(np.arange(300_000), 2))
    rows = np.stack([labels, 0 * labels], axis=1).astype(np.float32)
    means = label_means(np.stack([rows, rows + 1]), labels)
    np.testing.assert_array_equal(means[1], np.c_[np.arange(300_000), np.zeros(300_000)] + 1)
