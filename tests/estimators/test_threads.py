"""The threads that a fit takes, and fits in forked processes."""

import sys

import pytest
from commands import PATIENCE, run_python


def test_limits_on_threads_are_heeded():
    code = """
        import os
        import numpy as np
        import mpi_cluster
        from threadpoolctl import threadpool_limits

        def threads(**keys):
            class Probe(mpi_cluster.DBSCAN):
                def _keep(self, cloud, *rest):
                    print(cloud.threads)
                    super()._keep(cloud, *rest)

            Probe(0.01, **keys).fit(np.random.default_rng(0).random((20_000, 2)))

        with threadpool_limits(1):
            threads()
        os.environ["OMP_NUM_THREADS"] = "1"
        threads(n_jobs=-1)
        del os.environ["OMP_NUM_THREADS"]
        os.environ["SLURM_CPUS_PER_TASK"] = "1"
        threads()
        os.environ["OMP_NUM_THREADS"] = "3"
        threads()
        threads(n_jobs=4)
    """
    assert run_python(code, env={"OMP_NUM_THREADS": "3"}).split() == ["1", "1", "1", "3", "4"]


@pytest.mark.skipif(sys.platform != "linux", reason="uses GCC's OpenMP")
@pytest.mark.parametrize("before", ["", "import mpi_cluster"])
def test_a_fit_in_a_child_forked_after_another_library_used_openmp(before):
    code = f"""
        import ctypes, multiprocessing
        import numpy as np
        {before}

        def labels(n_jobs):
            from mpi_cluster import DBSCAN

            X = np.random.default_rng(0).random((100_000, 2))
            return DBSCAN(0.004, n_jobs=n_jobs).fit_predict(X).tolist()

        # What a compiler makes of a parallel region, here around free(NULL).
        ctypes.CDLL("libgomp.so.1").GOMP_parallel(ctypes.CDLL(None).free, None, 2, 0)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            one, two, three = pool.map_async(labels, [1, 2, 3]).get({PATIENCE // 2})
        print(one == two == three, max(one) > 1)
    """
    assert run_python(code) == "True True\n"
