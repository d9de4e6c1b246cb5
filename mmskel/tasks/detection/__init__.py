"""Event detection in recordings. ``docs/tasks/recordings.md`` describes the method.

Time is divided into bins of a few frames, and two networks score each bin, with the background last. The backbone takes
windows of ``BINS_PER_WINDOW`` bins (``scores``), and the context network takes features of several seconds on either
side (``features``, ``context``). Their weighted mean is split into independent ``channels``, and Viterbi ``decoding``
of each gives the events, for a whole recording (``detect``) or a stream (``online``).
"""
