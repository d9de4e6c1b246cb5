"""Finding the dataset configs in a config, and loading the annotations that they name."""

from collections.abc import Iterator
from pathlib import Path

from mmengine import Config, ConfigDict

from mmskel.data.annotations import Annotations
from mmskel.data.clip import Clip
from mmskel.data.raters import validate_single_rater
from mmskel.errors import InputError
from mmskel_ext.checkpoints.training_data import TrainingData, compute_identity, merge_training_data
from mmskel_ext.datasets.batched import load_cached_annotations

# In a pair of splits, the name suffix of the split that each phase reads.
SPLIT_SUFFIXES = {"train": "train", "val": "val", "test": "val"}


def iter_dataset_configs(cfg: Config, *phases: str) -> Iterator[ConfigDict]:
    """Yield the dataset configs that have an ``ann_file``, including those inside dataset wrappers.

    Args:
        cfg: The config.
        *phases: Any of 'train', 'val' and 'test'; by default all three.
    """
    pending = [(cfg.get(f"{phase}_dataloader") or {}).get("dataset") for phase in phases or SPLIT_SUFFIXES]
    while pending:
        dataset = pending.pop(0)
        if isinstance(dataset, dict):
            pending += [dataset.get("dataset"), *dataset.get("datasets", ())]
            if "ann_file" in dataset:
                yield dataset


def get_pickle_datasets(cfg: Config, *phases: str) -> list[ConfigDict]:
    """Return the dataset configs of ``phases`` (by default all) that read an annotation pickle, of any class."""
    return [
        dataset
        for dataset in iter_dataset_configs(cfg, *phases)
        if str(dataset.get("type")).endswith(("PoseDataset", "WindowDataset"))
        or str(dataset.ann_file).endswith((".pkl", ".pickle"))
    ]


def get_annotation_path(dataset: ConfigDict) -> Path:
    """Return the path of the annotation file of the config ``dataset``."""
    if dataset.ann_file is None:
        raise InputError("The config's ann_file is not set. Pass --ann-file FILE; `mmskel prepare files` writes one.")
    return Path(dataset.get("data_root") or "", dataset.ann_file)


def has_annotation_file(dataset: ConfigDict) -> bool:
    """Return whether the config ``dataset`` names an annotation file that exists."""
    return bool(dataset.ann_file) and get_annotation_path(dataset).exists()


def load_dataset_annotations(dataset: ConfigDict) -> Annotations:
    """Load and validate the file of the config ``dataset``. A valid file is safe for the stock ``PoseDataset`` too."""
    return load_cached_annotations(
        get_annotation_path(dataset), dataset.get("label_key", "label"), dataset.get("rater")
    )


def get_empty_evaluation_datasets(cfg: Config, *phases: str) -> list[ConfigDict]:
    """Return the dataset configs of ``phases`` whose split is stored without clips, as by ``--val-fraction 0``."""
    train_datasets = get_pickle_datasets(cfg, "train")
    return [
        dataset
        for dataset in filter(has_annotation_file, get_pickle_datasets(cfg, *phases))
        if dataset not in train_datasets and load_dataset_annotations(dataset).splits.get(dataset.get("split")) == []
    ]


def validate_raters(cfg: Config) -> None:
    """Raise ``InputError`` unless each recording that ``cfg`` reads has one rater, or its datasets select one."""
    for dataset in get_pickle_datasets(cfg):
        validate_single_rater(load_dataset_annotations(dataset))


def load_split_clips(dataset: ConfigDict) -> list[Clip]:
    """Load the clips or recordings in the split of the config ``dataset``."""
    annotations = load_dataset_annotations(dataset)
    return [annotations.clips[index] for index in annotations.get_split_indices(dataset.get("split"))]


def load_training_data(cfg: Config) -> TrainingData:
    """Compute the fingerprints, the sketches and the identity of the training splits of ``cfg``."""
    return merge_training_data([TrainingData.from_split(*split) for split in _load_training_splits(cfg)])


def load_training_identity(cfg: Config) -> str:
    """Compute ``load_training_data(cfg).identity`` alone, which is faster."""
    records = [TrainingData(compute_identity(*split)) for split in _load_training_splits(cfg)]
    return merge_training_data(records).identity


def _load_training_splits(cfg: Config) -> list[tuple[Annotations, str | None]]:
    return [(load_dataset_annotations(dataset), dataset.get("split")) for dataset in get_pickle_datasets(cfg, "train")]
