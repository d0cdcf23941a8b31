import pickle
import pickletools
import re

import numpy as np
import pytest
from commands import ROOT, blobs
from support import ESTIMATORS

import mpi_cluster


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_pickle_names_no_internal_module(name):
    model, points = getattr(mpi_cluster, name)(scale=[1, 2]), blobs(600)
    model.fit(points)
    predicted = getattr(model, "predict", lambda _: None)(points)
    content = pickle.dumps(model)
    words = {word for _, word, _ in pickletools.genops(content) if isinstance(word, str)}
    assert {word for word in words if word.startswith("mpi_cluster")} == {"mpi_cluster"}
    loaded = pickle.loads(content)
    assert np.array_equal(loaded.labels_, model.labels_)
    assert predicted is None or np.array_equal(loaded.predict(points), predicted)


@pytest.mark.filterwarnings("ignore:Trying to unpickle")
def test_the_changelogs_step_loads_a_pickle_of_the_first_release():
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "CHANGELOG.md").read_text(), re.S)[1], names)
    model = names["load_old_model"](ROOT / "tests" / "dbscan-0.1.0.pickle")
    model = pickle.loads(pickle.dumps(model))
    assert (model.eps, model.periodic, model.scale) == (1, 10, [1, 2])
    assert model.labels_.tolist() == [0, 0, 1, 1, -1]
    assert model.predict([[9.5, 0], [5, 0.4], [5, 0.6]]).tolist() == [0, 1, -1]


def test_a_pickle_of_the_second_release_keeps_its_table():
    model = pickle.loads(pickle.dumps(mpi_cluster.DBSCAN().fit(blobs(600))))
    sizes = model.clusters_.size.tolist()
    vars(model)["_makings"] = vars(model).pop("_lazy_table")  # as that release named it
    assert model.clusters_.size.tolist() == sizes != []
