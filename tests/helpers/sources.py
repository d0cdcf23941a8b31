"""Writing HDF5 inputs, and reading them as a job does."""

import pickle

import h5py
import pytest

from mpi_cluster.base.parameters import build
from mpi_cluster.errors import UserError
from mpi_cluster.formats.settings import InputSettings
from mpi_cluster.tables.screening import Screening
from mpi_cluster.tables.source import Source


def save(path, **datasets):
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            file[name.replace("__", "/")] = values
    return path


def survey(path, **keys):
    path = [str(each) for each in path] if isinstance(path, list) else str(path)
    return Source.survey(build(InputSettings, {"path": path, **keys}))


def read(path, **keys):
    source = pickle.loads(pickle.dumps(survey(path, **keys)))
    assert Source.survey(source.resolved).coordinates == source.coordinates
    return read_rows(source, 0, source.rows)[0]


def read_rows(source, start, stop):
    """The points and their weights."""
    read = Screening.of(source).read(start, stop)
    return read["points"], read["weights"][:, 0] if source.weighted else None


def refusal(path, **keys):
    with pytest.raises(UserError) as caught:
        read(path, **keys)
    return str(caught.value)


def annotate(path, name, **attributes):
    with h5py.File(path, "a") as file:
        (file[name] if name in file else file.create_group(name)).attrs.update(attributes)
    return path
