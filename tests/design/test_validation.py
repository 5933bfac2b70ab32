"""The folds that candidates are judged on."""

from dataclasses import replace

import numpy as np
import pytest
from support.training import dataset_of, waves

from fedflight._studies.design.inputs import holds_out_subjects, validation_set


def held_rows(dataset, run, seed=0):
    fold = validation_set(dataset, seed, run)
    assert sorted([*fold.train.source[1], *fold.test.source[1]]) == list(range(len(dataset.train)))
    return fold.test.source[1].tolist()


@pytest.mark.parametrize("has_subjects", [True, False])
def test_five_runs_hold_out_each_training_sample_once_and_more_runs_deal_again(has_subjects):
    dataset = dataset_of(waves())
    dataset = dataset if has_subjects else replace(dataset, train=replace(dataset.train, subjects=None))
    first, second = ([held_rows(dataset, run) for run in runs] for runs in (range(5), range(5, 10)))
    assert np.sort(np.concatenate(first)).tolist() == np.sort(np.concatenate(second)).tolist() == list(range(360))
    assert sorted(first) != sorted(second)


@pytest.mark.parametrize("run", range(5))
def test_a_fold_is_whole_subjects(run):
    fold = validation_set(dataset_of(waves()), 0, run)
    assert set(fold.test.subjects) == set(range(8)) - set(fold.train.subjects)


def test_no_fold_leaves_a_device_of_the_users_split_without_data():
    dataset = dataset_of(waves())
    owners = dataset.train.subjects.astype(str)
    owners[0] = "lone"
    dataset = replace(dataset, train=replace(dataset.train, owners=owners))
    assert not holds_out_subjects(dataset.train)
    for run in range(5):
        assert set(validation_set(dataset, 0, run).train.owners) == set(owners)
