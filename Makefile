# make demo           set up .venv, then cluster the bundled points on 8 ranks
# make test           the same set-up, then the tests alone, and the main ones on 2 ranks
# make test-slow      the tests that are marked slow, and the others on 2, 3 and 8 ranks
# make lint           style and types
# make wheel          a wheel in dist/, which installs on other Linux machines with no compiler
# make release-check  the tests under AddressSanitizer, on the oldest libraries, and on a wheel
# make clean          remove .venv and what was built
#
# MPI comes from the MPICH wheel. Add MPI=site to use the machine's own library and mpirun.

PYTHON ?= python3
# What the tests run with, which of them run alone, and which run on how many ranks.
BIN = $(CURDIR)/.venv/bin
MARKS = not slow
RANKS = 2
ON_RANKS = tests/domain tests/parallel tests/methods/dbscan tests/methods/hdbscan/test_hdbscan.py

ifeq ($(MPI),site)
  PACKAGE = .[astro,explore,convert]
  MPIRUN = mpirun
else
  PACKAGE = .[astro,explore,convert,mpich]
  MPIRUN = $(BIN)/mpirun
endif

# First on PATH, so that no other mpirun starts the wheel's library.
export PATH := $(BIN):$(PATH)
# The demo and the tests start more ranks than a laptop has cores: MPICH, Open MPI 4, Open MPI 5.
export MPIR_CVAR_ENABLE_HEAVY_YIELD = 1
export OMPI_MCA_rmaps_base_oversubscribe = 1
export PRTE_MCA_rmaps_default_mapping_policy = :oversubscribe
# The tests start Python hundreds of times, and each would compile the package anew.
unexport PYTHONDONTWRITEBYTECODE

BUILT = .venv/built-$(if $(filter site,$(MPI)),site,mpich)
TOOLS = .venv/tools

.PHONY: demo install test test-slow test-alone test-ranks lint wheel release-check clean
.NOTPARALLEL:

demo: $(BUILT)
	$(MPIRUN) -n 8 .venv/bin/python -m mpi_cluster.run config.yaml
	@test -f out/report.html && echo "Open the report: $(CURDIR)/out/report.html"

install: $(BUILT)

test: test-alone test-ranks

test-slow:
	$(MAKE) --no-print-directory test MARKS=slow RANKS="2 3 8" ON_RANKS=tests

# With -P the package is the installed one, which need not be this folder's.
test-alone: $(BUILT) $(TOOLS)
	$(BIN)/python -P -m pytest -q -m "not mpi and ($(MARKS))" \
	  --numprocesses auto --maxprocesses 8 --dist worksteal

# Through mpi4py, a failure on one rank ends the others. Every rank imports each file that is named.
test-ranks: $(BUILT) $(TOOLS)
	for ranks in $(RANKS); do \
	  echo "On $$ranks ranks:"; \
	  $(MPIRUN) -n $$ranks $(BIN)/python -P -m mpi4py -m pytest -q -x -p no:cacheprovider \
	    --with-mpi -m mpi $$(grep -rlwE 'comm|mark.mpi' $(ON_RANKS) --include='test_*.py' | sort) \
	    || exit; \
	done

lint: $(TOOLS)
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/cython-lint pyx
	.venv/bin/mypy

wheel:
	@.ci/build-wheel $(PYTHON) dist

release-check: demo $(TOOLS)
	.ci/sanitizer
	.ci/lowest-versions
	.ci/newest-python

clean:
	rm -rf .venv build dist *.egg-info mpi_cluster/kernels/*.so mpi_cluster/kernels/*/*.so

.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
	"Python 3.11 or later is needed. Name one: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv

$(BUILT): pyproject.toml setup.py $(wildcard pyx/*/*) | .venv/bin/pip
	rm -f .venv/built-*
	$(if $(filter site,$(MPI)),.venv/bin/pip uninstall --quiet --yes mpich)
	@echo "Installing the libraries and compiling the kernels takes a few minutes."
	.venv/bin/pip install --quiet --disable-pip-version-check --editable "$(PACKAGE)"
	touch $@

# The dev extra is listed, not installed by name, which would compile the kernels again. So is
# convert, or else the newest anndata would bring an older pandas with it.
$(TOOLS): pyproject.toml | $(BUILT)
	.venv/bin/python -c 'import tomllib; \
	extras = tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"]; \
	print(*extras["dev"], *extras["convert"], sep="\n")' | grep -v '^mpi-cluster' > $@.txt
	.venv/bin/pip install --quiet --disable-pip-version-check --requirement $@.txt
	touch $@
