"""Tensor operations on batches, independent of MMAction2. N clips, M persons, T frames, V joints, C coordinates."""
