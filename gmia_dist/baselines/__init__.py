"""The methods that GMIA is compared with. Those named here work on arrays, by themselves."""

from gmia_dist.baselines.subspaces import Subspace, discriminability, ica, lda, pca

__all__ = ["Subspace", "discriminability", "ica", "lda", "pca"]
