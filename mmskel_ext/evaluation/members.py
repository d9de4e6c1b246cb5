"""The members of a test: its score sources, with their names and fusion weights."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mmskel.data.annotations import Annotations
from mmskel.data.raters import validate_single_rater
from mmskel.errors import InputError
from mmskel_ext.datasets.batched import load_cached_annotations
from mmskel_ext.evaluation.config import EvaluationConfig
from mmskel_ext.evaluation.sources import ScoreSource, load_score_sources


def load_members(paths: Sequence[str | Path], config: EvaluationConfig) -> list[ScoreSource]:
    """Load the sources in ``paths``, by default the config's work dir, each with its shortest unambiguous name."""
    sources = [
        source.apply_config(config) for path in paths or [config.work_dir] for source in load_score_sources(Path(path))
    ]
    qualified_names = defaultdict(set)
    for source in sources:
        qualified_names[source.name].add(source.qualified_name)
    members = [
        replace(source, name=source.qualified_name) if len(qualified_names[source.name]) > 1 else source
        for source in sources
    ]
    counts = Counter((member.name, member.fold, member.seed) for member in members)
    if duplicates := [name for (name, *_), count in counts.items() if count > 1]:
        raise InputError(f"{duplicates[0]} is given twice. To increase its weight, use --weights.")
    return members


def get_member_names(members: Sequence[ScoreSource]) -> list[str]:
    """Return the distinct names of ``members``, in order. The folds of one run share a name."""
    return list(dict.fromkeys(member.name for member in members))


def override_weights(members: Sequence[ScoreSource], weights: Sequence[float] | None) -> list[ScoreSource]:
    """Apply ``weights``, one for each name. The members become streams of one model, so that no other weight counts."""
    if weights is None:
        return list(members)
    names = get_member_names(members)
    if len(weights) != len(names):
        raise InputError(f"--weights has {len(weights)} numbers for {len(names)} members: {', '.join(names)}.")
    return [replace(member, model_key="", weight=weights[names.index(member.name)]) for member in members]


def load_test_annotations(members: Sequence[ScoreSource], config: EvaluationConfig) -> Annotations:
    """Load the annotation file of ``config`` or, if it has none, the one that the first checkpoint was trained on."""
    path = config.ann_file or next((member.ann_file for member in members if member.ann_file), None)
    if path is None:
        raise InputError("Neither the config nor a member names the test data. Pass --ann-file FILE.")
    return validate_single_rater(load_cached_annotations(path, config.label_key, config.rater))
