"""Ta-CNN's layers and Muon's iteration as CPU kernels in float32. Importing a module here imports Numba.

``branches.py`` runs the stem, CAG and VAG, and ``trunk.py`` all that follows. The kernels below them trust their
indices. No result depends on the number of threads.
"""
