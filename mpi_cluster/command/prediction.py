"""The plan of `mpi-cluster predict`: what the job takes from a stored result."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from mpi_cluster.base.parameters import build, declared, listed
from mpi_cluster.base.wording import counted, listing
from mpi_cluster.command.arguments import EarlierJob
from mpi_cluster.command.options import FITTED_ON, PREDICT_OUTPUTS, predict_takes
from mpi_cluster.command.settings import Config
from mpi_cluster.command.steps.predicting import PredictStep
from mpi_cluster.command.units import latitude_first, with_durations
from mpi_cluster.errors import UserError
from mpi_cluster.formats.crs import common_crs
from mpi_cluster.formats.files import checksum, expand
from mpi_cluster.formats.registry import format_of
from mpi_cluster.formats.settings import InputSettings
from mpi_cluster.methods import method_class, methods_that_predict
from mpi_cluster.methods.base import Method
from mpi_cluster.points.space import SPHERES
from mpi_cluster.reporting.stored import Stored, source_of
from mpi_cluster.storage.contents import ORIGIN
from mpi_cluster.storage.result import dataset_shapes, open_result
from mpi_cluster.tables.screening import Screening
from mpi_cluster.tables.source import Source


def plan_prediction(config: Config, earlier: EarlierJob) -> tuple[Config, Source, PredictStep]:
    """The config with the stored method and scale; the new input; and the step that labels it."""
    _check_keys(config)
    path = Path(earlier.result).absolute()
    with open_result(path) as result:
        method, count, values = _method_of(result), result.count, result.method
        fitted = source_of(result, earlier.moved_to, FITTED_ON)
    on_sphere = method.space(fitted.dims).metric in SPHERES
    source = _new_input(config, fitted, on_sphere)
    scale = fitted.resolved.scale
    source = replace(source, resolved=replace(source.resolved, scale=scale))
    config = replace(config, input=replace(config.input, scale=None if on_sphere else scale))
    config = with_durations(replace(config, method=method), fitted)
    notes = [f"The clusters are those of {path.name}."]
    if fitted.resolved.where and "input.where" not in config.given:
        conditions = listing(listed(fitted.resolved.where))
        notes.append(f"Its job took only rows with {conditions}. To do so here, add --where.")
    stamps = {each: checksum(each, False) for each in (str(path), *fitted.files)}
    step = PredictStep(
        path, Screening.of(fitted, {}), count, values, dataset_shapes(path), stamps, notes
    )
    return config, source.scaled() if on_sphere else source, step


def _check_keys(config: Config) -> None:
    for key in sorted(config.given | ({"hierarchy"} if config.hierarchy else set())):
        if not predict_takes(key):
            why = "It follows the stored result."
            if key.startswith("output."):
                why = f"Its keys of output are {', '.join(PREDICT_OUTPUTS)}."
            raise UserError(f"predict takes no {key}, so remove it. {why}")


def _method_of(result: Stored) -> Method:
    """At its first level, and without its `output_keys`."""
    if ORIGIN in result.method:
        raise UserError(
            f"{result.path} holds predicted labels. Name the result that they came from, "
            f"{result.method[ORIGIN]}."
        )
    kind = method_class(name := result.method["name"])
    if kind.rule_tables is None:
        raise UserError(
            f"{result.path} was clustered by {name}, which has no rule for new points. These "
            f"methods have one: {methods_that_predict()}."
        )
    wanted = declared(kind).keys() - set(kind.output_keys)
    keys = {key: value for key, value in result.config["method"].items() if key in wanted}
    method = build(kind, keys)
    if swept := method.swept_key:
        method = replace(method, **{swept: keys[swept][0]})
    return method


def _new_input(config: Config, fitted: Source, on_sphere: bool) -> Source:
    """With the fit's columns, unless others are named."""
    given, stored, inherited = config.input, fitted.resolved, dict[str, Any]()
    for key in ("group", "time", "missing"):
        if getattr(given, key) is not None and getattr(stored, key) is None:
            raise UserError(f"The stored result has no input.{key}, so remove that key.")
        if f"input.{key}" not in config.given or getattr(given, key) is None:
            inherited[key] = getattr(stored, key)
    source, ordered = _in_same_table(replace(given, **inherited), fitted)
    if source.dims != fitted.dims:
        raise UserError(
            f"{source.files[0]} has {counted(source.dims, 'column')} of coordinates, but the "
            f"result has {fitted.dims:,}: {listing(fitted.column_names)}. Name them with --columns."
        )
    if source.time and fitted.time:
        kinds = {(it.dtype.kind == "M", bool(it.zone)) for it in (source.time, fitted.time)}
        if len(kinds) > 1:
            raise UserError(
                f"The times of {source.files[0]} and of {fitted.files[0]} cannot be compared. Both "
                "must be numbers, dates with a time zone, or dates without one."
            )
    common_crs({it.files[0]: it.crs for it in (fitted, source)})
    return latitude_first(source) if on_sphere and not ordered else source


def _in_same_table(settings: InputSettings, fitted: Source) -> tuple[Source, bool]:
    """From the dataset or the table that the fit read, if the files have one of that name."""
    stored, found = fitted.resolved, format_of(expand(listed(settings.path)), settings)
    if found != fitted.format or settings.dataset or settings.key:
        return _with_columns(settings, fitted)
    transpose = (stored.transpose or None) if settings.transpose is None else settings.transpose
    same = replace(settings, dataset=stored.dataset, key=stored.key, transpose=transpose)
    try:
        return _with_columns(same, fitted)
    except UserError:
        with suppress(UserError):
            return _with_columns(settings, fitted)
        raise


def _with_columns(settings: InputSettings, fitted: Source) -> tuple[Source, bool]:
    """And whether they are the stored ones. Where either input has no names, their order counts."""
    every = list(range(len(fitted.first.names)))  # of unnamed ones, another number is a mistake
    if settings.columns or fitted.resolved.columns in (None, every):
        return Source.survey(settings), False
    try:
        return Source.survey(replace(settings, columns=fitted.resolved.columns)), True
    except UserError as error:
        fault = UserError(f"{error} For other names than the stored result's, give --columns.")
    try:
        source = Source.survey(settings)
    except UserError as error:
        raise fault if "input.columns" in str(fault) else error from None
    if source.first.named and fitted.first.named:
        raise fault
    return source, False
